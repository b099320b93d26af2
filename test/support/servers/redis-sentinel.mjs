import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { freePort } from '../ports.mjs';
import { program } from './programs.mjs';
import { startRedis } from './redis.mjs';
import { inSandbox } from './sandbox.mjs';

const NAME = 'main';
const QUICK_SYNC = ['--repl-diskless-sync-delay', '0'];

/**
 * Starts a primary, a replica and one Sentinel that is ready to fail over. `options` go to ioredis.
 * `failOver()` asks for a planned failover, and resolves once Sentinel names the replica as the primary.
 */
export async function startRedisSentinel({ downAfterMs = 1500 } = {}) {
  const primary = await startRedis({ args: QUICK_SYNC });
  const replica = await startRedis({ args: ['--replicaof', '127.0.0.1', primary.port] });
  const port = await freePort();
  await ask(replica.port, (client) => until(async () => /master_link_status:up/.test(await client.info())));
  const sentinel = await inSandbox('sentinel', async (sandbox) => {
    const settings = [
      'bind 127.0.0.1',
      `port ${port}`,
      `sentinel monitor ${NAME} 127.0.0.1 ${primary.port} 1`,
      `sentinel down-after-milliseconds ${NAME} ${downAfterMs}`,
      `sentinel failover-timeout ${NAME} 5000`,
    ];
    const file = sandbox.write('sentinel.conf', settings.join('\n'));
    await sandbox.spawn(program('redis'), [file, '--sentinel']).untilPrinted(/\+slave/);
    return {};
  });
  const untilSentinelSays = (question, pattern) =>
    ask(port, (client) => until(async () => pattern.test(await client.call('SENTINEL', question, NAME))));
  await untilSentinelSays('REPLICAS', /master-link-status,ok/);

  return {
    primary,
    replica,
    options: { name: NAME, sentinels: [{ host: '127.0.0.1', port }] },
    async failOver() {
      await ask(port, (client) => client.call('SENTINEL', 'FAILOVER', NAME));
      await untilSentinelSays('GET-MASTER-ADDR-BY-NAME', new RegExp(`,${replica.port}$`));
    },
    stop: () => Promise.all([sentinel, primary, replica].map((server) => server.stop())),
  };
}

async function ask(port, use) {
  const client = new Redis({ host: '127.0.0.1', port, protocol: 2 });
  try {
    return await use(client);
  } finally {
    client.disconnect();
  }
}

async function until(isDone) {
  const deadline = performance.now() + 60_000;
  while (!(await isDone())) {
    if (performance.now() > deadline) throw new Error('Redis Sentinel was not ready in 60 s.');
    await sleep(20);
  }
}
