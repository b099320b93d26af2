import { Cluster, Redis } from 'ioredis';
import { CellRouter, RedisCellStore } from 'nestjs-bulkhead/routing';
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { available, startRedis } from '../../support/servers/index.mjs';
import { behavesAsCellStore } from './store-behaviour.js';

const cells = ['a', 'b'].map((id) => ({ id, capacity: 10 }));

async function becomeCluster(url: string) {
  const admin = new Redis(url);
  await admin.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16383);
  await vi.waitUntil(async () => (await admin.cluster('INFO')).includes('cluster_state:ok'), 20_000);
  admin.disconnect();
}

describe.runIf(available('redis'))('RedisCellStore', () => {
  describe.each([false, true])('as a cell store, with cluster mode %s', (cluster) => {
    let server: Awaited<ReturnType<typeof startRedis>>;
    let client: Redis | Cluster;
    let prefixes = 0;

    beforeAll(async () => {
      const args = cluster ? ['--cluster-enabled', 'yes', '--cluster-announce-ip', '127.0.0.1'] : [];
      server = await startRedis({ args });
      if (cluster) await becomeCluster(server.url);
      client = cluster ? new Cluster([server.url]) : new Redis(server.url);
    });
    afterAll(async () => {
      client.disconnect();
      await server.stop();
    });

    behavesAsCellStore(() => {
      const prefix = `test:${prefixes++}`;
      return {
        where: { url: server.url, cluster, prefix },
        open: () => new RedisCellStore(client, { prefix }),
      };
    });
  });

  async function connect() {
    const server = await startRedis();
    const client = new Redis(server.url).on('error', () => {});
    onTestFinished(async () => {
      client.disconnect();
      await server.stop();
    });
    return { server, client, store: new RedisCellStore(client) };
  }

  // Users have these keys. Every later release must read them.
  it('keeps format version 1', async () => {
    const { client, store } = await connect();
    const moving = { cell: 'a', move: { to: 'b', id: 'm1' } };
    await store.replace({ tenant: 'globex', to: { cell: 'a' }, capacity: 2 });
    await store.replace({ tenant: 'acme', to: { cell: 'a' }, capacity: 2 });
    await store.replace({ tenant: 'acme', from: { cell: 'a' }, to: moving, capacity: 2 });
    await store.setDraining('a', true);
    expect(await client.dbsize()).toBe(3);
    expect(await client.hgetall('{bulkhead:cells}:v1:assignments')).toEqual({
      acme: '["a","b","m1"]',
      globex: '["a"]',
    });
    expect(await client.hgetall('{bulkhead:cells}:v1:counts')).toEqual({ a: '2', b: '1' });
    expect(await client.smembers('{bulkhead:cells}:v1:draining')).toEqual(['a']);
    expect(await store.get('acme')).toEqual(moving);
  });

  it("lists a cell's tenants over many pages", async () => {
    const { store } = await connect();
    const tenants = Array.from({ length: 2500 }, (_, index) => `t${index}`);
    await Promise.all(tenants.map((tenant) => store.replace({ tenant, to: { cell: 'a' }, capacity: 2500 })));
    const listed = new Set<string>();
    for await (const tenant of store.tenantsIn('a')) listed.add(tenant);
    expect(listed.size).toBe(2500);
  });

  it.each(['SIGKILL', 'SIGSTOP'])('routes known tenants after Redis gets %s', async (signal) => {
    const { server, store } = await connect();
    const router = new CellRouter({ cells, store, cacheDuration: 0, storeTimeout: '1500ms' });
    await router.move('acme', 'b');
    process.kill(server.pid, signal);
    expect(await router.cellFor('acme')).toBe('b');
    await expect(router.cellFor('globex')).rejects.toMatchObject({ reason: 'store-unavailable' });
    expect(await router.cellFor('acme')).toBe('b');
  });
});

it('refuses a wrong client or prefix', () => {
  expect(() => new RedisCellStore({} as any)).toThrow('must be an ioredis Redis or Cluster');
  expect(() => new RedisCellStore({ hscan() {} } as any, { prefix: '{}' })).toThrow(
    'must not contain braces',
  );
});
