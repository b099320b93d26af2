// One replica of an application, which a test or a benchmark drives through its IPC channel.
import { Logger } from '@nestjs/common';
import { Cluster, Redis } from 'ioredis';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import { RedisFleetStore } from 'nestjs-bulkhead/redis';

Logger.overrideLogger(false);
const realNow = Date.now;
let client;
let registry;

const commands = {
  /** Starts afresh, and gives what the first request would find. */
  async start({ redis, nodes, prefix, clockOffsetMs = 0, reconnectMs }) {
    await commands.stop();
    Date.now = () => realNow() + clockOffsetMs;
    client = nodes
      ? new Cluster(nodes)
      : new Redis({
          ...(reconnectMs && { retryStrategy: () => reconnectMs }),
          disconnectTimeout: 0,
          ...redis,
        });
    client.on('error', () => {});
    const fleetStore = new RedisFleetStore(client, { prefix });
    registry = new BulkheadRegistry({ fleetStore, compartments: { api: { maxConcurrentCalls: 10 } } });
    await registry.fleet.ready();
    return commands.capacity();
  },
  async stop() {
    await registry?.close();
    client?.disconnect();
  },

  /** How many of twenty calls are inside their work at once. */
  async capacity(partition) {
    let running = 0;
    const work = () => (running++, Promise.resolve());
    await Promise.allSettled(
      Array.from({ length: 20 }, () => registry.get('api').execute(work, { partition })),
    );
    return running;
  },
  fleet: (method, ...args) => registry.fleet[method](...args),
  api: (method, ...args) => registry.get('api')[method](...args),
  id: () => registry.fleet.processId,

  /** Resolves to the machine's time at the next event of this type. */
  next: (type) =>
    new Promise((resolve) => {
      const subscription = registry.events.subscribe((event) => {
        if (event.type !== type) return;
        subscription.unsubscribe();
        resolve(Number(process.hrtime.bigint()) / 1e6);
      });
    }),

  /** Leaves the process with nothing to do, so that it ends unless the library holds it. */
  async leave() {
    const alone = new BulkheadRegistry({ compartments: { api: {} } });
    for (const { fleet } of [alone, registry]) {
      await fleet.override('api', { maxConcurrentCalls: 1 }, { ttl: '1h' });
      await fleet.status();
    }
    client.stream.unref();
    process.channel.unref();
  },
};

process.on('message', async ({ id, command, args }) => {
  try {
    process.send({ id, value: await commands[command](...args) });
  } catch ({ message, code }) {
    process.send({ id, error: { message, code } });
  }
});
process.on('disconnect', () => process.exit(1));
process.send({});
