import { readFileSync } from 'node:fs';
import { Logger } from '@nestjs/common';
import fc from 'fast-check';
import {
  REPORT_JSON_SCHEMA,
  type AgentMessage,
  type AgentOptions,
  type ContextAgent,
} from 'nestjs-bulkhead/context';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { z } from 'zod';
import { deferred } from '../support/async.js';
import { BIG_LOG, chatter, NEEDLE, setUp, tokensOf, word } from './fixtures.js';

const PLAN = 'Plan: fix the ledger. Do not edit the tests.';

const windowTokens = (agent: ContextAgent) =>
  agent.messages.reduce((sum, { content }) => sum + tokensOf(content), 0);
const say = (topic: string, size = 40): AgentMessage => ({
  role: 'assistant',
  content: chatter(size, topic),
});
const call = (...ids: string[]): AgentMessage => ({
  role: 'assistant',
  content: '',
  toolCalls: ids.map((id) => ({ id, name: 'build' })),
});
const result = (id: string, content: string): AgentMessage => ({
  role: 'tool',
  tool: 'build',
  toolCallId: id,
  content,
});

async function start(options: AgentOptions = {}) {
  const setting = setUp();
  const agent = setting.context.agent('tests', { budgetTokens: 1000, ...options });
  await agent.pin(PLAN);
  return { ...setting, agent };
}

/** Talks until the budget of 1,000 is passed. */
const overflow = (agent: ContextAgent) =>
  agent.add(...['one', 'two', 'three', 'four', 'five'].map((topic) => say(topic)));

afterEach(() => void vi.useRealTimers().restoreAllMocks());

