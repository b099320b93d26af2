// Prints what a million tenants, each seen once with a quota and a breaker, leave behind. Every call fails.
import { BulkheadRegistry } from 'nestjs-bulkhead';

const [TENANTS, MEASURED] = [1_000_000, 50_000];
const failure = new Error('down');
const work = () => Promise.reject(failure);
const create = () =>
  new BulkheadRegistry().create('api', {
    partitions: { quota: { tokens: 100, per: '24h' }, circuitBreaker: true },
  });

/** CPU time, in which one more tenant makes 2% of the calls. */
async function visit(compartment, from, to) {
  const before = process.cpuUsage();
  for (let key = from; key < to; key++) {
    await compartment.execute(work, { partition: `tenant-${key}` }).catch(() => {});
    if (key % 50 === 0) await compartment.execute(work, { partition: 'heaviest' }).catch(() => {});
  }
  const { user, system } = process.cpuUsage(before);
  return user + system;
}

const heap = () => (globalThis.gc(), process.memoryUsage().heapUsed);

await visit(create(), 0, MEASURED);
const compartment = create();
const before = heap();
const first = await visit(compartment, 0, MEASURED);
await visit(compartment, MEASURED, TENANTS - MEASURED);
const last = await visit(compartment, TENANTS - MEASURED, TENANTS);
const megabytes = (heap() - before) / 1e6;
const [{ partition: top }] = compartment.status({ partitions: true }).topPartitions;
console.log(JSON.stringify({ megabytes, first, last, top }));
process.exit(0);
