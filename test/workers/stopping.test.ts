import { BulkheadRegistry } from 'nestjs-bulkhead';
import { WorkerBulkhead } from 'nestjs-bulkhead/workers';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setEnvironmentData } from 'node:worker_threads';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { settle } from '../support/async.js';
import { fixture, setUp, until, watchThreads, witness } from './support.js';

/** Deadlines pass when the test says so, however slowly threads start. */
function freezeTimers() {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
}

describe('a worker that loops for ever, exits or runs out of memory', () => {
  const crashed = (text: string) => ({
    code: 'BULKHEAD_WORKER_CRASHED',
    message: expect.stringContaining(text),
  });

  it.each([
    ['loop', { code: 'BULKHEAD_TIMEOUT' }],
    ['exit', crashed('exited with code 3')],
    ['exhaustMemory', crashed('ran out of memory at 24 MB')],
    ['throwUncaught', crashed('nobody caught this')],
    ['returnDeep', crashed('could not be cloned')],
    ['returnFunction', crashed('could not be cloned')],
  ])('fails that call, is replaced, and nobody else notices: %s', async (task, error) => {
    const { registry, compartment, pool } = setUp(
      { maxCallDuration: '10m', maxWaitDuration: '1h' },
      { resourceLimits: { maxOldGenerationSizeMb: 24 } },
    );
    const other = new WorkerBulkhead(registry.create('thumbnails'), { filename: fixture('tasks.mjs') });
    onTestFinished(() => other.close());
    const [bystander, runaway] = [witness(), witness()];
    const held = other.run({ task: 'hold', cells: bystander.cells });
    const before = await pool.run({ task: 'threadId' });

    freezeTimers();
    const failure = pool.run({ task, cells: runaway.cells }).catch((error: unknown) => error);
    const next = pool.run({ task: 'threadId' });
    if (task === 'loop') {
      await until(() => runaway.started() === 1);
      vi.advanceTimersByTime(600_000);
    }
    expect(await failure).toMatchObject(error);
    const beats = (await next, runaway.beats());
    expect(await next).not.toBe(before);
    expect(compartment.status().active).toBe(0);

    bystander.open();
    expect(await held).toBe(await other.run({ task: 'threadId' }));
    expect(runaway.beats()).toBe(beats);
  });
});

describe('a cancel', () => {
  it('stops the running task, and leaves its neighbour alone', async () => {
    const threads = watchThreads();
    const { pool, compartment } = setUp({ maxConcurrentCalls: 2 });
    const seen = witness();
    const controller = new AbortController();
    const neighbour = pool.run({ task: 'hold', cells: seen.cells });
    const call = pool.run({ task: 'loop', cells: seen.cells }, { signal: controller.signal });
    await until(() => seen.started() === 2);

    controller.abort(new Error('the client left'));
    await expect(call).rejects.toBe(controller.signal.reason);
    expect([threads.alive(), compartment.status().active]).toEqual([1, 1]);
    seen.open();
    await expect(neighbour).resolves.toBeTypeOf('number');
  });

  it('by a deadline, also an inherited one, stops the running task', async () => {
    const { pool, compartment } = setUp();
    const seen = witness();
    await pool.run({ task: 'threadId' });
    freezeTimers();
    const run = () => pool.run({ task: 'loop', cells: seen.cells }).catch(({ name }) => name);
    const call = new BulkheadRegistry().runAs({ deadline: Date.now() + 60_000 }, run);
    await until(() => seen.started() === 1);
    await vi.advanceTimersByTimeAsync(60_010);
    expect([await call, compartment.status().active]).toEqual(['TimeoutError', 0]);
    await expect(pool.run(null, { deadline: Date.now() - 1 })).rejects.toMatchObject({
      reason: 'deadline-exceeded',
    });
  });

  it('keeps the slot while native code holds the thread', async () => {
    const folder = mkdtempSync(join(tmpdir(), 'bulkhead-native-'));
    const file = join(folder, 'running');
    const { pool, compartment } = setUp();
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const controller = new AbortController();
    const call = pool.run({ task: 'blockNatively', file }, { signal: controller.signal });
    await until(() => existsSync(file));

    controller.abort();
    await settle();
    await expect(pool.run({ task: 'threadId' })).rejects.toMatchObject({ reason: 'full' });
    rmSync(file);
    await expect(call).rejects.toBe(controller.signal.reason);
    expect(compartment.status().active).toBe(0);
  });

  it('takes a task out of the wait for a thread', async () => {
    const { pool } = setUp({ mode: 'observe' });
    const seen = witness();
    const controller = new AbortController();
    const hold = (signal?: AbortSignal) => pool.run({ task: 'hold', cells: seen.cells }, { signal });
    const [first, cancelled, last] = [hold(), hold(controller.signal), hold()];
    controller.abort();
    await expect(cancelled).rejects.toBe(controller.signal.reason);
    seen.open();
    await Promise.all([first, last]);
    expect(seen.started()).toBe(2);
  });

  it('does nothing once the task has finished', async () => {
    const { pool } = setUp();
    const controller = new AbortController();
    const thread = await pool.run({ task: 'threadId' }, { signal: controller.signal });
    controller.abort();
    expect(await pool.run({ task: 'threadId' })).toBe(thread);
  });

  it('lets a thread finish loading, so that a slow file is loaded once', async () => {
    const seen = witness();
    setEnvironmentData('cells', seen.cells);
    const { pool } = setUp({}, { filename: fixture('slow-to-load.cjs') });
    for (let attempt = 0; attempt < 3; attempt++) {
      const controller = new AbortController();
      const call = pool.run(null, { signal: controller.signal });
      await until(() => seen.started() === 1);
      controller.abort();
      await expect(call).rejects.toBe(controller.signal.reason);
    }
    seen.open();
    const tasksRun = await pool.run(null);
    expect([tasksRun, seen.started()]).toEqual([1, 1]);
  });
});

