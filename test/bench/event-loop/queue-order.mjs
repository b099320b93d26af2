// Offers a compartment twice what it serves, and prints the median time and the rate of the calls that were served.
import { setTimeout as sleep } from 'node:timers/promises';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import { median } from '../harness.mjs';

const SLOTS = 10;
const WORK_MS = 50;
const SETTLED_AFTER_MS = 2000;
const DURATION_MS = 4000;

const compartment = new BulkheadRegistry().create('c', {
  maxConcurrentCalls: SLOTS,
  maxWaitDuration: '1s',
  queueOrder: process.argv[2],
});
const latencies = [];
const start = performance.now();
for (let due = 0; due < DURATION_MS; due -= (Math.log(1 - Math.random()) * WORK_MS) / SLOTS / 2) {
  const earlyMs = start + due - performance.now();
  if (earlyMs > 0) await sleep(earlyMs);
  const dueAt = start + due;
  compartment
    .execute(() => sleep(WORK_MS))
    .then(
      () => performance.now() - start > SETTLED_AFTER_MS && latencies.push(performance.now() - dueAt),
      () => {},
    );
}
const perSecond = (latencies.length * 1000) / (DURATION_MS - SETTLED_AFTER_MS);
console.log(JSON.stringify({ medianOverWork: median(latencies) / WORK_MS, perSecond }));
process.exit();
