import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import type { Redis } from 'ioredis';
import type { CompartmentOptions } from 'nestjs-bulkhead';
import { afterEach, beforeEach, describe, expect, it, onTestFinished } from 'vitest';
import { attempt } from '../core/support.js';
import { available, startRedis } from '../support/servers/index.mjs';
import { connect, eventually, instance, limitOf, startProcess, used } from './support.js';

const LEASE_MS = 2000;
const KEY = 'bulkhead:v1:{c}';
const oneAndWait = { ...limitOf(1), maxWaitDuration: '30s' } as const;

describe.skipIf(!available('redis'))('separate processes', { timeout: 120_000 }, () => {
  let redis: Awaited<ReturnType<typeof startRedis>>;
  let admin: Redis;
  beforeEach(async () => {
    redis = await startRedis();
    admin = connect(redis.port);
  });
  afterEach(() => redis.stop());

  const start = (options: object, settings = {}) =>
    startProcess({ port: redis.port, leaseDuration: LEASE_MS, options, ...settings });
  /** The other process is the test's own, since starting one takes long. */
  const here = (options: CompartmentOptions, leaseDuration = LEASE_MS) =>
    instance(connect(redis.port), options, { leaseDuration });
  const redisNow = async () => {
    const [seconds, microseconds] = await admin.time();
    return Number(seconds) * 1000 + Number(microseconds) / 1000;
  };
  const untilRedisTime = async (time: number) => {
    while ((await redisNow()) <= time) await sleep(5);
  };

  it('renews a lease for three periods, for a holder whose clock is a minute behind', async () => {
    const [holder, other] = [await start(limitOf(1), { clockOffsetMs: -60_000 }), here(limitOf(1))];
    expect(await holder.send('acquire')).toBe('admitted');
    for (const end = performance.now() + 3.2 * LEASE_MS; performance.now() < end; await sleep(50))
      expect(await attempt(other)).toBe('cluster-full');
    expect(await holder.send('lost')).toEqual([false]);
    await holder.send('release');
    await eventually(async () => expect(await attempt(other)).toBe('admitted'));
  });

  it('frees the slots of a killed holder within one lease period, though its clock is a minute ahead', async () => {
    const [holder, other] = [await start(limitOf(4, 3), { clockOffsetMs: 60_000 }), here(limitOf(4, 3))];
    const call = { weight: 3, partition: 'a' };
    await other.acquire();
    expect(await holder.send('acquire', call)).toBe('admitted');
    expect(await attempt(other, call)).toBe('partition-full');
    holder.signal('SIGKILL');
    await holder.exited;
    await untilRedisTime((await redisNow()) + LEASE_MS);
    await other.acquire(call);
    expect(await attempt(other)).toBe('cluster-full');
  });

  it('leaves no key of a killed holder', async () => {
    const holder = await start(limitOf(1, 1));
    await holder.send('acquire');
    expect(await admin.dbsize()).toBe(2);
    holder.signal('SIGKILL');
    await eventually(async () => expect(await admin.dbsize()).toBe(0));
  });

  it('passes on the turn of a killed waiter', async () => {
    const [waiter, other] = [await start(oneAndWait), here(oneAndWait)];
    const permit = await other.acquire();
    waiter.send('acquire').catch(() => {});
    await eventually(async () => expect(await admin.hget(KEY, 'line')).toContain('ticket'));
    waiter.signal('SIGKILL');
    permit.release();
    expect(await attempt(other)).toBe('admitted');
  });

  it('tells a holder that was paused past its lease, and counts its call again until it ends', async () => {
    const holder = await start(oneAndWait);
    await holder.send('acquire');
    holder.signal('SIGSTOP');
    const permit = await here(oneAndWait).acquire();
    holder.signal('SIGCONT');
    await eventually(async () => expect(await holder.send('lost')).toEqual([true]));
    expect([await used(admin), permit.signal.aborted]).toEqual([2, false]);
    await holder.send('release');
    await eventually(async () => expect(await used(admin)).toBe(1));
  });

  it('holds the limit again within one lease period when Redis restarts empty, or forgets its scripts', async () => {
    const [holder, other] = [await start(limitOf(3, 2)), here(limitOf(3, 2))];
    await holder.send('acquire', { weight: 2, partition: 'a' });
    await holder.send('acquire', { partition: 'b' });
    for (const accident of [() => redis.restart(), () => admin.multi().script('FLUSH').flushall().exec()]) {
      await accident();
      await untilRedisTime((await redisNow()) + LEASE_MS);
      expect(await attempt(other, { partition: 'a' })).toBe('partition-full');
      expect(await attempt(other, { partition: 'b' })).toBe('cluster-full');
    }
    expect(await holder.send('lost')).toEqual([false, false]);
  });

  it('applies onUnavailable while Redis hangs, gives late leases back, and counts the fallback call', async () => {
    const lenient = { cluster: { maxConcurrentCalls: 5, onUnavailable: { maxConcurrentCalls: 1 } } };
    // Leases that outlast the test, so that only a release can remove one.
    const [tolerant, strict] = [await start(lenient, { leaseDuration: '10m' }), here(limitOf(5), 600_000)];
    const call = () => Promise.all([attempt(strict), tolerant.send('acquire')]);
    const stores = async () => [strict.status().cluster!.store, await tolerant.send('store')];
    expect(await attempt(strict)).toBe('admitted');
    process.kill(redis.pid, 'SIGSTOP');
    expect(await call()).toEqual(['store-unavailable', 'admitted']);
    expect(await call()).toEqual(['store-unavailable', 'store-unavailable']);
    expect(await stores()).toEqual(['down', 'down']);

    process.kill(redis.pid, 'SIGCONT');
    await eventually(async () => expect(await stores()).toEqual(['up', 'up']));
    await eventually(async () => expect(await used(admin)).toBe(1));
    expect(await attempt(strict, { weight: 5 })).toBe('cluster-full');
    await tolerant.send('release');
    await eventually(async () => expect(await admin.dbsize()).toBe(0));
  });

  it('lets an idle process exit with its subscription open and its registry never closed', async () => {
    const child = await start({ ...limitOf(1), maxWaitDuration: 200 });
    await child.send('acquire');
    expect(await child.send('acquire')).toBe('cluster-full');
    await eventually(async () => expect(await admin.pubsub('CHANNELS')).toHaveLength(1));
    await child.send('release');
    await child.send('leave');
    expect(await child.exited).toEqual([0, null]);
  });

  it('keeps eight processes at 10 calls while some are killed at random', async () => {
    const witness = await startWitness();
    const options = { ...limitOf(10), maxWaitDuration: '50s' };
    const settings = { leaseDuration: 3000 };
    const all = await Promise.all(Array.from({ length: 8 }, () => start(options, settings)));
    for (const [name, child] of all.entries())
      await child.send('hammer', { witnessPort: witness.port, name, callers: 11 });
    const alive = new Set(all.keys());
    const everyoneCompletes = (calls: number) => {
      const before = [...witness.completed];
      return eventually(() =>
        expect([...alive].filter((name) => witness.completed[name]! < before[name]! + calls)).toEqual([]),
      );
    };

    // A place in line gets a new ticket with each refusal. With more callers than slots, everyone keeps asking.
    const tickets = async (): Promise<string[]> =>
      JSON.parse((await admin.hget(KEY, 'line')) || '[]').map(({ ticket }: any) => ticket);
    const everyoneIsRefused = async () => {
      const before = await tickets();
      await eventually(async () =>
        expect((await tickets()).filter((ticket) => !before.includes(ticket))).toHaveLength(alive.size),
      );
    };

    await everyoneCompletes(20);
    await witness.fill(10, everyoneIsRefused);
    const victims = fc.shuffledSubarray([...alive], { minLength: 3, maxLength: 3 });
    for (const victim of fc.sample(victims, { seed: 8, numRuns: 1 })[0]!) {
      await eventually(() => expect([...witness.running.values()]).toContain(victim));
      all[victim]!.signal('SIGKILL');
      alive.delete(victim);
      await everyoneCompletes(10);
    }
    // The slots of the dead come back.
    await witness.fill(10, everyoneIsRefused);
    await everyoneCompletes(10);
    const survivors = [...alive].map((name) => all[name]!);
    await Promise.all(survivors.map((child) => child.send('stop')));

    expect(witness.peak()).toBe(10);
    await eventually(async () => expect(await admin.dbsize()).toBe(0));
    expect(await survivors[0]!.send('acquire', { weight: 10 })).toBe('admitted');
  });
});

/** Counts the calls that run, from what the work itself says. A killed process's calls end with its sockets. */
async function startWitness() {
  const running = new Map<Socket, number>();
  const completed = Array.from({ length: 8 }, () => 0);
  let peak = 0;
  let detained: Socket[] | undefined;
  const server = createServer({ noDelay: true }, (socket) => {
    socket.on('error', () => {}).on('close', () => running.delete(socket));
    socket.on('data', (line) => {
      const [event, name] = String(line).split(' ');
      if (event === 'start') peak = Math.max(peak, running.set(socket, Number(name)).size);
      else if (running.delete(socket)) completed[Number(name)]!++;
      if (event === 'start' && detained !== undefined) detained.push(socket);
      else socket.write('.');
    });
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close());

  /** Keeps calls from ending until `count` run and `whileFull` has ended. */
  async function fill(count: number, whileFull: () => Promise<void>) {
    detained = [];
    await eventually(() => expect(detained).toHaveLength(count));
    await whileFull();
    expect(detained).toHaveLength(count);
    for (const socket of detained) socket.write('.');
    detained = undefined;
  }
  return { port: (server.address() as AddressInfo).port, running, completed, fill, peak: () => peak };
}
