import fc from 'fast-check';
import { availableParallelism } from 'node:os';
import { describe, expect, it } from 'vitest';
import { setUp, until, watchThreads, witness } from './support.js';

const hold = (pool: ReturnType<typeof setUp>['pool'], { cells }: { cells: Int32Array }, count: number) =>
  Promise.all(Array.from({ length: count }, () => pool.run({ task: 'hold', cells })));

describe('the number of threads', () => {
  it('is the limit, and the compartment queues and refuses the rest', async () => {
    const threads = watchThreads();
    const { pool, compartment } = setUp({ maxConcurrentCalls: 2, maxWaitDuration: '1m', maxQueuedCalls: 3 });
    const seen = witness();
    const calls = hold(pool, seen, 5);
    await expect(pool.run({ task: 'threadId' })).rejects.toMatchObject({ reason: 'full' });
    await until(() => seen.running() === 2);
    expect(compartment.status()).toMatchObject({ active: 2, queued: 3 });
    seen.open();
    await calls;
    expect([seen.peak(), threads.started()]).toEqual([2, 2]);
  });

  it('is at most that of the cores where no limit is set, and 25 calls still succeed', async () => {
    const threads = watchThreads();
    const { pool } = setUp({ maxConcurrentCalls: undefined });
    const seen = witness();
    const calls = hold(pool, seen, 25);
    const cores = Math.min(25, availableParallelism());
    await until(() => seen.running() >= cores);
    seen.open();
    await calls;
    expect([seen.started(), seen.peak(), threads.started()]).toEqual([25, cores, cores]);
  });

  it('follows an override past the cores where no limit is set', async () => {
    const threads = watchThreads();
    const { pool, registry } = setUp({ maxConcurrentCalls: undefined });
    const cores = Math.min(25, availableParallelism());
    await registry.fleet.override('reports', { maxConcurrentCalls: cores + 1 });
    const seen = witness();
    const calls = hold(pool, seen, cores + 1);
    await until(() => seen.running() === cores + 1);
    await registry.fleet.clear('reports');
    seen.open();
    await calls;
    expect(seen.peak()).toBe(cores + 1);
    await until(() => threads.alive() === cores);
  });

  it('follows resize up, down and to 0', async () => {
    const threads = watchThreads();
    const { pool, compartment } = setUp({ maxWaitDuration: '1m' });
    const seen = witness();
    const calls = hold(pool, seen, 3);
    compartment.resize({ maxConcurrentCalls: 3 });
    await until(() => seen.running() === 3);

    compartment.resize({ maxConcurrentCalls: 1 });
    seen.open();
    await calls;
    await until(() => threads.alive() === 1);
    compartment.resize({ maxConcurrentCalls: 0 });
    await until(() => threads.alive() === 0);

    const paused = pool.run({ task: 'echo', value: 'again' });
    compartment.resize({ maxConcurrentCalls: 1 });
    expect(await paused).toBe('again');
  });

  it('is one for a call of any weight, within the limit of the parent', async () => {
    const threads = watchThreads();
    const compartments = { cpu: { maxConcurrentCalls: 3 } };
    const { pool } = setUp({ maxConcurrentCalls: 8, parent: 'cpu' }, {}, { compartments });
    const seen = witness();
    const heavy = pool.run({ task: 'hold', cells: seen.cells }, { weight: 3 });
    await expect(pool.run({ task: 'threadId' })).rejects.toMatchObject({ reason: 'parent-full' });
    seen.open();
    await heavy;
    expect(threads.started()).toBe(1);
  });

  it.each([
    ['in observe mode', { mode: 'observe' as const }, {}],
    ['in a disabled registry', {}, { enabled: false }],
    ['for reentrant calls', { reentrant: true }, {}],
  ])('stays at the limit %s, where nothing is refused', async (_, options, registryOptions) => {
    const threads = watchThreads();
    const { pool, compartment } = setUp({ maxConcurrentCalls: 2, ...options }, {}, registryOptions);
    const seen = witness();
    const calls = compartment.execute(() => hold(pool, seen, 12));
    await until(() => seen.running() === 2);
    seen.open();
    await calls;
    expect([seen.started(), seen.peak(), threads.started()]).toEqual([12, 2, 2]);
  });

  it('falls to 0 after idleTimeout, which never stops a busy thread', async () => {
    const threads = watchThreads();
    const { pool } = setUp({ maxConcurrentCalls: 2 }, { idleTimeout: 10 });
    const seen = witness();
    const busy = hold(pool, seen, 1);
    await pool.run({ task: 'threadId' });
    await until(() => threads.alive() === 1);
    seen.open();
    await busy;
    await until(() => threads.alive() === 0);
    expect(await pool.run({ task: 'echo', value: 1 })).toBe(1);
  });

  it('never passes the limit, and every call gets its own answer, in any mix of endings', async () => {
    const threads = watchThreads();
    const { pool, compartment } = setUp({ maxConcurrentCalls: 2, maxWaitDuration: '1m' });
    let peak = 0;

    async function check(task: string, value: number) {
      const signal = task === 'loop' ? AbortSignal.timeout(value * 10) : undefined;
      const input = { task, value, cells: witness().cells };
      const answer = await pool.run(input, { signal }).catch((error) => error.message);
      peak = Math.max(peak, threads.alive());
      const failures = { throw: /no such month/, exit: /code 3/, loop: /timeout/ };
      expect(String(answer)).toMatch(failures[task as 'exit'] ?? new RegExp(`^${value}$`));
    }

    const tasks = fc.array(fc.constantFrom('echo', 'echo', 'throw', 'exit', 'loop'), {
      minLength: 8,
      maxLength: 10,
    });
    await fc.assert(
      fc.asyncProperty(tasks, async (names) => {
        await Promise.all(names.map(check));
        expect(compartment.status()).toMatchObject({ active: 0, queued: 0 });
      }),
      { seed: 5, numRuns: 4 },
    );
    expect(peak).toBe(2);
  });
});