describe('an agent', () => {
  it('starts a new history each time, under the same totals', async () => {
    const { context, agent } = await start();
    expect(context.agent('tests').messages).toEqual([]);
    expect(agent.messages).toMatchObject([{ role: 'system', content: PLAN }]);
    expect(agent.tokens).toBe(tokensOf(PLAN) + 4);
    expect(context.status().agents.tests).toMatchObject({ started: 2, tokens: agent.tokens });
  });

  it('caps a tool result, and reads it back in its scope with no second artifact', async () => {
    const { agent, context, files } = await start({
      budgetTokens: 8000,
      toolOutputTokens: 500,
      scope: 'ann',
    });
    await agent.add(call('a'), result('a', BIG_LOG));
    const { content, artifactPath: path = '' } = agent.messages.at(-1)!;
    expect(tokensOf(content)).toBeLessThanOrEqual(500);
    await agent.add(
      call('b'),
      result('b', await agent.artifactTools().read_artifact.execute({ path, fromLine: 2001 })),
    );
    expect(agent.messages.at(-1)!.content.startsWith(NEEDLE)).toBe(true);
    expect(files()).toHaveLength(1);
    expect(await context.artifactTools().read_artifact.execute({ path })).toContain('no artifact');
  });

  it.each([1, 3])('makes %i pages smaller to fit its room, with no second artifact', async (count) => {
    const { agent, context, files } = await start({ budgetTokens: 3000 });
    const path = (await context.capToolOutput(BIG_LOG)).artifactPath!;
    const ids = ['1', '1001', '2001'].slice(0, count);
    const { read_artifact } = agent.artifactTools();
    const pages = await Promise.all(ids.map((id) => read_artifact.execute({ path, fromLine: Number(id) })));
    await agent.add(call(...ids), ...ids.map((id, index) => result(id, pages[index]!)));

    expect(windowTokens(agent)).toBeLessThanOrEqual(3000);
    expect(files()).toHaveLength(1);
    for (const { content, toolCallId } of agent.messages.slice(-count)) {
      const [from, next] = [Number(toolCallId), Number(/Continue with fromLine (\d+)/.exec(content)![1])];
      const shown = BIG_LOG.split('\n').slice(from - 1, next - 1);
      expect(content).toBe(
        `${shown.join('\n')}\n\n[Lines ${from}-${next - 1}. Continue with fromLine ${next}.]`,
      );
    }
  });

  it.each([{ budgetTokens: 8000, toolOutputTokens: 200 }, { budgetTokens: 500 }])(
    'points to the whole output of a result that was shortened before (%o)',
    async (options) => {
      const { agent, context, files } = await start(options);
      const { text, artifactPath } = await context.capToolOutput(BIG_LOG);
      await agent.add(call('a'), result('a', text));
      expect(agent.messages.at(-1)).toMatchObject({ artifactPath, content: expect.stringContaining(NEEDLE) });
      expect(files()).toHaveLength(1);
    },
  );

  it("shortens a result by its own kind, or by the agent's for that tool", async () => {
    const kind = (tool: string) => (tool === 'build' ? ('file' as const) : undefined);
    const { agent } = await start({ budgetTokens: 8000, toolOutputTokens: 300, kind });
    await agent.add(call('a', 'b'), result('a', BIG_LOG), { ...result('b', BIG_LOG), kind: 'log' });
    const [page, excerpt] = agent.messages.slice(-2).map(({ content }) => content);
    expect(page).toContain(chatter(10));
    expect([page!.includes(NEEDLE), excerpt!.includes(NEEDLE)]).toEqual([false, true]);
  });

  it("counts the input of a tool's call", async () => {
    const { agent } = await start();
    await agent.add({
      role: 'assistant',
      content: '',
      toolCalls: [{ id: 'a', name: 'write', input: { text: chatter(50) } }],
    });
    expect(agent.tokens).toBeGreaterThan(tokensOf(chatter(50)));
  });

  describe.each(['summarize', 'drop'] as const)(
    'with ten results in one step, each just under the cap (%s)',
    (onOverflow) => {
      it.each(['together', 'in parallel'])(
        'keeps them within the budget when they are added %s',
        async (how) => {
          const { agent, files } = await start({ budgetTokens: 4000, toolOutputTokens: 1000, onOverflow });
          const ids = Array.from({ length: 10 }, (_, n) => word(n));
          const results = ids.map((id) =>
            result(id, `${chatter(75)}\nError: ${id} broke\n${chatter(75, 'asset')}`),
          );
          expect(results.every(({ content }) => tokensOf(content) > 900 && tokensOf(content) <= 1000)).toBe(
            true,
          );
          await agent.add(call(...ids));
          await (how === 'together'
            ? agent.add(...results)
            : Promise.all(results.map((one) => agent.add(one))));

          expect(windowTokens(agent)).toBeLessThanOrEqual(4000);
          for (const [index, { content, artifactPath }] of agent.messages.slice(2).entries()) {
            expect(content).toContain(`Error: ${ids[index]} broke`);
            expect(artifactPath ? readFileSync(artifactPath, 'utf8') : content).toBe(results[index]!.content);
          }
          expect(agent.messages).toHaveLength(12);
          expect(files().length).toBeLessThanOrEqual(10);
        },
      );
    },
  );

  it('refuses bad options and messages', async () => {
    const { context, agent } = await start();
    expect(() => context.agent('a', { onOverflow: 'escalate' })).toThrow(
      'together with an escalate function',
    );
    expect(() => context.agent('a', { budgetToken: 5 } as never)).toThrow('Did you mean budgetTokens?');
    expect(() => context.agent('')).toThrow('name must not be empty');
    await expect(agent.add({ role: 'user', content: {} as never })).rejects.toThrow(
      'message.content must be a string',
    );
  });
});

