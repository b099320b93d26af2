// How soon an override reaches real processes, and what a large fleet costs Redis and `fleet.status()`.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import { Redis } from 'ioredis';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import { RedisFleetStore } from 'nestjs-bulkhead/redis';
import { forkReplica, startLink } from '../redis/fleet/support.mjs';
import { available, startRedis } from '../support/servers/index.mjs';
import { median, ROUNDS } from './harness.mjs';

const PROCESSES = 200;
const COMPARTMENTS = 100;
const IDLE_MS = 8000;
const CASES = [0, 10, COMPARTMENTS].flatMap((withTenants) =>
  [false, true].map((isPrepared) => ({ withTenants, isPrepared })),
);
const now = () => Number(process.hrtime.bigint()) / 1e6;

function show(label, values, unit, atMost, isWhole = true) {
  const worst = Math.max(...values);
  const figures = `median ${median(values).toFixed(1)}, worst ${worst.toFixed(1)} ${unit}`;
  console.log(
    `  ${label.padEnd(58)} ${figures}  target <= ${atMost}: ${worst <= atMost && isWhole ? 'met' : 'MISSED'}`,
  );
}

/** The argument chooses `delays` or `size`. */
export async function run([only]) {
  if (!available('redis')) return console.log('  Skipped: redis-server is not installed.');
  Logger.overrideLogger(false);
  const redis = await startRedis();
  try {
    if (only !== 'size') await delays(redis);
    if (only !== 'delays') await size(redis);
  } finally {
    await redis.stop();
  }
}

async function delays({ port }) {
  const link = await startLink(port);
  const replicas = await Promise.all([1, 2, 3].map(forkReplica));
  const [writer, other, remote] = replicas;
  const start = (replica) =>
    replica.send('start', { redis: { port: replica === remote ? link.port : port } });
  const lastChange = async () =>
    Math.max(...(await Promise.all(replicas.map((each) => each.send('next', 'resized')))));
  const override = (details) => writer.send('fleet', 'override', 'api', { maxConcurrentCalls: 1 }, details);
  const results = { spread: [], late: [], back: [], status: [] };
  try {
    await Promise.all(replicas.map(start));
    for (let round = 0; round < ROUNDS; round++) {
      const [changed, sentAt] = [lastChange(), now()];
      await override({ ttl: 300 });
      results.spread.push((await changed) - sentAt);
      results.late.push((await lastChange()) - sentAt - 300);
    }
    for (const cutMs of [500, 8000]) {
      link.cut();
      const changed = lastChange();
      await override({ ttl: cutMs + 60_000 });
      await sleep(cutMs);
      link.mend();
      const mendedAt = now();
      results.back.push((await changed) - mendedAt);
      await Promise.all([lastChange(), writer.send('fleet', 'clear', 'api')]);
    }
    other.signal('SIGSTOP');
    for (let round = 0; round < 5; round++) {
      const askedAt = now();
      await writer.send('fleet', 'status');
      results.status.push(now() - askedAt);
    }
  } finally {
    for (const replica of replicas) replica.signal('SIGKILL');
  }
  show('an override is in force in three processes', results.spread, 'ms', 1000);
  show('it ends in all of them, after its ttl', results.late, 'ms', 1000);
  show('a process that was cut off has it, after its return', results.back, 'ms', 5000);
  show('status() while one process hangs', results.status, 'ms', 500);
}

async function size({ port }) {
  const settings = JSON.stringify({ port, processes: PROCESSES / 2, compartments: COMPARTMENTS });
  const children = [1, 2].map(() => fork(new URL('fleet/simulated.mjs', import.meta.url), [settings]));
  const allAnswer = () => Promise.all(children.map((child) => once(child, 'message')));
  const client = new Redis({ host: '127.0.0.1', port });
  const registry = new BulkheadRegistry({
    fleetStore: new RedisFleetStore(client, { prefix: 'large' }),
    compartments: { api: {} },
  });
  const cpuMs = async () =>
    [...(await client.info('cpu')).matchAll(/^used_cpu_(?:sys|user):(.+)/gm)].reduce(
      (sum, [, s]) => sum + s * 1000,
      0,
    );
  try {
    await allAnswer();
    for (let i = 0; i < 20; i++)
      await registry.fleet.override('api', { maxConcurrentCalls: 1 }, { partition: `t${i}` });
    await sleep(1000);
    const [before, startedAt] = [await cpuMs(), now()];
    await sleep(IDLE_MS);
    const percent = (100 * ((await cpuMs()) - before)) / (now() - startedAt);
    show(
      `Redis, with ${PROCESSES} idle processes of ${COMPARTMENTS} compartments`,
      [percent],
      '% of a core',
      5,
    );

    for (const { withTenants, isPrepared } of CASES) {
      for (const child of children) child.send({ withTenants, isPrepared });
      await allAnswer();
      const [times, answers] = [[], []];
      for (let round = 0; round < ROUNDS; round++) {
        await sleep(700);
        const askedAt = now();
        answers.push((await registry.fleet.status()).processes.length - 1);
        times.push(now() - askedAt);
      }
      const label = `status(), ${withTenants} with tenants${isPrepared ? ', prepared' : ''}; answers: ${Math.min(...answers)} to ${Math.max(...answers)}`;
      show(label, times, 'ms', 500, Math.min(...answers) === PROCESSES);
    }
  } finally {
    for (const child of children) child.kill();
    await registry.close();
    await client.quit();
  }
}
