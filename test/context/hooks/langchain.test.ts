import { Command, interrupt, MemorySaver, MessagesAnnotation, StateGraph } from '@langchain/langgraph';
import { ToolNode, toolsCondition } from '@langchain/langgraph/prebuilt';
import { createAgent, modelRetryMiddleware, tool, ToolMessage } from 'langchain';
import type { ContextAgent } from 'nestjs-bulkhead/context';
import { bulkheadMiddleware } from 'nestjs-bulkhead/langchain';
import { expect, it, vi } from 'vitest';
import { z } from 'zod';
import { BIG_LOG, chatter, setUp, tokensOf } from '../fixtures.js';
import { MockChatModel, stepping } from './frameworks.mjs';

const logTool = (execute: () => unknown) => tool(execute, { name: 'log', schema: z.object({}) });
const hi = { messages: [{ role: 'user', content: 'Hi' }] };
const thread = { configurable: { thread_id: '1' }, recursionLimit: 100 };
const textsOf = (model: any) => model.mock.calls.at(-1)[0].flatMap(({ text }: any) => text || []);

it('interrupt() passes through run and a capped tool, and the graph goes on when it is resumed', async () => {
  const { context } = setUp();
  const ask = context.capTool(() => interrupt(BIG_LOG));
  const graph = new StateGraph(MessagesAnnotation)
    .addNode('work', async () => {
      const report = await context.agent('a').run(async () => ({ status: 'ok', keyFinding: await ask() }));
      return { messages: [report.keyFinding] };
    })
    .addEdge('__start__', 'work')
    .compile({ checkpointer: new MemorySaver() });
  expect(await graph.invoke(hi, thread)).toMatchObject({ __interrupt__: [{ value: BIG_LOG }] });
  expect((await graph.invoke(new Command({ resume: 'Yes.' }), thread)).messages.at(-1)!.text).toBe('Yes.');
});

it('an abort of the graph passes through run', async () => {
  const controller = new AbortController();
  const agent = setUp().context.agent('a');
  const graph = createAgent({
    model: new MockChatModel(stepping(9)),
    tools: [logTool(() => (controller.abort(), 'Fine.'))],
    middleware: [bulkheadMiddleware(agent)],
  });
  const run = agent.run(() => graph.invoke(hi, { signal: controller.signal }) as never);
  await expect(run).rejects.toMatchObject({ name: 'AbortError' });
});

it('a Command from a capped tool steers the graph, and its message is capped for the model', async () => {
  const { context } = setUp({ toolOutputTokens: 300 });
  const messages = [new ToolMessage({ content: BIG_LOG, tool_call_id: 'call-1-0' })];
  const model = vi.fn(stepping(1));
  const result = await createAgent({
    model: new MockChatModel(model),
    tools: [logTool(context.capTool(() => new Command({ update: { messages } })))],
    middleware: [bulkheadMiddleware(context.agent('a'))],
  }).invoke(hi);
  expect(result.messages[2]!.text).toBe(BIG_LOG);
  expect(tokensOf(textsOf(model).at(-1))).toBeLessThanOrEqual(300);
  expect(await context.capTool(() => JSON.parse('{"lg_name":"Command"}'))()).toBe('{"lg_name":"Command"}');
});

it('a restored agent goes on in a thread that kept the same history, without doubling it', async () => {
  const { context } = setUp();
  const checkpointer = new MemorySaver();
  const log = vi.fn(() => chatter(10));
  const model = vi.fn(stepping(6));
  const run = (agent: ContextAgent, input: any) =>
    agent.run(async () => {
      const middleware = [bulkheadMiddleware(agent)];
      await createAgent({
        model: new MockChatModel(model),
        tools: [logTool(log)],
        middleware,
        checkpointer,
      }).invoke(input, thread);
      return { status: 'ok', keyFinding: 'Done.' };
    });
  const agent = context.agent('a', { budgetTokens: 300, onOverflow: 'escalate', escalate: () => 'suspend' });
  expect((await run(agent, hi)).status).toBe('blocked');
  expect((await run(await context.restore(agent.snapshot(), { grantTokens: 2000 }), null)).status).toBe('ok');
  expect([log.mock.calls.length, textsOf(model).length]).toEqual([6, 7]);
});

it('a request that another middleware tries again keeps its history', async () => {
  const agent = setUp().context.agent('a');
  await agent.add({ role: 'user', content: 'Earlier.' });
  const model = vi.fn(stepping(0)).mockRejectedValueOnce(new Error('Busy.') as never);
  const middleware = [modelRetryMiddleware({ initialDelayMs: 1 }), bulkheadMiddleware(agent)] as const;
  await createAgent({ model: new MockChatModel(model), middleware }).invoke(hi);
  expect([model.mock.calls.length, textsOf(model)]).toEqual([2, ['Earlier.', 'Hi']]);
});

it('holds a graph of your own to the budget', async () => {
  const agent = setUp().context.agent('a', { budgetTokens: 1000 });
  await agent.pin('Be brief.');
  const bulkhead = bulkheadMiddleware(agent);
  const model = vi.fn(stepping(8));
  await new StateGraph(MessagesAnnotation)
    .addNode('model', async ({ messages }) => ({
      messages: [
        await bulkhead.wrapModelCall({ messages }, (request) =>
          new MockChatModel(model).invoke(request.messages),
        ),
      ],
    }))
    .addNode('tools', new ToolNode([logTool(() => chatter(50)), ...bulkhead.tools]))
    .addEdge('__start__', 'model')
    .addConditionalEdges('model', toolsCondition)
    .addEdge('tools', 'model')
    .compile()
    .invoke(hi, thread);
  expect(textsOf(model).slice(0, 3)).toEqual(['Be brief.', 'Hi', expect.stringContaining('Summary of')]);
  expect(tokensOf(textsOf(model).join('\n'))).toBeLessThanOrEqual(1000);
});
