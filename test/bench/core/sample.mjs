// One sample: `sample.mjs <job> <contender> <calls>` prints nanoseconds, or bytes, for each call.
import assert from 'node:assert/strict';
// Loaded for every contender, so that all run on the heap of a Nest process.
import '@nestjs/common';
import { contenders } from './contenders.mjs';

const LIMIT = 10;
const [job, name, size] = process.argv.slice(2);
const calls = job === 'children' ? 20_000 : Number(size);

let ran = 0;
const noop = async () => ran++;
const hang = () => new Promise(() => {});

/** CPU time of all threads, so that garbage collection counts and other processes do not. */
async function cpuPerCall(batch, warmUpCalls) {
  // Before the warm-up, since a full collection throws optimised code away.
  globalThis.gc();
  for (let part = 0; part < 10; part++) await batch(warmUpCalls / 10);
  ran = 0;
  const before = process.cpuUsage();
  await batch(calls);
  const { user, system } = process.cpuUsage(before);
  assert.equal(ran, calls);
  return ((user + system) * 1000) / calls;
}

function fill(guarded) {
  for (let index = 0; index < LIMIT; index++) void guarded(hang, index);
}

const jobs = {
  async uncontended() {
    const guarded = await contenders[name](LIMIT, 0);
    return cpuPerCall(async (count) => {
      for (let index = 0; index < count; index++) await guarded(noop, index);
    }, 200_000);
  },
  async burst() {
    const guarded = await contenders[name](LIMIT, calls);
    return cpuPerCall(
      (count) => Promise.all(Array.from({ length: count }, (_, index) => guarded(noop, index))),
      10_000,
    );
  },
  async children() {
    const { BulkheadRegistry } = await import('nestjs-bulkhead');
    const partitions = { maxConcurrentCalls: 2, maxQueuedCalls: calls };
    const registry = new BulkheadRegistry({ compartments: { parent: { partitions } } });
    const options = { parent: 'parent', maxWaitDuration: '10m', maxQueuedCalls: calls };
    const children = Array.from({ length: Number(size) }, (_, index) =>
      registry.create(`c${index}`, options),
    );
    const call = (_, index) => children[index % children.length].execute(noop, { partition: 'tenant' });
    return cpuPerCall((count) => Promise.all(Array.from({ length: count }, call)), 20_000);
  },
  async heap() {
    const guarded = await contenders[name](LIMIT, calls);
    fill(guarded);
    const promises = Array.from({ length: calls });
    const used = () => (globalThis.gc(), process.memoryUsage().heapUsed);
    const before = used();
    for (let index = 0; index < calls; index++) promises[index] = guarded(noop, index);
    await new Promise(setImmediate);
    const bytes = used() - before;
    // Also keeps the queue and the promises alive until they are measured.
    assert.deepEqual([ran, promises.length, typeof guarded], [0, calls, 'function']);
    return bytes / calls;
  },
  async rejection() {
    const guarded = await contenders[name](LIMIT, 0);
    fill(guarded);
    return cpuPerCall(async (count) => {
      for (let index = 0; index < count; index++) await guarded(hang, index).catch(() => ran++);
    }, 20_000);
  },
};

console.log(await jobs[job]());
process.exit(0);
