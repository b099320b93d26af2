// `fairness.mjs turns|time <msA> <msB> <shareA>` prints what two tenants that always wait get of ten slots.
import { setTimeout as sleep } from 'node:timers/promises';
import { BulkheadRegistry } from 'nestjs-bulkhead';

const [SLOTS, SECONDS] = [10, 4];
const [fairness, msA, msB, share] = process.argv.slice(2);
const compartment = new BulkheadRegistry().create('backend', {
  maxConcurrentCalls: SLOTS,
  maxWaitDuration: '1m',
  fairness,
  partitions: { plans: { a: { share }, b: {} } },
});
const end = performance.now() + SECONDS * 1000;

function tenant(name, ms) {
  const got = { starts: 0, slotMs: 0 };
  const work = async () => {
    const start = performance.now();
    got.starts++;
    got.slotMs += end - start;
    await sleep(Number(ms));
    got.slotMs -= Math.max(0, end - performance.now());
  };
  const callForever = async () => {
    for (;;) await compartment.execute(work, { partition: name, plan: name });
  };
  for (let index = 0; index < 3 * SLOTS; index++) void callForever();
  return got;
}

const [a, b] = [tenant('a', msA), tenant('b', msB)];
await sleep(end - performance.now());
console.log(JSON.stringify({ timeOfA: a.slotMs / (a.slotMs + b.slotMs), startsRatio: a.starts / b.starts }));
process.exit(0);