describe('closing', () => {
  it('refuses new tasks and waiters, lets running ones finish, and stops every thread', async () => {
    const threads = watchThreads();
    const { pool } = setUp({ maxWaitDuration: '1m' }, { shutdownTimeout: '1m' });
    const seen = witness();
    const running = pool.run({ task: 'hold', cells: seen.cells });
    const waiter = pool.run({ task: 'hold', cells: seen.cells }).catch((error: unknown) => error);
    await until(() => seen.started() === 1);

    const closed = pool.close();
    await expect(pool.run({ task: 'threadId' })).rejects.toMatchObject({ reason: 'closed' });
    seen.open();
    await expect(running).resolves.toBeTypeOf('number');
    expect(await waiter).toMatchObject({ reason: 'closed' });
    await closed;
    expect([threads.started(), threads.alive()]).toEqual([1, 0]);
  });

  it('finishes tasks that were admitted and wait for a thread', async () => {
    const { pool } = setUp({ maxConcurrentCalls: undefined }, { shutdownTimeout: '1m' });
    const values = Array.from({ length: 25 }, (_, value) => value);
    const results = Promise.all(values.map((value) => pool.run({ task: 'echo', value })));
    await pool.close();
    expect(await results).toEqual(values);
  });

  it('starts no thread for a task that still waits at shutdownTimeout', async () => {
    const threads = watchThreads();
    const { pool } = setUp({ mode: 'observe' });
    const calls = Promise.allSettled([1, 2].map(() => pool.run({ task: 'loop', cells: witness().cells })));
    await pool.close();
    const stopped = { reason: { code: 'BULKHEAD_WORKER_STOPPED' } };
    expect(await calls).toMatchObject([stopped, stopped]);
    expect([threads.started(), threads.alive()]).toEqual([1, 0]);
  });

  it.each(['pool', 'registry'] as const)(
    'the %s stops a task that outlasts shutdownTimeout',
    async (closer) => {
      const threads = watchThreads();
      const made = setUp({}, { shutdownTimeout: closer === 'pool' ? 20 : '1h' }, { shutdownTimeout: 20 });
      const seen = witness();
      const failure = made.pool.run({ task: 'loop', cells: seen.cells }).catch((error: unknown) => error);
      await until(() => seen.started() === 1);

      await made[closer].close();
      expect(await failure).toMatchObject({ code: 'BULKHEAD_WORKER_STOPPED' });
      expect([threads.alive(), made.compartment.status().active]).toEqual([0, 0]);
    },
  );

  it('stops a thread that is still starting', async () => {
    const threads = watchThreads();
    const { pool } = setUp();
    const failure = pool.run({ task: 'hold', cells: witness().cells }).catch((error: unknown) => error);
    await pool.close();
    expect(await failure).toMatchObject({ code: 'BULKHEAD_WORKER_STOPPED' });
    expect([threads.started(), threads.alive()]).toEqual([1, 0]);
  });
});
