import { Agent, MemorySession, protocol, run, shellTool, tool } from '@openai/agents';
import { budgetModelInput } from 'nestjs-bulkhead/openai-agents';
import { expect, it, vi } from 'vitest';
import { z } from 'zod';
import { BIG_LOG, chatter, NEEDLE, setUp, tokensOf } from '../fixtures.js';
import { openAiModel, stepping } from './frameworks.mjs';

const log = tool({ name: 'log', description: '', parameters: z.object({}), execute: () => chatter(50) });
const filter = (budgetTokens: number) => budgetModelInput(setUp().context.agent('a', { budgetTokens }));

it('keeps reasoning with the call that follows it', async () => {
  const model = vi.fn((request: any[], _input: any[]) => {
    const answer = stepping(12)(request);
    return { ...answer, items: [{ type: 'reasoning', id: answer.calls?.[0].id ?? 'last', content: [] }] };
  });
  const agent = new Agent({ name: 'a', model: openAiModel(model) as never, tools: [log] });
  await run(agent, 'Hi', { callModelInputFilter: filter(1500), maxTurns: 20 });
  expect(JSON.stringify(model.mock.calls.at(-1))).toContain('Summary of');
  for (const [, input] of model.mock.calls) {
    const idsOf = (type: string) =>
      input.flatMap((item) => (item.type === type ? (item.callId ?? item.id) : []));
    expect(idsOf('reasoning')).toEqual(idsOf('function_call'));
  }
});

it("keeps the shape of a shell's output", async () => {
  const output = [{ stdout: BIG_LOG, stderr: '', outcome: { type: 'exit' as const, exitCode: 1 } }];
  const call = { type: 'shell_call', callId: 'a', status: 'completed', action: { commands: ['make'] } };
  const model = vi.fn((_: unknown, input: any[]) =>
    input.length > 1 ? { text: 'Done.' } : { items: [call] },
  );
  const tools = [shellTool({ shell: { run: async () => ({ output }) } })];
  await run(new Agent({ name: 'a', model: openAiModel(model) as never, tools }), 'Hi', {
    callModelInputFilter: filter(1000),
  });
  const sent = protocol.ShellCallResultItem.parse(model.mock.calls[1]![1].at(-1));
  expect(sent.output[0]!.stdout).toMatch(new RegExp(`${NEEDLE}.*Full output`, 's'));
  expect(tokensOf(JSON.stringify(sent.output))).toBeLessThanOrEqual(1000);
});

it('leaves a session as it would be without the filter', async () => {
  const sessionAfter = async (callModelInputFilter?: ReturnType<typeof filter>) => {
    const session = new MemorySession();
    for (let turn = 1; turn <= 4; turn++) {
      const agent = new Agent({ name: 'a', model: openAiModel(stepping(2 * turn)) as never, tools: [log] });
      await run(agent, `Question ${turn}?`, { session, callModelInputFilter });
    }
    return session.getItems();
  };
  expect(await sessionAfter(filter(1500))).toEqual(await sessionAfter());
});
