import { BulkheadRegistry } from 'nestjs-bulkhead';
import { WorkerBulkhead } from 'nestjs-bulkhead/workers';
import { fileURLToPath } from 'node:url';
import { threadId } from 'node:worker_threads';
import { describe, expect, it } from 'vitest';
import { fixture, setUp } from './support.js';

describe('a task', () => {
  it('runs on another thread, which the next task reuses', async () => {
    const { pool } = setUp({ maxConcurrentCalls: 4 });
    const first = await pool.run({ task: 'threadId' });
    expect(first).not.toBe(threadId);
    expect(await pool.run({ task: 'threadId' })).toBe(first);
  });

  it('fails alone when it throws, or when its input cannot be copied', async () => {
    const { pool, compartment } = setUp();
    const thread = await pool.run({ task: 'threadId' });
    await expect(pool.run({ task: 'throw' })).rejects.toEqual(new RangeError('no such month'));
    await expect(pool.run({ task: 'echo', value: () => {} })).rejects.toThrow('could not be cloned');
    expect(compartment.status().active).toBe(0);
    expect(await pool.run({ task: 'threadId' })).toBe(thread);
  });

  it('can move a buffer instead of copying it', async () => {
    const value = Uint8Array.of(1, 2, 3);
    const result = await setUp().pool.run({ task: 'echo', value }, { transferList: [value.buffer] });
    expect([...result]).toEqual([1, 2, 3]);
    expect(value.byteLength).toBe(0);
  });
});

describe('the worker file', () => {
  it('may be CommonJS, and may export the function by name', async () => {
    expect(await setUp({}, { filename: fileURLToPath(fixture('common.cjs')) }).pool.run(1)).toBe(2);
    expect(await setUp({}, { filename: fixture('tasks.mjs').href, exportName: 'double' }).pool.run(4)).toBe(
      8,
    );
  });

  it('is taken from its TypeScript source where it is not compiled', async () => {
    const execArgv = ['--require', fileURLToPath(fixture('typescript-loader.cjs'))];
    expect(await setUp({}, { filename: fixture('typed.worker.cjs'), execArgv }).pool.run(3)).toBe(300);
  });

  it('names the fix when it is TypeScript that Node cannot load', async () => {
    const execArgv = 'typescript' in process.features ? ['--no-experimental-strip-types'] : [];
    const { pool } = setUp({}, { filename: fixture('typed.worker.cts'), execArgv });
    await expect(pool.run(3)).rejects.toThrow(/cannot load TypeScript.*execArgv/);
  });

  it.each([
    [{ filename: fixture('throws-on-load.mjs') }, 'crashed: no licence key'],
    [{ filename: fixture('exits-on-load.mjs') }, 'exited with code 7'],
    [{ exportName: 'triple' }, 'No handler function exported'],
  ])('fails every call, and hangs none, when it is unusable (%#)', async (options, message) => {
    const { pool, compartment } = setUp({}, options);
    await expect(pool.run(1)).rejects.toThrow(message);
    await expect(pool.run(1)).rejects.toThrow(message);
    expect(compartment.status().active).toBe(0);
  });
});

describe('options', () => {
  const filename = fixture('tasks.mjs');

  it.each([
    [{}, 'workers.reports.filename is required'],
    [{ filename: './report.worker.js' }, /filename must be an absolute path.*'\.\/report\.worker\.js'/],
    [{ filename: fixture('missing.js') }, /filename must be a file that exists.*missing\.js/],
    [{ filename: fixture('') }, 'must be a file that exists'],
    [{ fileName: filename }, 'Did you mean filename?'],
    [{ filename, resourceLimits: { maxOldGenerationSizeMb: 0 } }, 'must be a whole number of 16 or more'],
    [{ filename, idleTimeout: 'soon' }, 'idleTimeout must be a duration'],
  ])('are refused with the fix (%#)', (options, message) => {
    const compartment = new BulkheadRegistry().create('reports');
    expect(() => new WorkerBulkhead(compartment, options as any)).toThrow(message);
  });

  it("refuses a compartment's name in place of the compartment", () => {
    expect(() => new WorkerBulkhead('reports' as any, { filename })).toThrow('registry.get(name)');
  });
});