describe('summarize', () => {
  it('needs no model: it keeps the plan, the newest step and the errors, and saves the rest', async () => {
    const { agent } = await start();
    await agent.add(call('a'), result('a', `${chatter(20)}\n${NEEDLE}\n${chatter(20, 'asset')}`));
    await overflow(agent);
    const [plan, summary] = agent.messages;
    expect(plan!.content).toBe(PLAN);
    expect(summary!.content).toContain(NEEDLE);
    expect(summary!.content).toContain(summary!.artifactPath);
    expect(readFileSync(summary!.artifactPath!, 'utf8')).toMatch(
      /^# History, format 1\n## assistant: build\(\) a\n## tool build a: compiled/,
    );
    expect(agent.messages.at(-1)).toEqual(say('five'));
    expect(windowTokens(agent)).toBeLessThanOrEqual(1000);
  });

  it("keeps what the user asked before the agent's notes, and the newest notes, when not all fit", async () => {
    const { agent } = await start();
    await agent.add({ role: 'user', content: 'Balance the ledger.' });
    for (let step = 0; step < 200; step++)
      await agent.add({ role: 'assistant', content: `I changed ${word(step)}.` });
    const [, summary, next] = agent.messages;
    expect(summary!.content).toContain('user: Balance the ledger.');
    const firstKept = Array.from({ length: 200 }, (_, step) => `I changed ${word(step)}.`).indexOf(
      next!.content,
    );
    expect(summary!.content).toContain(`I changed ${word(firstKept - 1)}.`);
  });

  it('gives your summariser the messages that leave', async () => {
    const summarize = vi.fn((_messages: AgentMessage[]) => 'We compiled things.');
    const { agent } = await start({ summarize });
    await overflow(agent);
    expect([...summarize.mock.calls[0]![0], ...agent.messages.slice(2)]).toEqual(
      ['one', 'two', 'three', 'four', 'five'].map((topic) => say(topic)),
    );
    expect(agent.messages[1]!.content).toContain('We compiled things.');
  });

  it('tries once more, and asks for less', async () => {
    const summarize = vi.fn().mockRejectedValueOnce(new Error('busy')).mockResolvedValue('Short.');
    await overflow((await start({ summarize })).agent);
    const [first, second] = summarize.mock.calls.map(([, { maxTokens }]) => maxTokens);
    expect(second).toBeLessThan(first);
  });

  it.each([
    ['is no shorter', (messages: AgentMessage[]) => messages.map(({ content }) => content).join('\n')],
    ['throws', () => Promise.reject(new Error('no model'))],
    ['gives no text', () => undefined as never],
  ])(
    'ends over budget after one retry when the summariser %s, with the history saved',
    async (_, summariser) => {
      const summarize = vi.fn(summariser);
      const { agent } = await start({ summarize });
      const error = await overflow(agent).catch((thrown) => thrown);
      expect(error).toMatchObject({
        code: 'CONTEXT_OVER_BUDGET',
        report: { status: 'over_budget' },
        cause: expect.any(Error),
      });
      await expect(agent.add(say('more', 1))).rejects.toBe(error);
      expect(summarize).toHaveBeenCalledTimes(2);
      const history = readFileSync(error.report.artifactPath, 'utf8');
      for (const text of [PLAN, say('one').content, say('five').content]) expect(history).toContain(text);
    },
  );

  it('does not wait for ever for a summariser', async () => {
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    const asked = [deferred<AbortSignal>(), deferred<AbortSignal>()];
    let attempt = 0;
    const { agent } = await start({
      summarize: (_, { signal }) => new Promise(() => asked[attempt++]!.resolve(signal)),
    });
    const ended = overflow(agent).catch((thrown) => thrown);
    for (const { promise } of asked) {
      const signal = await promise;
      vi.advanceTimersByTime(60_000);
      await vi.waitFor(() => expect(signal.aborted).toBe(true));
    }
    expect((await ended).cause.message).toContain('more than 60000 ms');
  });

  it('ends over budget rather than evict what is pinned', async () => {
    const { agent } = await start();
    await expect(agent.pin(chatter(500))).rejects.toMatchObject({ code: 'CONTEXT_OVER_BUDGET' });
    expect(agent.messages).toHaveLength(1);
  });

  it('keeps a call whose result is still to come', async () => {
    const { agent } = await start();
    await agent.add(call('slow'));
    await overflow(agent);
    expect(agent.messages).toContainEqual(call('slow'));
  });

  it('never parts a call from its results, evicts a pinned message or loses text, whatever the history', async () => {
    const size = fc.integer({ min: 1, max: 150 });
    const step = fc.record({ sizes: fc.array(size, { maxLength: 3 }), talk: size, pins: fc.boolean() });
    await fc.assert(
      fc.asyncProperty(fc.array(step, { minLength: 4, maxLength: 8 }), async (steps) => {
        const saved: string[] = [];
        const artifacts = {
          save: async (text: string) => `artifact-${saved.push(text)}`,
          open: async () => undefined,
        };
        const agent = setUp({ artifacts }).context.agent('any', { budgetTokens: 1000 });
        const added: AgentMessage[] = [];
        for (const [n, { sizes, talk, pins }] of steps.entries()) {
          const ids = sizes.map((_, index) => `${n}.${index}`);
          const messages = [
            { role: 'user' as const, content: `rule ${n}`, pinned: pins },
            ids.length > 0 ? call(...ids) : say(word(n), talk),
            ...ids.map((id, index) => result(id, chatter(sizes[index]!, id))),
          ];
          for (const message of messages) await agent.add(message);
          added.push(...messages);
          expect(windowTokens(agent)).toBeLessThanOrEqual(1000);
          expect(agent.messages.flatMap(({ toolCallId }) => toolCallId ?? [])).toEqual(
            agent.messages.flatMap(({ toolCalls = [] }) => toolCalls.map(({ id }) => id)),
          );
        }
        expect(agent.messages.filter(({ pinned }) => pinned)).toEqual(added.filter(({ pinned }) => pinned));
        const everything = [...saved, ...agent.messages.map(({ content }) => content)].join('\n');
        expect(added.filter(({ content }) => !everything.includes(content))).toEqual([]);
      }),
      { seed: 4, numRuns: Number(process.env.PROPERTY_RUNS ?? 25) },
    );
  });
});

