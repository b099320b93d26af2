import { readFileSync } from 'node:fs';
import type { AgentMessage, AgentOptions } from 'nestjs-bulkhead/context';
import { describe, expect, it, vi } from 'vitest';
import { chatter, setUp } from './fixtures.js';

const SUSPENDING = { onOverflow: 'escalate', escalate: () => 'suspend' } as const;
const note: AgentMessage = { role: 'assistant', content: 'Still looking.' };
const call = (...ids: string[]): AgentMessage => ({
  role: 'assistant',
  content: '',
  toolCalls: ids.map((id) => ({ id, name: 'build', input: { id } })),
});
const result = (id: string): AgentMessage => ({
  role: 'tool',
  tool: 'build',
  toolCallId: id,
  content: chatter(8, id),
});

/** An agent that the first of three results suspends. */
async function suspended(options: AgentOptions = {}) {
  const { context } = setUp();
  const agent = context.agent('tests', { budgetTokens: 300, scope: 'ann', ...SUSPENDING, ...options });
  await agent.pin('Plan: fix it.');
  await agent.add({ role: 'user', content: chatter(38), data: new Date() }, call('a', 'b', 'c'));
  const error = await Promise.all(['a', 'b', 'c'].map((id) => agent.add(result(id)))).catch(
    (thrown) => thrown,
  );
  return { context, agent, error, snapshot: JSON.parse(JSON.stringify(agent.snapshot())) };
}

describe('maxTotalTokens', () => {
  it('ends an agent once it has spent more, at its next add', async () => {
    const agent = setUp().context.agent('a', { maxTotalTokens: 1000 });
    agent.recordUsage({ inputTokens: 900, outputTokens: 100 });
    await agent.add(note);
    agent.recordUsage({ outputTokens: 1 });
    await expect(agent.add(note)).rejects.toMatchObject({ report: { status: 'over_budget' } });
    expect(agent.spentTokens).toBe(1001);
  });

  it('asks escalate, whose grant raises that limit and not the budget', async () => {
    const escalate = vi.fn(() => 500);
    const agent = setUp().context.agent('a', { maxTotalTokens: 1000, onOverflow: 'escalate', escalate });
    for (const inputTokens of [1200, 300]) {
      agent.recordUsage({ inputTokens });
      await agent.add(note);
    }
    expect(escalate.mock.calls).toMatchObject([
      [{ limit: 'maxTotalTokens', spentTokens: 1200, maxTotalTokens: 1000 }],
    ]);
    expect(agent.budgetTokens).toBe(32_000);
    agent.recordUsage({ inputTokens: 501 });
    await expect(agent.add(note)).rejects.toMatchObject({ report: { status: 'over_budget' } });
  });

  it('suspends only once a step has all its results', async () => {
    const { context } = setUp();
    const agent = context.agent('a', { maxTotalTokens: 10, ...SUSPENDING });
    agent.recordUsage({ inputTokens: 50 });
    await agent.add(call('a', 'b'));
    await agent.add(result('a'));
    await expect(agent.add(result('b'))).rejects.toMatchObject({ report: { status: 'blocked' } });
    const resumed = await context.restore(agent.snapshot(), { grantTokens: 100 });
    expect([resumed.messages.length, resumed.spentTokens, resumed.budgetTokens]).toEqual([3, 50, 32_000]);
  });

  it.each([{ inputTokens: -1 }, { outputTokens: NaN }, { input_tokens: 5 }, 5])(
    'refuses the usage %o',
    (usage) => {
      expect(() =>
        setUp()
          .context.agent('a')
          .recordUsage(usage as never),
      ).toThrow(/^usage.* must /);
    },
  );
});

it('charges each tool for its results in every request that carried them', async () => {
  const { context } = setUp();
  const agent = context.agent('a');
  await agent.add(call('a'));
  const before = agent.tokens;
  await agent.add(result('a'));
  for (let request = 0; request < 3; request++) agent.recordUsage({ inputTokens: 1000, outputTokens: 10 });
  const { tools, agents } = context.status();
  expect([tools.build!.spentTokens, agents.a!.spentTokens]).toEqual([3 * (agent.tokens - before), 3030]);
});

describe('suspend and restore', () => {
  it('rejects with a blocked report, and keeps the step that did not fit with the results behind it', async () => {
    const { context, agent, error, snapshot } = await suspended();
    expect(error.report.status).toBe('blocked');
    expect(readFileSync(error.report.artifactPath, 'utf8')).toContain('Plan: fix it.');
    expect(agent.snapshot()).toStrictEqual(snapshot);

    const resumed = await context.restore(snapshot, { grantTokens: 500 });
    expect(resumed.messages.slice(2)).toEqual([call('a', 'b', 'c'), ...['a', 'b', 'c'].map(result)]);
    expect([resumed.name, resumed.budgetTokens]).toEqual(['tests', 800]);
    expect(
      await resumed.artifactTools().read_artifact.execute({ path: error.report.artifactPath }),
    ).toContain('Plan');
  });

  it('is suspended again by a grant that is too small, runs no task, and loses nothing', async () => {
    const { context, snapshot } = await suspended();
    const again = await context.restore(snapshot, { grantTokens: 1 });
    const task = vi.fn();
    expect((await again.run(task)).status).toBe('blocked');
    expect(task).not.toHaveBeenCalled();
    expect((await context.restore(again.snapshot(), { grantTokens: 500 })).messages).toHaveLength(6);
  });

  it('takes other options, but no other scope', async () => {
    const { context, snapshot } = await suspended();
    expect(
      (await context.restore(snapshot, { onOverflow: 'summarize', budgetTokens: 400 })).tokens,
    ).toBeLessThan(400);
    await expect(context.restore(snapshot, { scope: 'bob' })).rejects.toThrow(
      'not the scope of the snapshot',
    );
    await expect(context.restore(snapshot, { grantToken: 1 } as never)).rejects.toThrow(
      'Did you mean grantTokens?',
    );
  });

  it('opens format 1 as it was first written, whatever the order of its keys', async () => {
    const text = readFileSync(new URL('snapshot-v1.json', import.meta.url), 'utf8');
    const reversed = JSON.parse(text, (_, value) =>
      value?.constructor === Object ? Object.fromEntries(Object.entries(value).reverse()) : value,
    );
    const resumed = await setUp().context.restore(reversed, { grantTokens: 500 });
    expect(resumed.messages.map(({ role }) => role).join()).toBe('system,user,assistant,tool,tool,tool');
  });

  it('names a snapshot that is damaged, unparsed or of a later format', async () => {
    const { context, snapshot } = await suspended();
    const damaged = [
      null,
      {},
      ...Object.keys(snapshot).map((key) => ({ ...snapshot, [key]: undefined })),
      { ...snapshot, history: snapshot.history.slice(0, -1) },
      { ...snapshot, spentTokens: -1 },
    ];
    for (const one of damaged) await expect(context.restore(one)).rejects.toThrow('The snapshot is damaged');
    await expect(context.restore(JSON.stringify(snapshot) as never)).rejects.toThrow('JSON.parse');
    await expect(context.restore({ ...snapshot, version: 2 })).rejects.toThrow('format version 2');
  });
});
