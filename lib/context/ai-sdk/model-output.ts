import type { Replacement, ToolResult } from '../hooks/message-format.js';

/** The AI SDK's `ToolResultOutput`, as far as it is read here. */
export interface ModelOutput {
  type: string;
  value?: unknown;
  reason?: string;
}

export function readOutput(
  output: ModelOutput,
): { content?: unknown } & Pick<ToolResult<ModelOutput>, 'value' | 'isError' | 'replace'> {
  const { type, value, reason } = output;
  const isError = type.startsWith('error');
  const replace = ({ text, media, value: json }: Replacement): ModelOutput => {
    if (type === 'execution-denied') return { ...output, reason: text };
    if (type === 'content') return { ...output, value: [{ type: 'text', text }, ...media] };
    if (json !== undefined) return { ...output, value: json };
    return { ...output, type: isError ? 'error-text' : 'text', value: text };
  };
  return { ...(type.endsWith('json') ? { value } : { content: value ?? reason }), isError, replace };
}
