import { paced } from '../pacing.js';
import { toText } from '../to-text.js';

/** The AI SDK's `ToolResultOutput`, as far as it is read here. */
export interface ModelOutput {
  type: string;
  value?: unknown;
  reason?: string;
}

type ContentPart = { type: string; text?: string };

/** What a model reads of a tool's result. Images and files are not text, and are left as they are. */
export function textOfOutput({ type, value, reason }: ModelOutput): Promise<string> {
  if (type !== 'content') return paced(toText(value ?? reason));
  return Promise.resolve((value as ContentPart[]).flatMap((part) => part.text ?? []).join('\n'));
}

export function outputWithText(output: ModelOutput, text: string): ModelOutput {
  if (output.type === 'execution-denied') return { ...output, reason: text };
  if (output.type === 'content') {
    const media = (output.value as ContentPart[]).filter((part) => part.type !== 'text');
    return { ...output, value: [{ type: 'text', text }, ...media] };
  }
  return { ...output, type: output.type.startsWith('error') ? 'error-text' : 'text', value: text };
}
