import { simulateReadableStream, tool } from 'ai';
import { MockLanguageModelV3 } from 'ai/test';
import { z } from 'zod';

export type Turn = string | [name: string, input?: object][];

const usage = {
  inputTokens: { total: 70, noCache: 70, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 30, text: 30, reasoning: 0 },
};

/** A model that answers each step with text, or with calls to tools. */
export function modelThat(turnAt: (step: number, prompt: any[]) => Turn) {
  let step = 0;
  const answer = (prompt: any[]) => {
    const turn = turnAt(step++, prompt);
    const content =
      typeof turn === 'string'
        ? [{ type: 'text' as const, text: turn }]
        : turn.map(([toolName, input = {}], n) => ({
            type: 'tool-call' as const,
            toolCallId: `${step}.${n}`,
            toolName,
            input: JSON.stringify(input),
          }));
    const unified = typeof turn === 'string' ? ('stop' as const) : ('tool-calls' as const);
    return { content, finishReason: { unified, raw: undefined }, usage, warnings: [] };
  };
  return new MockLanguageModelV3({
    doGenerate: async ({ prompt }) => answer(prompt),
    doStream: async ({ prompt }) => {
      const { content, finishReason } = answer(prompt);
      const calls = content.filter((part) => part.type === 'tool-call');
      return {
        stream: simulateReadableStream({
          chunks: [...calls, { type: 'finish' as const, finishReason, usage }],
        }),
      };
    },
  });
}

export const giving = (execute: () => any) => tool({ inputSchema: z.object({}), execute });
