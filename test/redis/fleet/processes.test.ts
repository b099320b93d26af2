import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { available, startRedis } from '../../support/servers/index.mjs';
import { startRedisCluster } from '../../support/servers/redis-cluster.mjs';
import { startRedisSentinel } from '../../support/servers/redis-sentinel.mjs';
import { connect, eventually } from '../support.js';
import { forkReplica, startLink } from './support.mjs';

type Replica = Awaited<ReturnType<typeof forkReplica>>;
const HOUR = 3_600_000;

describe.skipIf(!available('redis'))('a fleet of real processes', { timeout: 90_000 }, () => {
  let redis: Awaited<ReturnType<typeof startRedis>>;
  let a: Replica, b: Replica, c: Replica;
  let fleets = 0;
  beforeAll(async () => {
    [redis, a, b, c] = await Promise.all([startRedis(), forkReplica(), forkReplica(), forkReplica()]);
  });
  afterAll(async () => {
    for (const replica of [a, b, c]) replica.signal('SIGKILL');
    await redis.stop();
  });

  /** Gives the function that starts a replica in a new fleet. */
  function newFleet(where: object = { redis: { port: redis.port } }) {
    const prefix = `fleet${++fleets}`;
    return (replica: Replica, own: object = {}) =>
      replica.send('start', { ...where, prefix, reconnectMs: 20, ...own });
  }
  const limit = (replica: Replica, maxConcurrentCalls: number, details = {}) =>
    replica.send('fleet', 'override', 'api', { maxConcurrentCalls }, details);
  const allHave = (replicas: Replica[], capacity: number, partition = 'other') =>
    eventually(async () => {
      for (const replica of replicas) expect(await replica.send('capacity', partition)).toBe(capacity);
    });
  const hasProcesses = (replica: Replica, count: number) =>
    eventually(async () => expect((await replica.send('fleet', 'status')).processes).toHaveLength(count));

  it.for(['Redis', 'Valkey', 'Redis Cluster'])(
    'shares overrides, pauses and status on %s',
    async (kind, { skip }) => {
      skip(kind === 'Valkey' && !available('valkey'));
      const server: any = await (kind === 'Redis Cluster'
        ? startRedisCluster()
        : startRedis({ flavor: kind.toLowerCase() }));
      onTestFinished(() => server.stop());
      const start = newFleet({ nodes: server.nodes, redis: { port: server.port } });
      await Promise.all([start(a), start(b)]);
      await limit(a, 4);
      await limit(b, 1, { partition: 'acme' });
      await allHave([a, b], 4);
      await allHave([a, b], 1, 'acme');
      expect(await start(c)).toBe(4);
      await hasProcesses(a, 3);
      await c.send('fleet', 'clear', 'api');
      await allHave([a, b, c], 10);
      await a.send('api', 'pause', '1h');
      await allHave([a, b, c], 0);
      await b.send('api', 'resume');
      await allHave([a, b, c], 10);
    },
  );

  it("ends an override by Redis's clock, also in a replica that is cut off", async () => {
    const [start, link] = [newFleet(), await startLink(redis.port)];
    await Promise.all([
      start(a, { clockOffsetMs: HOUR }),
      start(b, { clockOffsetMs: -HOUR, redis: { port: link.port } }),
    ]);
    await limit(b, 2, { ttl: '10m', partition: 'acme' });
    await limit(b, 4, { ttl: '500ms' });
    link.cut();
    await allHave([a, b], 10);
    await allHave([a, b], 2, 'acme');
    const [{ expiresAt }] = await a.send('fleet', 'overrides');
    expect(Math.abs(expiresAt - Date.now() - 600_000)).toBeLessThan(100_000);
  });

  it('leaves all with the same of several that are written at once, and loses no other', async () => {
    const replicas = [a, b, c];
    const start = newFleet();
    await Promise.all(replicas.map((replica) => start(replica)));
    await Promise.all(
      replicas.flatMap((replica, i) => [
        limit(replica, 2 + i),
        ...[1, 2, 3, 4].map((n) => limit(replica, 1, { partition: `${i}.${n}` })),
      ]),
    );
    const overrides = await a.send('fleet', 'overrides');
    expect(overrides).toHaveLength(13);
    await allHave(replicas, overrides.find(({ partition }) => !partition).options.maxConcurrentCalls);
  });

  it('catches up after being cut off, and passes on its own pause', async () => {
    const [start, link] = [newFleet(), await startLink(redis.port)];
    await Promise.all([start(a), start(b, { redis: { port: link.port } })]);
    link.cut();
    await limit(a, 4);
    expect(await b.send('capacity')).toBe(10);
    await b.send('api', 'pause', '1h');
    expect([await a.send('capacity'), await b.send('capacity')]).toEqual([4, 0]);
    link.mend();
    await allHave([a, b], 0);
    await a.send('api', 'resume');
    await allHave([a, b], 4);
  });

  it('keeps overrides while Redis is down, and writes back all but the cleared ones', async () => {
    const [start, link] = [newFleet(), await startLink(redis.port)];
    const linkOfA = await startLink(redis.port);
    await Promise.all([
      start(a, { redis: { port: linkOfA.port } }),
      start(b, { redis: { port: link.port } }),
    ]);
    await limit(b, 4);
    await limit(b, 1, { partition: 'acme' });
    link.cut();
    await a.send('fleet', 'clear', 'api', { partition: 'acme' });
    await redis.kill();

    await expect(limit(a, 9)).rejects.toMatchObject({ code: 'FLEET_STORE_UNAVAILABLE' });
    await expect(a.send('fleet', 'ready')).rejects.toThrow(/fleet store is unavailable/);
    expect(await a.send('fleet', 'status')).toMatchObject({ store: 'down', processes: [{}] });
    expect(await a.send('fleet', 'overrides')).toHaveLength(1);
    expect(await a.send('capacity')).toBe(4);

    // The replica that missed the clear is the first to come back.
    linkOfA.cut();
    await redis.restart();
    link.mend();
    await eventually(() => b.send('fleet', 'ready'));
    linkOfA.mend();
    await allHave([a, b], 4, 'acme');
    expect(await start(c)).toBe(4);
    expect(await c.send('fleet', 'overrides')).toHaveLength(1);
  });

  it('follows Sentinel from a frozen primary, and restores what the replica lacked', async () => {
    const sentinel = await startRedisSentinel({ downAfterMs: 500 });
    onTestFinished(async () => {
      await sentinel.stop();
    });
    const start = newFleet({ redis: sentinel.options });
    await Promise.all([start(a), start(b)]);
    await limit(a, 4);
    const promoted = connect(sentinel.replica.port);
    await eventually(async () => expect(await promoted.keys('*:state')).toHaveLength(1));
    process.kill(sentinel.primary.pid, 'SIGSTOP');
    await promoted.config('SET', 'replica-read-only', 'no');
    await promoted.flushall();
    await eventually(() => limit(b, 1, { partition: 'acme' }));
    await sentinel.primary.kill();
    await allHave([a, b], 1, 'acme');
    await hasProcesses(a, 2);
    expect(await start(c)).toBe(4);
  });

  it('answers without a replica that hangs or was killed, and lets an idle one exit', async () => {
    const start = newFleet();
    await Promise.all([a, b, c].map((replica) => start(replica)));
    await limit(c, 4);
    const ids = [await b.send('id'), await c.send('id')].sort((x, y) => (x < y ? -1 : 1));
    b.signal('SIGSTOP');
    c.signal('SIGKILL');
    await c.exited;
    const { processes, unanswered } = await a.send('fleet', 'status');
    expect(processes).toHaveLength(1);
    expect(unanswered.sort()).toEqual(ids);
    await allHave([a], 4);
    await a.send('leave');
    expect(await a.exited).toEqual([0, null]);
  });
});
