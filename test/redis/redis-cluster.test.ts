import type { Cluster, ClusterOptions } from 'ioredis';
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { attempt } from '../core/support.js';
import { available } from '../support/servers/index.mjs';
import { startRedisCluster } from '../support/servers/redis-cluster.mjs';
import {
  ask,
  connect,
  eventually,
  instance,
  IOREDIS_VERSIONS,
  isWokenByRelease,
  limitOf,
  startReplicas,
  storeOn,
  used,
} from './support.js';

type Servers = Awaited<ReturnType<typeof startRedisCluster>>;

function connectTo({ nodes }: Servers, Client: typeof Cluster, options: ClusterOptions = {}) {
  const client = new Client(nodes, options).on('error', () => {});
  onTestFinished(() => client.disconnect());
  return client;
}

const requests = ['a', 'b', 'c', '}', '{}', '{a}:b'].map((compartment) => ({
  compartment,
  limit: 5,
  partition: '{b}:x',
  partitionLimit: 1,
}));

describe.skipIf(!available('redis'))('on Redis Cluster', () => {
  let cluster: Servers;
  beforeAll(async () => void (cluster = await startRedisCluster()));
  afterAll(() => cluster.stop());

  describe.each(IOREDIS_VERSIONS)('with ioredis $version', ({ Cluster, version }) => {
    it('limits, wakes and renews compartments and tenants on every node', async () => {
      const nodes = cluster.servers.map(({ port }) => connect(port));
      const options = { keyPrefix: 'app:', lazyConnect: true, enableOfflineQueue: false };
      const client = connectTo(cluster, Cluster, options);
      for (const request of requests) expect(await isWokenByRelease(client, request)).toBe(true);

      const store = storeOn(client, { leaseDuration: 1500 });
      const leases = await Promise.all(requests.map((request) => ask(store, request)));
      const sizes = () => Promise.all(nodes.map((node) => node.dbsize()));
      const spread = await sizes();
      expect(Math.min(...spread)).toBeGreaterThan(0);
      await Promise.all(nodes.map((node) => node.flushall()));
      await eventually(async () => expect(await sizes()).toEqual(spread));
      await Promise.all(leases.map((lease) => lease.release()));
    });

    it('keeps the quotas of compartments and tenants on every node', async () => {
      const store = storeOn(connectTo(cluster, Cluster), { prefix: `quota${version}` });
      const quota = { tokens: 3, per: 60_000 };
      const tokens = { cost: 2, quota, quotaPerPartition: quota };
      const askAll = () =>
        Promise.all(
          requests.map(({ compartment, partition }) =>
            ask(store, { compartment, partition, limit: Infinity, tokens }),
          ),
        );
      const leases = await askAll();
      for (const answer of await askAll()) expect(answer.reason).toBe('partition-quota-exhausted');
      await Promise.all(leases.map((lease) => lease.addCost(-1)));
      for (const answer of await askAll()) expect(answer.granted).toBe(true);
      await Promise.all(cluster.servers.map(({ port }) => connect(port).flushall()));
    });

    it('serves compartments of different nodes in one tick, with auto-pipelining', async () => {
      const store = storeOn(connectTo(cluster, Cluster, { enableAutoPipelining: true }));
      await Promise.all(requests.map(({ compartment }) => store.ping(compartment)));
      const leases = await Promise.all(requests.map((request) => ask(store, request)));
      expect(leases.map(({ granted }) => granted)).not.toContain(false);
      await Promise.all(leases.map((lease) => lease.release()));
    });
  });

  it('shares a quota between three replicas', { timeout: 180_000 }, async () => {
    const { flood } = await startReplicas({ nodes: cluster.nodes });
    expect(await flood()).toBeGreaterThan(0.75);
  });

  it(
    'follows a replica that replaces a frozen node, with the leases that it holds',
    { timeout: 120_000 },
    async () => {
      const own = await startRedisCluster({ nodeTimeoutMs: 2000 });
      onTestFinished(() => own.stop());
      // The key of the compartment `c` is in slot 7365.
      const primary = own.servers[1]!;
      const replica = connect((await own.addReplica(primary)).port);
      await replica.readonly();
      const compartments = IOREDIS_VERSIONS.map(({ Cluster }) =>
        instance(connectTo(own, Cluster), limitOf(9), { leaseDuration: '10m' }),
      );
      const ended = await Promise.all(compartments.map((compartment) => compartment.acquire({ weight: 3 })));
      await Promise.all(compartments.map((compartment) => compartment.acquire()));
      await eventually(async () => expect(await used(replica)).toBe(8));

      process.kill(primary.pid, 'SIGSTOP');
      for (const permit of ended) permit.release();
      const attempts = () => Promise.all(compartments.map((compartment) => attempt(compartment)));
      await vi.waitFor(async () => expect(await attempts()).toEqual(['admitted', 'admitted']), {
        timeout: 60_000,
      });
      await eventually(async () => expect(await used(replica)).toBe(2));
    },
  );
});
