import { fork } from 'node:child_process';
import { once } from 'node:events';
import { Redis, type Cluster, type RedisOptions } from 'ioredis';
import { BulkheadRegistry, type CompartmentOptions } from 'nestjs-bulkhead';
import { RedisLeaseStore, type RedisLeaseStoreOptions } from 'nestjs-bulkhead/redis';
import { onTestFinished, vi } from 'vitest';

export const eventually = <T>(check: () => T | Promise<T>) =>
  vi.waitFor(check, { timeout: 15_000, interval: 10 });

export function connect(port: number, options: RedisOptions = {}) {
  const client = new Redis({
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

/** The slots that Redis counts. */
export const used = async (client: Redis | Cluster) => Number(await client.hget('bulkhead:v1:{c}', 'used'));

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
