import { Logger, NotFoundException } from '@nestjs/common';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { failures } from './fixtures/tasks.mjs';
import { setUp, until, witness } from './support.js';

const BUILT_IN = [DOMException, AggregateError, TypeError, Error];

function traitsOf(error: any): unknown {
  if (!(error instanceof Error)) return error;
  const { name, message, code, cause, errors, original, ...fields } = error as any;
  const builtIn = BUILT_IN.find((type) => error instanceof type);
  const inner = { cause: traitsOf(cause), errors: errors?.map(traitsOf), isCycle: original === error };
  return { builtIn, name, message, code, fields, inner };
}

describe('what a task throws', () => {
  it('is the same as without a worker, and the thread is kept', async () => {
    const { pool } = setUp();
    const thread = await pool.run({ task: 'threadId' });
    for (const [kind, fail] of Object.entries<() => unknown>(failures)) {
      const here = await Promise.resolve().then(fail).catch(traitsOf);
      expect(await pool.run({ task: 'fail', kind }).catch(traitsOf)).toEqual(here);
    }
    await expect(pool.run({ task: 'throw' })).rejects.toHaveProperty(
      'stack',
      expect.stringContaining('tasks.mjs'),
    );
    expect(await pool.run({ task: 'threadId' })).toBe(thread);
  });

  it('need not be an error', async () => {
    const { pool } = setUp();
    for (const value of [null, undefined, 0, '', { code: 7 }, [1]])
      await expect(pool.run({ task: 'throwValue', value })).rejects.toEqual(value);
  });

  it('loses only a field that cannot be cloned', async () => {
    const failure = setUp().pool.run({ task: 'throwWithFunction' });
    await expect(failure).rejects.toMatchObject({ message: 'odd', code: 'E_ODD', response: { status: 404 } });
  });

  it("keeps the class and status of Nest's exceptions", async () => {
    const error = await setUp()
      .pool.run({ task: 'throwNotFound' })
      .catch((thrown) => thrown);
    expect(error).toBeInstanceOf(NotFoundException);
    expect([error.getStatus(), error.getResponse().message]).toEqual([404, 'no such report']);
  });
});

describe('what a task leaves behind', () => {
  function watchLog() {
    const log = vi.spyOn(Logger.prototype, 'error').mockImplementation(() => {});
    onTestFinished(() => log.mockRestore());
    return () => log.mock.calls.filter(([message]) => String(message).includes('left behind')).length;
  }

  it('fails nobody when it rejects at once, and is logged once', async () => {
    const logged = watchLog();
    const { pool } = setUp({ maxWaitDuration: '1m' });
    const tasks = ['leaveRejection', 'echo', 'leaveRejection', 'echo'];
    const results = await Promise.all(tasks.map((task) => pool.run({ task, value: 1 })));
    expect(results).toEqual([undefined, 1, undefined, 1]);
    expect(logged()).toBe(1);
  });

  it.each(['leaveLateRejection', 'leaveLateThrow'])(
    'does not fail the task that runs meanwhile, after which the thread is replaced: %s',
    async (task) => {
      const logged = watchLog();
      const { pool } = setUp();
      const { cells } = witness();
      await pool.run({ task, cells });
      const innocent = pool.run({ task: 'openAndWait', cells });
      await Promise.race([innocent, until(() => logged() === 1)]);
      Atomics.store(cells, 4, 1);
      expect(await innocent).not.toBe(await pool.run({ task: 'threadId' }));
    },
  );

  it('does not leave a task waiting for ever on what it broke', async () => {
    watchLog();
    const { pool } = setUp();
    const { cells } = witness();
    await pool.run({ task: 'leaveLateThrow', cells });
    await expect(pool.run({ task: 'openAndHang', cells })).rejects.toMatchObject({
      code: 'BULKHEAD_WORKER_CRASHED',
    });
  });

  it('goes on while the thread is idle', async () => {
    const folder = mkdtempSync(join(tmpdir(), 'bulkhead-idle-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const file = join(folder, 'written');
    await setUp().pool.run({ task: 'leaveWrite', file });
    await vi.waitFor(() => expect(existsSync(file)).toBe(true), { timeout: 5000 });
  });

  it('on parentPort is not taken for its result', async () => {
    expect(await setUp().pool.run({ task: 'postMessage' })).toBe('done');
  });
});
