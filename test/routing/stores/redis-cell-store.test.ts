import { Logger } from '@nestjs/common';
import { Cluster, Redis } from 'ioredis';
import { Cluster as Cluster5 } from 'ioredis5';
import { CellRouter, RedisCellStore } from 'nestjs-bulkhead/routing';
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { available, startRedis } from '../../support/servers/index.mjs';
import { behavesAsCellStore } from './store-behaviour.js';

Logger.overrideLogger(false);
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

  async function connect(args: string[] = []) {
    const server = await startRedis({ args: ['--repl-diskless-sync-delay', '0', ...args] });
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
    expect(await client.dbsize()).toBe(4);
    expect(await client.get('{bulkhead:cells}:v1:history')).toHaveLength(4 * 8);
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

  const newRouter = (client: Redis | Cluster, prefix?: string) =>
    new CellRouter({ cells, store: new RedisCellStore(client, prefix ? { prefix } : {}), cacheDuration: 0 });
  const tenants = Array.from({ length: 10 }, (_, index) => `t${index}`);

  async function expectLossNoticed(router: CellRouter, client: Redis) {
    const before = await client.hgetall('{bulkhead:cells}:v1:assignments');
    for (const tenant of tenants) expect(await router.cellFor(tenant)).toBe('b');
    await expect(router.cellFor('globex')).rejects.toThrow('Redis has lost cell assignments');
    await expect(router.move('globex', 'a')).rejects.toMatchObject({ reason: 'store-unavailable' });
    expect(await client.hgetall('{bulkhead:cells}:v1:assignments')).toEqual(before);
  }

  it('keeps its answers and assigns nobody after Redis restarts empty, and can be recovered', async () => {
    const { server, client } = await connect();
    const router = newRouter(client);
    for (const tenant of tenants) await router.move(tenant, 'b');
    await server.restart();
    await client.ping();
    await expectLossNoticed(router, client);

    const repair = newRouter(client);
    for (const tenant of [...tenants, 'more']) await repair.cellFor(tenant);
    await expectLossNoticed(router, client);
    await repair.remove('more');
    for (const tenant of tenants) await repair.move(tenant, 'b', { copy() {}, waitBeforeCopy: 0 });
    expect(await newRouter(client).status()).toMatchObject([{ tenants: 0 }, { tenants: 10 }]);
  });

  it('reads keys that have no history, also while others write so, and notices their loss', async () => {
    const { client } = await connect();
    const router = newRouter(client);
    for (const tenant of tenants) {
      await client.hset('{bulkhead:cells}:v1:assignments', tenant, '["b"]');
      await client.hincrby('{bulkhead:cells}:v1:counts', 'b', 1);
      expect(await router.find(tenant)).toBe('b');
    }
    expect(await router.status()).toMatchObject([{ tenants: 0 }, { tenants: 10 }]);
    await client.flushall();
    await expectLossNoticed(router, client);
  });

  it('is noticed when only the assignments are gone, as after an eviction', async () => {
    const { client } = await connect();
    const router = newRouter(client);
    for (const tenant of tenants) await router.move(tenant, 'b');
    await client.del('{bulkhead:cells}:v1:assignments');
    await expect(newRouter(client).cellFor('new')).rejects.toMatchObject({ reason: 'store-unavailable' });
    for (const tenant of tenants) expect(await router.cellFor(tenant)).toBe('b');
  });

  async function failOver(kept: 'all' | 'some') {
    const [primary, replica] = await Promise.all([connect(), connect()]);
    await replica.client.replicaof('127.0.0.1', primary.server.port);
    const client = new Redis(primary.server.url);
    onTestFinished(() => client.disconnect());
    const router = newRouter(client);
    const promote = async () => {
      const written = await primary.client.get('{bulkhead:cells}:v1:history');
      await vi.waitUntil(
        async () =>
          (await replica.client.get('{bulkhead:cells}:v1:history')) === written &&
          (await replica.client.dbsize()) > 0,
        20_000,
      );
      await replica.client.replicaof('NO', 'ONE');
    };
    for (const tenant of tenants.slice(0, 5)) await router.move(tenant, 'b');
    if (kept === 'some') await promote();
    for (const tenant of tenants.slice(5)) await router.move(tenant, 'b');
    if (kept === 'all') await promote();

    // As when a name is pointed at the new primary: only a new connection goes there.
    client.options.port = replica.server.port;
    await primary.client.replicaof('127.0.0.1', replica.server.port);
    await expect(router.cellFor('globex')).rejects.toMatchObject({ reason: 'store-unavailable' });
    if (kept === 'some') client.disconnect(true);
    await vi.waitUntil(
      () => client.status === 'ready' && client.stream.remotePort === replica.server.port,
      5000,
    );
    return { router, primary: replica.client };
  }

  it('reconnects when its primary is demoted', async () => {
    const { router } = await failOver('all');
    expect(await router.cellFor('globex')).toBe('a');
  });

  it('notices a failover to a replica that lacks the latest changes', async () => {
    const { router, primary } = await failOver('some');
    expect(await primary.hlen('{bulkhead:cells}:v1:assignments')).toBe(5);
    await expectLossNoticed(router, primary);
  });

  it.each([
    [5, Cluster5 as unknown as typeof Cluster],
    [6, Cluster],
  ])('works on a cluster of several nodes with the auto-pipelining of ioredis %i', async (_major, Client) => {
    const args = ['--cluster-enabled', 'yes', '--cluster-announce-ip', '127.0.0.1'];
    const [first, second] = await Promise.all([connect(args), connect(args)]);
    await first.client.call('CLUSTER', 'ADDSLOTSRANGE', 0, 8191);
    await second.client.call('CLUSTER', 'ADDSLOTSRANGE', 8192, 16383);
    const [, busPort] = (await second.client.config('GET', 'cluster-port')) as string[];
    await first.client.call('CLUSTER', 'MEET', '127.0.0.1', second.server.port, busPort!);
    for (const { client } of [first, second])
      await vi.waitUntil(async () => (await client.cluster('INFO')).includes('cluster_state:ok'), 20_000);
    const cluster = new Client([first.server.url], { enableAutoPipelining: true });
    onTestFinished(() => cluster.disconnect());

    const routers = ['a', 'b', 'c', 'd'].map((prefix) => newRouter(cluster, prefix));
    await Promise.all(routers.flatMap((router) => tenants.map((tenant) => router.cellFor(tenant))));
    for (const router of routers)
      expect(await router.status()).toMatchObject([{ tenants: 5 }, { tenants: 5 }]);
    expect([await first.client.dbsize(), await second.client.dbsize()]).not.toContain(0);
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
  expect(() => new RedisCellStore({ defineCommand() {} } as any, { prefix: '{}' })).toThrow(
    'must not contain braces',
  );
});
