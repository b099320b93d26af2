import * as ai from 'ai';
import { budgetAiSteps, capAiTools } from 'nestjs-bulkhead/context';
import { describe, expect, it, vi } from 'vitest';
import { chatter, setUp } from './fixtures.js';
import { aiModel, stepping } from './hooks/frameworks.mjs';

describe('an output that meets two caps', () => {
  async function read(text: string, times: number, toolOutputTokens: number) {
    const { context } = setUp();
    const agent = context.agent('code', { budgetTokens: 8000, toolOutputTokens });
    const tool = context.capTool(() => text, { tool: 'Files.read', maxTokens: 1000 });
    const outputs = await Promise.all(Array.from({ length: times }, tool));
    for (const content of [...outputs, 'not capped before'])
      await agent.add({ role: 'tool', tool: 'read_file', content });
    return context.status();
  }

  it.each([
    ['fits both', chatter(5), 2000, 0],
    ['is cut by the first', chatter(400), 2000, 2],
    ['is cut by the second', chatter(80), 300, 2],
    ['is cut by both', chatter(400), 300, 2],
  ])('counts once if it %s', async (_, text, toolOutputTokens, truncations) => {
    const { totals, tools } = await read(text, 2, toolOutputTokens);
    expect(totals).toMatchObject({ toolCalls: 3, truncations });
    expect(tools).toMatchObject({ 'Files.read': { calls: 2, truncations }, read_file: { calls: 1 } });
  });

  it('leaves a later call with the same text counted', async () => {
    const { context } = setUp();
    const agent = context.agent('code', { budgetTokens: 8000 });
    await context.capToolOutput('ok', { tool: 'save' });
    for (const toolCallId of 'abc')
      await agent.add({ role: 'tool', tool: 'save', toolCallId, content: 'ok' });
    expect(context.status().tools.save!.calls).toBe(3);
  });

  it('counts once through capTool, capAiTools and budgetAiSteps', async () => {
    const { context } = setUp();
    const execute = context.capTool(() => chatter(5), { tool: 'log' });
    await ai.generateText({
      model: aiModel(vi.fn(stepping(3))),
      prompt: 'Hi',
      stopWhen: ai.stepCountIs(9),
      tools: capAiTools(context, { log: { inputSchema: ai.jsonSchema({ type: 'object' }), execute } }),
      prepareStep: budgetAiSteps(context.agent('a', { budgetTokens: 4000 })),
    });
    expect(context.status().totals.toolCalls).toBe(3);
  });
});