describe('drop and escalate', () => {
  it('ends a dropped agent with an over_budget report, even if its task swallows the error', async () => {
    const { agent } = await start({ onOverflow: 'drop' });
    const report = await agent.run(async () => {
      await overflow(agent).catch(() => {});
      return { status: 'ok', keyFinding: 'All good.' };
    });
    expect(report).toEqual({
      status: 'over_budget',
      keyFinding: expect.stringContaining('budget of 1000'),
      artifactPath: expect.any(String),
    });
    expect(readFileSync(report.artifactPath!, 'utf8')).toContain(say('five').content);
  });

  it('stops until the hook answers, and goes on with what it grants', async () => {
    const [asked, answer] = [deferred<object>(), deferred<number>()];
    const { agent } = await start({
      onOverflow: 'escalate',
      escalate: (need) => (asked.resolve(need), answer.promise),
    });
    const adding = Promise.all([overflow(agent), agent.add(say('later', 1))]);
    expect(await asked.promise).toMatchObject({
      agent: 'tests',
      budgetTokens: 1000,
      messages: { length: 6 },
    });
    expect(agent.messages).toHaveLength(1);
    answer.resolve(2000);
    await adding;
    expect([agent.budgetTokens, agent.messages.length]).toEqual([3000, 7]);
  });

  it.each([() => {}, () => 1, () => Infinity, () => Promise.reject(new Error('no'))])(
    'ends over budget when the hook does not grant enough (%#)',
    async (escalate) => {
      const { agent } = await start({ onOverflow: 'escalate', escalate });
      await expect(overflow(agent)).rejects.toMatchObject({ report: { status: 'over_budget' } });
    },
  );
});

