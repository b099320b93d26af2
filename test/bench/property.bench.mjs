// The properties of test/core/property on fresh seeds, on all cores.
//   npm run bench -- property [steps] [threads]     10^8 steps by default
//   npm run bench -- property <property> <seed>     replays one seed, with a line for all that happens
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { availableParallelism } from 'node:os';
import { isMainThread, parentPort, Worker } from 'node:worker_threads';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import { thread } from '../../dist/esm/core/event-loop/thread.js';
import * as extension from '../../dist/esm/core/extension.js';
import { check, install, PROPERTIES } from '../core/property/run.mjs';

const library = { ...extension, BulkheadRegistry, thread };
const NAMES = Object.keys(PROPERTIES);
const BATCH_STEPS = 100_000;

if (!isMainThread) {
  // Once, since each change of the global clocks makes V8 compile the library again.
  install();
  parentPort.on('message', async ({ property, ...batch }) =>
    parentPort.postMessage(await check(library, property, batch)),
  );
}

async function replay(property, firstSeed) {
  install();
  const { failures } = await check(library, property, { firstSeed, steps: 1, onTrace: console.log });
  if (failures.length > 0) process.exitCode = 1;
}

async function explore(total, threads) {
  const done = Object.fromEntries(NAMES.map((name) => [name, 0]));
  const steps = Math.min(BATCH_STEPS, Math.ceil(total / NAMES.length));
  const failed = [];
  let batches = 0;
  const keepBusy = async () => {
    const worker = new Worker(new URL(import.meta.url));
    while (batches * steps < total) {
      const property = NAMES[batches++ % NAMES.length];
      worker.postMessage({ property, steps, firstSeed: randomInt(2 ** 31) });
      const [result] = await once(worker, 'message');
      done[property] += result.steps;
      for (const { seed, fault } of result.failures) {
        failed.push(`${property} ${seed}`);
        console.log(`VIOLATION in ${failed.at(-1)}: ${fault}`);
      }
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
  if (failed.length === 0) return console.log('No violation');
  console.log(`${failed.length} seeds failed. Replay them:`);
  for (const seed of failed) console.log(`  npm run bench -- property ${seed}`);
  process.exitCode = 1;
}

export async function run([first = 1e8, second]) {
  const isCount = (value) => Number.isSafeInteger(Number(value)) && Number(value) > 0;
  if (NAMES.includes(first) && isCount(second)) return replay(first, Number(second));
  const threads = second ?? availableParallelism();
  if (isCount(first) && isCount(threads)) return explore(Number(first), Number(threads));
  throw new Error(`Give a number of steps and of threads, or one of ${NAMES.join(', ')} and a seed.`);
}
