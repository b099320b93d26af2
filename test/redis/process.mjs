// One application process, which a test drives through its IPC channel.
import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { Cluster, Redis } from 'ioredis';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import { RedisLeaseStore } from 'nestjs-bulkhead/redis';

const { port, nodes, leaseDuration, options, clockOffsetMs } = JSON.parse(process.argv[2]);

if (clockOffsetMs !== undefined) {
  const RealDate = Date;
  globalThis.Date = class extends RealDate {
    static now = () => RealDate.now() + clockOffsetMs;
    constructor(...args) {
      super(...(args.length > 0 ? args : [Date.now()]));
    }
  };
}

const client = nodes
  ? new Cluster(nodes)
  : new Redis({ host: '127.0.0.1', port, retryStrategy: () => 20, disconnectTimeout: 0 });
client.on('error', () => {});
const registry = new BulkheadRegistry({ leaseStore: new RedisLeaseStore(client, { leaseDuration }) });
const compartment = registry.create('c', options);
const permits = [];

const commands = {
  acquire: (call) =>
    compartment.acquire(call).then(
      (permit) => (permits.push(permit), 'admitted'),
      (error) => error.reason,
    ),
  release: () => permits.splice(0).forEach((permit) => permit.release()),
  lost: () => permits.map(({ signal }) => signal.aborted),
  store: () => compartment.status().cluster.store,

  /** The witness hears of a call's start after the permit is taken, and confirms its end before it is given back. */
  async hammer({ witnessPort, name, callers }) {
    let stopping = false;
    const caller = async () => {
      const witness = connect({ host: '127.0.0.1', port: witnessPort, noDelay: true });
      const tell = (line) => (witness.write(line), once(witness, 'data'));
      while (!stopping) {
        await compartment.execute(async () => {
          await tell(`start ${name}`);
          await sleep(10 + Math.random() * 20);
          await tell(`end ${name}`);
        });
      }
    };
    const running = Promise.all(Array.from({ length: callers }, caller));
    commands.stop = async () => {
      stopping = true;
      await running;
    };
  },

  /** Offers calls at a steady rate between two times. Gives when their work started, and its own longest pause. */
  async offer({ perSecond, from, until }) {
    const starts = [];
    const calls = [];
    const reasons = new Set();
    let longestPauseMs = 0;
    await sleep(from - Date.now());
    for (let last = from; last < until; await sleep(10)) {
      const time = Date.now();
      longestPauseMs = Math.max(longestPauseMs, time - last);
      last = time;
      while (calls.length < ((Math.min(time, until) - from) * perSecond) / 1000)
        calls.push(
          compartment.execute(() => starts.push(Date.now())).catch(({ reason }) => reasons.add(reason)),
        );
    }
    await Promise.all(calls);
    return { starts, reasons: [...reasons], longestPauseMs };
  },

  /** Leaves the process with nothing to do, so that it ends unless the library holds it. */
  leave() {
    client.stream.unref();
    process.channel.unref();
  },
};

process.on('message', async ({ command, argument }) =>
  process.send((await commands[command](argument)) ?? null),
);
process.on('disconnect', () => process.exit(1));
await once(client, 'ready');
process.send('ready');