describe('reports', () => {
  it('passes a copy with the three fields', async () => {
    const { agent } = await start();
    const artifactPath = await agent.saveArtifact('The details.');
    const report = { status: 'failed', keyFinding: 'Two causes.', artifactPath } as const;
    expect(await agent.report(report)).toEqual(report);
    expect(await agent.report({ ...report, artifactPath: null })).toStrictEqual({
      status: 'failed',
      keyFinding: 'Two causes.',
    });
  });

  it.each([
    [{ status: 'done', keyFinding: 'x' }, "status must be one of 'ok'"],
    [{ status: 'ok' }, 'keyFinding is required'],
    [{ status: 'ok', keyFinding: 'x', log: BIG_LOG }, 'Send only { status, keyFinding, artifactPath }'],
    [{ status: 'ok', keyFinding: chatter(60) }, 'the limit is 300. Shorten keyFinding'],
    [{ status: 'ok', keyFinding: 'x', artifactPath: BIG_LOG }, 'the limit is 300'],
    [{ status: 'ok', keyFinding: 'x', artifactPath: 'artifacts/ci-1842.log' }, 'no artifact at artifactPath'],
    [BIG_LOG, 'must be an object'],
  ])('refuses one of the wrong shape or size, in a short message (%#)', async (report, message) => {
    const { agent, context } = await start();
    const error = await agent.report(report as never).catch((thrown) => thrown);
    expect(error).toMatchObject({
      code: 'CONTEXT_REPORT_REFUSED',
      message: expect.stringContaining(message),
    });
    expect(tokensOf(error.message)).toBeLessThan(100);
    expect(context.status().agents.tests!.reportsRefused).toBe(1);
  });

  it('turns what a task throws into a failed report within the limit', async () => {
    const { agent } = await start();
    const report = await agent.run(() => Promise.reject(new Error(BIG_LOG)));
    expect(report.status).toBe('failed');
    expect(tokensOf(JSON.stringify(report))).toBeLessThanOrEqual(300);
    expect(readFileSync(report.artifactPath!, 'utf8')).toContain(NEEDLE);
  });

  it('saves a report that a task gave and that was refused', async () => {
    const { agent } = await start();
    const report = await agent.run(async () => ({ status: 'ok', keyFinding: BIG_LOG }));
    expect(report).toMatchObject({
      status: 'failed',
      keyFinding: expect.stringContaining('the limit is 300'),
    });
    expect(readFileSync(report.artifactPath!, 'utf8')).toContain(NEEDLE);
  });

  it('refuses a path of another scope, and lets one pass that a store which is down cannot check', async () => {
    const { agent, context } = await start({ scope: 'ann' });
    const artifactPath = await context.agent('other', { scope: 'bob' }).saveArtifact('Of Bob.');
    const report = { status: 'ok', keyFinding: 'x', artifactPath } as const;
    await expect(agent.report(report)).rejects.toMatchObject({ reason: 'no-artifact' });
    const down = () => Promise.reject(new Error('down'));
    expect(
      await setUp({ artifacts: { save: down, open: down } })
        .context.agent('a')
        .report(report),
    ).toEqual(report);
  });

  it('logs a crash and a failed save once, however often they recur, and counts reports by status', async () => {
    const logged = vi.spyOn(Logger.prototype, 'error').mockImplementation(() => {});
    const artifacts = { save: () => Promise.reject(new Error('disk full')), open: async () => undefined };
    const { context } = setUp({ artifacts });
    for (let run = 0; run < 5; run++)
      await context.agent('tests').run(() => Promise.reject(new Error('boom')));
    expect(logged.mock.calls.flat()).toEqual([
      'An artifact could not be saved. disk full',
      expect.stringMatching(/agent "tests" failed.*boom/),
    ]);
    expect(context.status().agents.tests!.reports).toEqual({ ok: 0, failed: 5, blocked: 0, over_budget: 0 });
    await expect(context.agent('tests').saveArtifact('x')).rejects.toThrow('disk full');
  });

  it('throws an abort on, and the reason of its signal', async () => {
    const { agent } = await start();
    const { reason } = AbortSignal.abort();
    await expect(agent.run(() => Promise.reject(reason))).rejects.toBe(reason);
    const signal = AbortSignal.abort(new Error('The user left.'));
    await expect(agent.run(() => Promise.reject(signal.reason), { signal })).rejects.toBe(signal.reason);
  });

  it('redacts reports, errors, summaries and what the agent saves', async () => {
    const { context, directory, files } = setUp({ redact: (text) => text.replaceAll('hunter2', '[gone]') });
    const agent = context.agent('a', { budgetTokens: 1000, summarize: () => 'It is hunter2.' });
    await agent.add({ role: 'user', content: 'Use hunter2.' });
    await overflow(agent);
    await agent.saveArtifact('hunter2');
    const shown = [
      agent.messages[0],
      await agent.report({ status: 'ok', keyFinding: 'hunter2' }),
      await agent.run(() => Promise.reject(new Error('hunter2', { cause: new Error('hunter2') }))),
      ...files().map((name) => readFileSync(`${directory}/${name}`, 'utf8')),
    ];
    expect(shown).toHaveLength(6);
    for (const one of shown) expect(JSON.stringify(one)).toMatch(/^(?!.*hunter2).*\[gone]/);
  });

  it('still reports when redact throws, and shows and saves nothing', async () => {
    const { context, files } = setUp({ redact: (text) => JSON.parse(text) });
    const agent = context.agent('a');
    await agent.add({ role: 'user', content: 'hunter2' });
    const report = await agent.run(() => Promise.reject(new Error('hunter2')));
    expect(report).toEqual({ status: 'failed', keyFinding: 'The task threw. The history was not saved.' });
    expect(() => agent.snapshot()).toThrow('redact threw');
    expect(files()).toEqual([]);
  });

  it('offers a JSON Schema of what it accepts', async () => {
    const { agent } = await start();
    const schema = z.fromJSONSchema(REPORT_JSON_SCHEMA as never);
    for (const status of ['ok', 'failed', 'blocked', 'over_budget']) {
      expect(
        await agent.report(schema.parse({ status, keyFinding: 'x', artifactPath: null }) as never),
      ).toMatchObject({ status });
    }
    expect(schema.safeParse({ status: 'ok', keyFinding: 'x', artifactPath: null, log: '' }).success).toBe(
      false,
    );
  });
});
