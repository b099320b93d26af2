import { maskHeaders } from '../credentials.js';
import { paced } from '../pacing.js';
import { show } from '../to-text.js';

/** The AI SDK's `ToolResultOutput`, as far as it is read here. */
export interface ModelOutput {
  type: string;
  value?: unknown;
  reason?: string;
}

type ContentPart = { type: string; text?: string };

/**
 * What a model reads of a tool's result, and the result to send if that text is within the cap.
 * Images and files are not text, and are left as they are.
 */
export async function readOutput(output: ModelOutput): Promise<{ text: string; output: ModelOutput }> {
  const { type, value, reason } = output;
  if (type === 'content')
    return { text: (value as ContentPart[]).flatMap((part) => part.text ?? []).join('\n'), output };
  const { text, safeCopy } = await paced(show(value ?? reason));
  if (type !== 'error-text') return { text, output: safeCopy ? { ...output, value: safeCopy() } : output };
  const masked = maskHeaders(text);
  return { text: masked, output: { ...output, value: masked } };
}

export function outputWithText(output: ModelOutput, text: string): ModelOutput {
  if (output.type === 'execution-denied') return { ...output, reason: text };
  if (output.type === 'content') {
    const media = (output.value as ContentPart[]).filter((part) => part.type !== 'text');
    return { ...output, value: [{ type: 'text', text }, ...media] };
  }
  return { ...output, type: output.type.startsWith('error') ? 'error-text' : 'text', value: text };
}
