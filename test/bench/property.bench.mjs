// The properties of test/core/property on fresh seeds, on all cores.
//   npm run bench -- property [steps] [threads]     10^8 steps by default
//   npm run bench -- property <property> <seed>     replays one seed, with a line for all that happens
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { availableParallelism } from 'node:os';
import { isMainThread, parentPort, Worker } from 'node:worker_threads';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import { Job, observe } from '../../dist/esm/core/extension.js';
import { check, PROPERTIES } from '../core/property/run.mjs';

const library = { BulkheadRegistry, Job, observe };
const NAMES = Object.keys(PROPERTIES);
const BATCH_STEPS = 100_000;

if (!isMainThread) {
  parentPort.on('message', async ({ property, ...batch }) =>
    parentPort.postMessage(await check(library, property, batch)),
  );
}

async function replay(property, firstSeed) {
  const { failure } = await check(library, property, { firstSeed, steps: 1, onTrace: console.log });
  if (failure) process.exitCode = 1;
}

async function explore(total, threads) {
  const done = Object.fromEntries(NAMES.map((name) => [name, 0]));
  const steps = Math.min(BATCH_STEPS, Math.ceil(total / NAMES.length));
  const failures = [];
  let batches = 0;
  const keepBusy = async () => {
    const worker = new Worker(new URL(import.meta.url));
    while (batches * steps < total && failures.length === 0) {
      const property = NAMES[batches++ % NAMES.length];
      worker.postMessage({ property, steps, firstSeed: randomInt(2 ** 31) });
      const [result] = await once(worker, 'message');
      done[property] += result.steps;
      if (result.failure) failures.push(result.failure);
      if (process.stderr.isTTY) process.stderr.write(`  ${Math.floor((100 * batches * steps) / total)}%\r`);
    }
    await worker.terminate();
  };
  const cpuBefore = process.cpuUsage();
  await Promise.all(Array.from({ length: threads }, keepBusy));
  const { user, system } = process.cpuUsage(cpuBefore);

  const all = Object.values(done).reduce((sum, count) => sum + count);
  for (const name of NAMES) console.log(`  ${name.padEnd(14)} ${done[name]} steps`);
  console.log(`${all} steps, ${Math.round((all * 1e6) / (user + system))} for each second of CPU`);
  for (const { property, seed, fault } of failures)
    console.log(`VIOLATION: ${fault}\n  Replay it: npm run bench -- property ${property} ${seed}`);
  if (failures.length > 0) process.exitCode = 1;
  else console.log('No violation');
}

export async function run([first = 1e8, second]) {
  const isCount = (value) => Number.isSafeInteger(Number(value)) && Number(value) > 0;
  if (NAMES.includes(first) && isCount(second)) return replay(first, Number(second));
  const threads = second ?? availableParallelism();
  if (isCount(first) && isCount(threads)) return explore(Number(first), Number(threads));
  throw new Error(`Give a number of steps and of threads, or one of ${NAMES.join(', ')} and a seed.`);
}
