import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { startRedis } from './redis.mjs';

const SLOTS = 16_384;

/**
 * Starts a Redis Cluster of three primaries. `nodes` go to ioredis's `Cluster`.
 * `addReplica(server)` gives one of the `servers` a replica, and resolves to it once it can take over.
 */
export async function startRedisCluster({ nodeTimeoutMs = 15_000 } = {}) {
  const args = ['--cluster-enabled', 'yes', '--cluster-node-timeout', nodeTimeoutMs];
  const clients = new Map();
  const call = (server, ...command) => clients.get(server).call(...command);

  async function join() {
    const server = await startRedis({ args: [...args, '--repl-diskless-sync-delay', 0] });
    const [, busPort] = await connect(server).config('GET', 'cluster-port');
    for (const other of clients.keys())
      if (other !== server) await call(other, 'CLUSTER', 'MEET', '127.0.0.1', server.port, busPort);
    return server;
  }

  function connect(server) {
    const client = new Redis({ host: '127.0.0.1', port: server.port, protocol: 2, disconnectTimeout: 0 });
    clients.set(server, client);
    return client.on('error', () => {});
  }

  async function until(server, command, text) {
    const deadline = performance.now() + 60_000;
    while (!(await call(server, ...command)).includes(text)) {
      if (performance.now() > deadline) throw new Error(`Redis Cluster did not say ${text} in 60 s.`);
      await sleep(20);
    }
  }

  const servers = [await join(), await join(), await join()];
  const share = Math.ceil(SLOTS / servers.length);
  for (const [i, server] of servers.entries())
    await call(server, 'CLUSTER', 'ADDSLOTSRANGE', i * share, Math.min(SLOTS, (i + 1) * share) - 1);
  for (const server of servers) await until(server, ['CLUSTER', 'INFO'], 'cluster_state:ok');

  return {
    servers,
    nodes: servers.map(({ port }) => ({ host: '127.0.0.1', port })),
    async addReplica(primary) {
      const [replica, id] = [await join(), await call(primary, 'CLUSTER', 'MYID')];
      await until(replica, ['CLUSTER', 'NODES'], id);
      await call(replica, 'CLUSTER', 'REPLICATE', id);
      await until(replica, ['INFO'], 'master_link_status:up');
      for (const server of servers) await until(server, ['CLUSTER', 'NODES'], `slave ${id}`);
      return replica;
    },
    async stop() {
      for (const client of clients.values()) client.disconnect();
      await Promise.all([...clients.keys()].map((server) => server.stop()));
    },
  };
}
