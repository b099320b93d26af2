import { AsyncLocalStorage } from 'node:async_hooks';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ContextAgent } from 'nestjs-bulkhead/context';
import { RedisArtifactStore } from 'nestjs-bulkhead/redis';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { connect } from '../../redis/support.js';
import { available } from '../../support/servers/index.mjs';
import { startRedis } from '../../support/servers/redis.mjs';
import { BIG_LOG, chatter, NEEDLE, pathIn, setUp, tokensOf, word } from '../fixtures.js';
import { FRAMEWORKS, stepping, USAGE } from './frameworks.mjs';
import { testOnlyIf } from '../../support/only-if.js';

const LOG = `${chatter(150)}\n${NEEDLE}\n${chatter(150, 'asset')}`;
const SUSPENDING = { onOverflow: 'escalate', escalate: () => 'suspend' } as const;

const textOf = (request: any[]) => request.map(({ text }) => text).join('\n');
const requestsOf = (model: any): any[][] => model.mock.calls.map(([request]: any) => request);
const finish = (agent: ContextAgent, ask: () => Promise<{ text: string }>) =>
  agent.run(async () => ({ status: 'ok', keyFinding: (await ask()).text }));
const stored = (agent: ContextAgent) => JSON.parse(JSON.stringify(agent.snapshot()));

function expectValid(requests: any[][], budgetTokens: number) {
  for (const request of requests) {
    expect(tokensOf(textOf(request))).toBeLessThanOrEqual(budgetTokens);
    expect(request.flatMap(({ answers }) => answers ?? [])).toEqual(
      request.flatMap(({ calls }) => calls ?? []),
    );
  }
}

