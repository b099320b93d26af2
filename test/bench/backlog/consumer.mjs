// Drains a queue with Nest's default acks. Arguments: the broker, where the bulkhead is (also the queue), the count.
import { setTimeout as sleep } from 'node:timers/promises';
import { Transport } from '@nestjs/microservices';
import { startConsumer } from '../../support/event-consumer.mjs';

const [url, guard, count] = process.argv.slice(2);
const LIMIT = 200;
const WORK_MS = 100;

const runs = new Uint8Array(Number(count));
const megabytes = () => process.memoryUsage().heapUsed / 2 ** 20;
let [finished, heapMb, usedMb] = [0, 0, 0];
let start, cpu, onDrained;
const drained = new Promise((resolve) => (onDrained = resolve));

async function work(id) {
  start ??= performance.now();
  cpu ??= process.cpuUsage();
  await sleep(WORK_MS);
  runs[id]++;
  if (++finished % 500 === 0) usedMb = Math.max(usedMb, megabytes());
  if (finished % 30_000 === 0) {
    globalThis.gc();
    heapMb = Math.max(heapMb, megabytes());
  }
  if (finished === runs.length) onDrained();
}

const address = { transport: Transport.RMQ, options: { urls: [url], queue: guard } };
const app = await startConsumer(address, guard, work, { defaults: { maxConcurrentCalls: LIMIT } });
await drained;
const seconds = (performance.now() - start) / 1000;
const { user, system } = process.cpuUsage(cpu);
await app.close();
console.log(
  JSON.stringify({
    heapMb,
    usedMb,
    wrong: runs.filter((times) => times !== 1).length,
    perSecond: runs.length / seconds,
    allowedPerSecond: (LIMIT * 1000) / WORK_MS,
    cpuMicros: (user + system) / runs.length,
  }),
);
