import { BulkheadRegistry, type BulkheadRegistryOptions, type CompartmentOptions } from 'nestjs-bulkhead';
import { WorkerBulkhead, type WorkerBulkheadOptions } from 'nestjs-bulkhead/workers';
import type { Worker } from 'node:worker_threads';
import { onTestFinished, vi } from 'vitest';

export const fixture = (name: string) => new URL(`./fixtures/${name}`, import.meta.url);

export const until = (condition: () => boolean) => vi.waitUntil(condition, { timeout: 20_000, interval: 5 });

/** Memory that tasks write to, so that they are counted from inside their threads. */
export function witness() {
  const cells = new Int32Array(new SharedArrayBuffer(20));
  return {
    cells,
    running: () => Atomics.load(cells, 0),
    peak: () => Atomics.load(cells, 1),
    started: () => Atomics.load(cells, 2),
    beats: () => Atomics.load(cells, 4),
    open() {
      Atomics.store(cells, 3, 1);
      Atomics.notify(cells, 3);
    },
  };
}

/** Counts, as Node reports them, the threads that start during this test. */
export function watchThreads() {
  const workers: Worker[] = [];
  const add = (worker: Worker) => workers.push(worker);
  process.on('worker', add);
  onTestFinished(() => void process.off('worker', add));
  return {
    started: () => workers.length,
    alive: () => workers.filter(({ threadId }) => threadId !== -1).length,
  };
}

export function setUp(
  compartmentOptions: CompartmentOptions = {},
  options: Partial<WorkerBulkheadOptions> = {},
  registryOptions: BulkheadRegistryOptions = {},
) {
  const registry = new BulkheadRegistry(registryOptions);
  const compartment = registry.create('reports', { maxConcurrentCalls: 1, ...compartmentOptions });
  const pool = new WorkerBulkhead<any, any>(compartment, {
    filename: fixture('tasks.mjs'),
    shutdownTimeout: 0,
    ...options,
  });
  onTestFinished(() => pool.close());
  return { registry, compartment, pool };
}
