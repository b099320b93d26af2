// `failover-process.mjs <settings as JSON>` keeps calls waiting, and tells its parent what happens and when.
import { setTimeout as sleep } from 'node:timers/promises';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import { RedisLeaseStore } from 'nestjs-bulkhead/redis';

const { library, options, limit, workMs } = JSON.parse(process.argv[2]);
const { Redis } = await import(library);
const now = () => Number(process.hrtime.bigint()) / 1e6;

const client = new Redis(options).on('error', () => {}).on('ready', () => process.send({ readyAt: now() }));
const compartment = new BulkheadRegistry({ leaseStore: new RedisLeaseStore(client) }).create('c', {
  maxWaitDuration: '5s',
  cluster: { maxConcurrentCalls: limit, onUnavailable: 'reject' },
});

async function work({ signal }) {
  const start = now();
  await sleep(workMs);
  process.send({ start, end: now(), aborted: signal.aborted });
}

async function keepCalling() {
  for (;;) await compartment.execute(work).catch(() => sleep(workMs));
}

process.on('disconnect', () => process.exit());
await Promise.all(Array.from({ length: limit }, keepCalling));