describe.each(FRAMEWORKS)('$name', ({ serve, attach, seesUsage, seesInstructions }) => {
  it('holds an orchestrator and three sub-agents to their budgets over 40 steps each', async () => {
    const { context } = setUp({ toolOutputTokens: 500 });
    const names = ['tests', 'code', 'docs'];
    const models = names.map(() =>
      vi.fn(
        stepping(40, (step: number) => ({ tools: step % 9 ? ['log'] : ['log', 'crash', 'rows', 'log'] })),
      ),
    );
    const tools = {
      log: () => chatter(70),
      crash: () => Promise.reject(new Error(LOG)),
      rows: () => Array.from({ length: 300 }, (_, id) => ({ id, name: word(id) })),
    };
    const delegates = names.map((name, index) => {
      const agent = context.agent(name, { budgetTokens: 2000 });
      const ask = serve(agent, { model: models[index], tools });
      return [name, () => finish(agent, () => ask(`Check the ${name}.`))];
    });
    const orchestrator = context.agent('orchestrator', { budgetTokens: 1500 });
    await orchestrator.pin('Plan: do not edit the tests.');
    const model = vi.fn(stepping(40, (step: number) => ({ tools: step === 20 ? names : ['log'] })));
    await serve(orchestrator, { model, tools: { ...tools, ...Object.fromEntries(delegates) } })('Fix it.');

    for (const one of [model, ...models]) expect(requestsOf(one)).toHaveLength(41);
    expectValid(requestsOf(model), 1500);
    for (const request of requestsOf(model)) expect(textOf(request)).toMatch(/^Plan: .*\nFix it\./);
    expect(textOf(requestsOf(model)[20]!).match(/"status":"ok"/g)).toHaveLength(3);
    for (const one of models) expectValid(requestsOf(one), 2000);
    expect(context.status().tools.log!.calls).toBe(39 + 3 * 44);
  }, 90_000);

  it('changes nothing in a history that fits', async () => {
    const model = vi.fn(stepping(1, () => ({ text: 'Looking.' })));
    await serve(setUp().context.agent('a'), {
      model,
      tools: { log: () => 'Fine.' },
      instructions: 'Be brief.',
    })('Hi');
    expect(requestsOf(model)[1]!.flatMap(({ text }) => text || [])).toEqual([
      'Be brief.',
      'Hi',
      'Looking.',
      'Fine.',
    ]);
  });

  testOnlyIf(seesInstructions)('counts the instructions', async () => {
    const model = vi.fn(stepping(6));
    const agent = setUp().context.agent('a', { budgetTokens: 2000 });
    await serve(agent, { model, tools: { log: () => chatter(60) }, instructions: chatter(150, 'rule') })(
      'Hi',
    );
    expect(textOf(requestsOf(model).at(-1)!)).toContain(chatter(150, 'rule'));
    expectValid(requestsOf(model), 2000);
  });

  it('lets the model search what was cut, and counts that once', async () => {
    const { context, files } = setUp({ toolOutputTokens: 300 });
    const model = vi.fn((request: any[]) => {
      const { answers, text } = request.at(-1);
      if (!answers) return { calls: [{ id: 'a', name: 'log' }] };
      if (answers === 'b') return { text };
      return {
        calls: [{ id: 'b', name: 'search_artifact', input: { path: pathIn(text), pattern: 'ledger' } }],
      };
    });
    const ask = serve(context.agent('a', { scope: 'ann' }), { model, tools: { log: () => LOG } });
    expect((await ask('Hi')).text).toBe(`151: ${NEEDLE}\n[1 match.]`);
    expect(files()).toHaveLength(1);
    expect(context.status().tools.search_artifact).toMatchObject({ calls: 1 });
  });

  it("keeps the agent's notes through many summaries", async () => {
    const noteAt = (step: number) => `I changed ${word(step)} and must revert it.`;
    const model = vi.fn(stepping(14, (step: number) => ({ text: noteAt(step) })));
    const { context } = setUp({ toolOutputTokens: 600 });
    await serve(context.agent('a', { budgetTokens: 2000 }), { model, tools: { log: () => LOG } })('Hi');
    expect(context.status().agents.a!.overflows).toBeGreaterThan(2);
    for (let step = 1; step <= 14; step++) expect(textOf(requestsOf(model).at(-1)!)).toContain(noteAt(step));
  });

  it('keeps apart the calls that share one agent and one hook, also with the same words', async () => {
    const user = new AsyncLocalStorage<string>();
    const { context } = setUp({ toolOutputTokens: 300 });
    const agent = context.agent('shared', { budgetTokens: 1000, scope: () => user.getStore() });
    await agent.pin('Be brief.');
    const seen: Record<string, string> = {};
    const model = (request: any[]) => {
      seen[user.getStore()!] += textOf(request);
      return stepping(6)(request);
    };
    const ask = serve(agent, { model, tools: { log: () => chatter(100, user.getStore()) } });
    const askAs = (name: string) => user.run(name, () => ask('Hi'));
    await Promise.all(['user-ann', 'user-bob', 'user-cy'].map(askAs));
    await askAs('user-di');

    expect(Object.keys(seen)).toHaveLength(4);
    for (const [name, text] of Object.entries(seen)) {
      expect(new Set(text.match(/user-\w+(?= )/g))).toEqual(new Set([name]));
      expect(text.match(/Be brief\./g)).toHaveLength(7);
      const read = (reader: string) =>
        user.run(reader, () => agent.artifactTools().read_artifact.execute({ path: pathIn(text) }));
      expect(await read(name)).toContain(name);
      expect(await read('somebody')).toContain('no artifact');
    }
    expect(() => agent.snapshot()).toThrow('calls that overlapped');
  });

  it('gives what was added by hand to the first call alone', async () => {
    const agent = setUp().context.agent('shared');
    await agent.add(
      { role: 'user', content: 'My secret.' },
      { role: 'assistant', content: '', toolCalls: [{ id: 'call-0', name: 'log' }] },
      { role: 'tool', content: 'Earlier.', toolCallId: 'call-0', tool: 'log' },
    );
    const model = vi.fn(stepping(2));
    const ask = serve(agent, { model, tools: { log: () => 'Fine.' } });
    await Promise.all([ask('Hi'), ask('Hi')]);
    const knowing = requestsOf(model).filter((request) => /My secret.*Earlier/s.test(textOf(request)));
    expect([knowing.length, requestsOf(model).length]).toEqual([3, 6]);
    expectValid(knowing, 1000);
  });

  it.each(['one agent', 'an agent for each turn'])(
    'counts, saves and sums up a chat once, with %s',
    async (how) => {
      const { context, files, events } = setUp({ toolOutputTokens: 400 });
      const summarize = vi.fn((_messages: any[]) => 'We compiled things.');
      const newAgent = () => context.agent('chat', { budgetTokens: 1500, summarize });
      const shared = newAgent();
      let history: unknown[] = [];
      for (let turn = 1; turn <= 10; turn++) {
        const model = vi.fn((request: any[]) =>
          request.at(-1).answers
            ? { text: `Answer ${turn}.` }
            : { calls: [{ id: `call-${turn}`, name: 'log' }] },
        );
        const tools = { log: () => chatter(100, word(turn)) };
        ({ history } = await serve(how === 'one agent' ? shared : newAgent(), { model, tools })(
          `Question ${turn}?`,
          history,
        ));
        expectValid(requestsOf(model), 1500);
        expect(textOf(requestsOf(model)[1]!)).toMatch(
          new RegExp(`^Question 1\\?(.*Question ${turn}\\?|\n)`, 's'),
        );
      }
      const summed = summarize.mock.calls.flatMap(([messages]) =>
        messages.flatMap(({ toolCallId }) => toolCallId ?? []),
      );
      expect(summed.length).toBeGreaterThan(4);
      expect(summed).toEqual([...new Set(summed)]);
      expect(events.filter(({ type }) => type === 'tool-output')).toHaveLength(10);
      expect(files()).toHaveLength(10 + summarize.mock.calls.length);
    },
  );

  it('counts a text file, and saves or names what an evicted turn had attached', async () => {
    const { context, directory, files } = setUp();
    const notes = { name: 'notes.txt', mediaType: 'text/plain', bytes: Buffer.from(BIG_LOG) };
    const scan = { name: 'scan.pdf', mediaType: 'application/pdf', bytes: Buffer.from('%PDF') };
    const history = [
      { role: 'user', content: 'Hi' },
      { role: 'user', content: attach('See this.', scan) },
      { role: 'user', content: attach('And this.', notes) },
    ];
    const model = vi.fn(stepping(0));
    await serve(context.agent('a', { budgetTokens: 2000 }), { model })('Well?', history);
    expect(JSON.stringify(model.mock.calls[0]![1]).length).toBeLessThan(10_000);
    const saved = readFileSync(join(directory, files()[0]!), 'utf8');
    for (const text of ['scan.pdf', 'notes.txt', BIG_LOG]) expect(saved).toContain(text);
  });

  it('counts what it spends, and stops past maxTotalTokens', async () => {
    const { context } = setUp();
    const tools = { log: () => chatter(50) };
    const free = context.agent('free');
    const model = vi.fn(stepping(3));
    await serve(free, { model, tools })('Hi');
    const sent = requestsOf(model).reduce((sum, request) => sum + tokensOf(textOf(request)), 0);
    // An estimate also counts the calls, and what a provider adds to each message.
    const estimate = expect.toSatisfy((tokens: number) => tokens > sent && tokens < 1.1 * sent);
    expect(free.spentTokens).toEqual(seesUsage ? 4 * (USAGE.input + USAGE.output) : estimate);
    expect(context.status().agents.free!.spentTokens).toBe(free.spentTokens);
    expect(context.status().tools.log!.spentTokens).toBeGreaterThan(3 * tokensOf(chatter(50)));

    const bounded = context.agent('bounded', { maxTotalTokens: 3000 });
    const report = await finish(bounded, () => serve(bounded, { model: stepping(40), tools })('Hi'));
    expect(report).toMatchObject({
      status: 'over_budget',
      keyFinding: expect.stringContaining('limit of 3000'),
    });
    expect(bounded.spentTokens).toBeLessThan(5000);
  });

  it("masks the credentials in a tool's value, and leaves other JSON as it was written", async () => {
    const written = '{ "id": 12345678901234567890 }';
    const sent = { url: '/?key=hunter2', headers: { Authorization: 'Bearer hunter2' } };
    const tools = {
      response: () => ({ status: 200, data: 'paid', headers: { 'set-cookie': ['hunter2'] }, config: sent }),
      requests: () => [{ headers: { 'X-Api-Key': 'hunter2' } }],
      file: () => written,
    };
    const model = vi.fn(stepping(1, () => ({ tools: Object.keys(tools) })));
    await serve(setUp().context.agent('a'), { model, tools })('Go');
    const text = textOf(requestsOf(model)[1]!);
    expect(text).not.toContain('hunter2');
    expect(text).toContain('paid');
    expect(text).toContain(written);
  });

  it('redacts results that fit, errors, summaries, saved history and snapshots', async () => {
    const { context, directory, files } = setUp({ redact: (text) => text.replaceAll('hunter2', '[gone]') });
    const agent = context.agent('a', { budgetTokens: 1000 });
    const tools = {
      log: () => `${chatter(30)} hunter2`,
      json: () => ({ password: 'hunter2' }),
      crash: () => Promise.reject(new Error('hunter2 is wrong')),
    };
    const model = vi.fn(stepping(5, () => ({ text: 'I use hunter2.', tools: Object.keys(tools) })));
    await serve(agent, { model, tools })('Log in with hunter2.');
    const shown = requestsOf(model)
      .flat()
      .filter(({ role, text }) => role === 'tool' || text.startsWith('[Summary'));
    const saved = files().map((name) => readFileSync(join(directory, name), 'utf8'));
    expect(saved.length).toBeGreaterThan(0);
    for (const text of [textOf(shown), ...saved, JSON.stringify(agent.snapshot())]) {
      expect(text).toContain('[gone]');
      expect(text).not.toContain('hunter2');
    }
  });

  it.each([{ budgetTokens: 1500 }, { maxTotalTokens: 2000 }])(
    'is suspended by %o again and again, and goes on from exactly where it was',
    async (limit) => {
      const { context } = setUp({ toolOutputTokens: 300 });
      const log = vi.fn(() => chatter(40));
      const model = vi.fn(stepping(12));
      const scan = { name: 'scan.pdf', mediaType: 'application/pdf', bytes: Buffer.from('%PDF-1.7') };
      let agent = context.agent('a', { ...limit, ...SUSPENDING });
      await agent.pin('Be brief.');
      let report = await finish(agent, () =>
        serve(agent, { model, tools: { log } })(attach('Read it.', scan)),
      );
      let restores = 0;
      for (; report.status === 'blocked' && restores < 30; restores++) {
        agent = await context.restore(stored(agent), { grantTokens: 1200 });
        report = await finish(agent, () => serve(agent, { model, tools: { log } })('Go on.'));
      }
      expect(report.status).toBe('ok');
      expect(restores).toBeGreaterThan(1);
      expect(log).toHaveBeenCalledTimes(12);
      expectValid(requestsOf(model), agent.budgetTokens);
      expect(textOf(requestsOf(model).at(-1)!).match(/Be brief/g)).toHaveLength(1);
      const questionIn = ([, sent]: any) => {
        const { content } = sent.find(({ role, type }: any) => role === 'user' || type === 'human');
        return JSON.stringify(content, (_, value) =>
          value?.type === 'Buffer' ? value.data : value instanceof Uint8Array ? [...value] : value,
        );
      };
      expect(questionIn(model.mock.calls.at(-1))).toBe(questionIn(model.mock.calls[0]));
    },
  );
});

