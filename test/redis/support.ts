import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis, Cluster, type RedisOptions } from 'ioredis';
import * as ioredis5 from 'ioredis5';
import { BulkheadRegistry, type CompartmentOptions, type LeaseRequest } from 'nestjs-bulkhead';
import { RedisLeaseStore, type RedisLeaseStoreOptions } from 'nestjs-bulkhead/redis';
import { expect, onTestFinished, vi } from 'vitest';

export const IOREDIS_VERSIONS = [
  {
    version: 5,
    Redis: ioredis5.Redis as unknown as typeof Redis,
    Cluster: ioredis5.Cluster as unknown as typeof Cluster,
  },
  { version: 6, Redis, Cluster },
];

export const eventually = <T>(check: () => T | Promise<T>) =>
  vi.waitFor(check, { timeout: 15_000, interval: 10 });

export function connect(port: number, options: RedisOptions = {}, Client = Redis) {
  const client = new Client({
    host: '127.0.0.1',
    port,
    retryStrategy: () => 20,
    disconnectTimeout: 0,
    ...options,
  });
  client.on('error', () => {});
  onTestFinished(() => client.disconnect());
  return client;
}

export const limitOf = (maxConcurrentCalls: number, maxConcurrentCallsPerPartition?: number) => ({
  cluster: { maxConcurrentCalls, maxConcurrentCallsPerPartition, onUnavailable: 'reject' as const },
});

/** A registry with a store of its own, which Redis cannot tell from another process. */
export function instance(
  client: Redis | Cluster,
  options: CompartmentOptions,
  { name = 'c', ...storeOptions }: RedisLeaseStoreOptions & { name?: string } = {},
) {
  const leaseStore = new RedisLeaseStore(client, storeOptions);
  const registry = new BulkheadRegistry({ leaseStore, shutdownTimeout: 0 });
  onTestFinished(() => registry.close());
  return registry.create(name, options);
}

export const ask = (store: RedisLeaseStore, request: Partial<LeaseRequest> = {}): Promise<any> =>
  store.acquire({
    compartment: 'c',
    weight: 1,
    limit: 1,
    partition: undefined,
    partitionLimit: undefined,
    alreadyRunning: false,
    onRoom: undefined,
    onLost: () => {},
    ...request,
  });

export function storeOn(client: Redis | Cluster, options = {}) {
  const store = new RedisLeaseStore(client, options);
  onTestFinished(() => store.close());
  return store;
}

/** Uses the store alone, where nothing polls, so only a message from Redis can wake the waiter. */
export async function isWokenByRelease(client: Redis | Cluster, request: Partial<LeaseRequest> = {}) {
  const [holder, waiter] = [storeOn(client), storeOn(client)];
  const lease = await ask(holder, request);
  const onRoom = vi.fn();
  expect(await ask(waiter, { ...request, onRoom })).toMatchObject({ granted: false });
  // The first wake-up says that the subscription stands.
  await eventually(() => expect(onRoom).toHaveBeenCalledTimes(1));
  await lease.release();
  await eventually(() => expect(onRoom).toHaveBeenCalledTimes(2));
  const next = await ask(waiter, request);
  await next.release?.();
  return next.granted;
}

/** The slots that Redis counts. */
export const used = async (client: Redis | Cluster) => Number(await client.hget('bulkhead:v1:{c}', 'used'));

/** Starts three replicas with one cluster quota. */
export async function startReplicas(server: object, options: CompartmentOptions = {}) {
  const quota = { tokens: 50, per: 1000 };
  const settings = { ...options, maxConcurrentCalls: 10_000, cluster: { quota, onUnavailable: 'reject' } };
  const replicas = await Promise.all([1, 2, 3].map(() => startProcess({ ...server, options: settings })));
  const offerFor = (ms: number, from = Date.now() + 100) => ({
    perSecond: 10 * quota.tokens,
    from,
    until: from + ms,
  });

  /**
   * Has each offer ten times the quota, and checks what they spend together.
   * Gives the smallest part of the refill, where 1 is an equal part.
   */
  async function flood(offering = replicas): Promise<number> {
    const offer = offerFor(1500);
    const results = await Promise.all(offering.map((replica) => replica.send('offer', offer)));
    const starts: number[] = results.flatMap((result) => result.starts).sort((a, b) => a - b);
    const allowedIn = (ms: number) => quota.tokens * (1 + ms / quota.per);
    expect(starts.length).toBeLessThanOrEqual(allowedIn((starts.at(-1) ?? offer.from) - offer.from));
    // A replica that a busy machine has paused did not offer its calls, so the run says nothing of its part.
    if (results.some(({ longestPauseMs }) => longestPauseMs > 100))
      return sleep(quota.per).then(() => flood(offering));

    expect(starts.length).toBeGreaterThanOrEqual(0.95 * allowedIn(offer.until - starts[0]!));
    // The tokens that the bucket starts with go to whoever comes first.
    const refill = starts.filter((time) => time > starts[quota.tokens]!);
    for (const { reasons } of results) expect(reasons).toEqual(['quota-exhausted']);
    const parts = results.map((result) => result.starts.filter((time: number) => time >= refill[0]!).length);
    return (Math.min(...parts) * offering.length) / refill.length;
  }
  return { replicas, offerFor, flood };
}

/** Forks process.mjs. `send` runs one of its commands and gives the result. */
export async function startProcess(settings: object) {
  const child = fork(new URL('process.mjs', import.meta.url), [JSON.stringify(settings)], { execArgv: [] });
  const exited = once(child, 'exit');
  onTestFinished(() => void child.kill('SIGKILL'));
  const reply = async () => {
    const died = exited.then(() => Promise.reject(new Error('The process ended without an answer.')));
    return (await Promise.race([once(child, 'message'), died]))[0];
  };
  await reply();
  return {
    exited,
    signal: (signal: NodeJS.Signals) => child.kill(signal),
    send: (command: string, argument?: unknown) => (child.send({ command, argument }), reply()),
  };
}