it.skipIf(!available('redis'))(
  'an agent that is suspended here goes on in another process, reads its artifacts there, and runs no tool twice',
  async () => {
    const child = fork(new URL('resume-process.mjs', import.meta.url), { execArgv: [] });
    onTestFinished(() => void child.kill('SIGKILL'));
    const died = once(child, 'exit').then(() => Promise.reject(new Error('The process gave no answer.')));
    const reply = async () => (await Promise.race([once(child, 'message'), died]))[0];
    const ready = reply();
    const server = await startRedis();
    onTestFinished(() => server.stop());
    const { context } = setUp({
      artifacts: new RedisArtifactStore(connect(server.port)),
      toolOutputTokens: 300,
    });

    const snapshots: Record<string, string> = {};
    const ranHere: Record<string, number> = {};
    for (const { name, serve } of FRAMEWORKS) {
      const agent = context.agent('a', { budgetTokens: 1000, scope: name, ...SUSPENDING });
      const log = vi.fn(() => LOG);
      const report = await finish(agent, () => serve(agent, { model: stepping(8), tools: { log } })('Hi'));
      expect(report.status).toBe('blocked');
      snapshots[name] = JSON.stringify(agent.snapshot());
      ranHere[name] = log.mock.calls.length;
    }
    await ready;
    child.send({ port: server.port, snapshots, steps: 8 });
    const outcomes = await reply();
    for (const { name } of FRAMEWORKS) {
      expect(outcomes[name]).toEqual({
        report: { status: 'ok', keyFinding: 'Done.' },
        found: `151: ${NEEDLE}\n[1 match.]`,
        ran: Array.from({ length: 8 }, (_, index) => `call-${index + 1}-0`).slice(ranHere[name]),
      });
    }
  },
  120_000,
);
