import { inspect } from 'node:util';
import { Logger } from '@nestjs/common';
import type { Redis } from 'ioredis';
import { BulkheadRegistry, type BulkheadRegistryOptions } from 'nestjs-bulkhead';
import { RedisFleetStore } from 'nestjs-bulkhead/redis';
import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { eventsOf } from '../../core/support.js';
import { available, startRedis } from '../../support/servers/index.mjs';
import { connect, eventually, IOREDIS_VERSIONS } from '../support.js';
import { startLink } from './support.mjs';

const STATE = 'bulkhead:fleet:v1:{all}:state';

describe.skipIf(!available('redis'))('RedisFleetStore', () => {
  let redis: Awaited<ReturnType<typeof startRedis>>;
  let admin: Redis;
  let lines: string[];
  beforeAll(async () => void (redis = await startRedis()));
  afterAll(() => redis.stop());
  beforeEach(async () => {
    lines = [];
    for (const level of ['log', 'warn'] as const)
      vi.spyOn(Logger.prototype, level).mockImplementation((line) => void lines.push(line));
    await (admin = connect(redis.port)).flushall();
  });

  async function member(
    compartments: BulkheadRegistryOptions['compartments'] = { api: {} },
    client = connect(redis.port),
  ) {
    const registry = new BulkheadRegistry({ fleetStore: new RedisFleetStore(client), compartments });
    onTestFinished(() => registry.close());
    await registry.fleet.ready();
    return registry;
  }

  it('opens format 1, and keeps what a later release has added', async () => {
    const entries = [
      {
        kind: 'override',
        compartment: 'api',
        version: 1,
        createdAt: 1,
        options: { maxConcurrentCalls: 3 },
        by: 'x',
      },
      {
        kind: 'override',
        compartment: 'api',
        partition: 'acme',
        version: 2,
        createdAt: 2,
        options: { speed: 1 },
      },
      { kind: 'override', compartment: 'api', partition: 'old', version: 3, createdAt: 3, ended: true },
      { kind: 'pause', compartment: 'api', version: 4, createdAt: 4, expiresAt: 9e12 },
      { kind: 'drain', compartment: 'api', version: 5, createdAt: 5 },
    ];
    await admin.hset(STATE, {
      revision: 'r',
      text: JSON.stringify({ format: 1, forgottenUpTo: 0, entries }),
    });
    const registry = await member();
    expect(registry.get('api').status()).toMatchObject({ limit: 3, pausedForMs: expect.any(Number) });
    expect((await registry.fleet.status()).processes[0].skipped).toEqual([
      { compartment: 'api', partition: 'acme', reason: expect.stringContaining('speed is not an option') },
    ]);
    await registry.fleet.override('api', {}, { partition: 'new' });
    expect(JSON.parse((await admin.hget(STATE, 'text'))!).entries.slice(0, -1)).toEqual(entries);
  });

  it('follows a block that was written back at once, in a process that started after the loss', async () => {
    // No timer makes a process read.
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
    onTestFinished(() => void vi.useRealTimers());
    const early = await member();
    await early.fleet.override('api', { maxConcurrentCalls: 0 }, { partition: 'acme' });
    await early.fleet.ready();
    await admin.flushall();
    const late = await member();
    await early.fleet.ready();
    await late.fleet.overrides();
    expect(late.get('api').tryAcquire({ partition: 'acme' })).toBeUndefined();
  });

  it('never overwrites a text that it cannot read', async () => {
    const { fleet } = await member();
    await admin.hset(STATE, { revision: 'r', text: '{"format":2}' });
    await expect(fleet.override('api', {})).rejects.toThrow(/not in format 1/);
    expect(await admin.hget(STATE, 'text')).toBe('{"format":2}');
  });

  it('skips an unknown compartment once, and catches up when it is created', async () => {
    const newer = await member({ extra: {} });
    await newer.fleet.override('extra', { maxConcurrentCalls: 3 });
    newer.get('extra').pause('1h');
    await newer.close();
    lines = [];
    const older = await member();
    await older.fleet.override('api', {});
    expect(lines.filter((line) => line.includes('extra'))).toEqual([
      "Compartment 'extra' has an override that this process skips. It has no such compartment.",
    ]);
    expect(older.create('extra').status()).toMatchObject({ limit: 3, pausedForMs: expect.any(Number) });
  });

  it.each(IOREDIS_VERSIONS)(
    'sums the processes, with ioredis $version and a key prefix',
    async ({ Redis }) => {
      const client = () => connect(redis.port, { keyPrefix: 'app:', enableOfflineQueue: false }, Redis);
      const [a, b] = [await member(undefined, client()), await member(undefined, client())];
      for (const [registry, partition] of [
        [a, 'x'],
        [a, 'acme'],
        [b, 'acme'],
      ] as const)
        await registry.get('api').execute(() => {}, { partition });
      const permit = await b.get('api').acquire();
      await eventually(async () =>
        expect((await a.fleet.status()).compartments.api).toMatchObject({
          processes: 2,
          active: 1,
          totals: { admitted: 4 },
          topPartitions: [
            { partition: 'acme', calls: 2 },
            { partition: 'x', calls: 1 },
          ],
        }),
      );
      permit.release();
      await b.close();
      await eventually(async () =>
        expect(await admin.zcard('app:bulkhead:fleet:v1:{all}:processes')).toBe(1),
      );
    },
  );

  it('gives each process the same report of another as that one has of itself', async () => {
    const compartments = { all: {}, api: { parent: 'all', maxConcurrentCalls: 2 }, idle: {} };
    const [a, b] = [await member(compartments), await member(compartments)];
    const clock = vi.spyOn(performance, 'now').mockReturnValue(performance.now());
    onTestFinished(() => clock.mockRestore());
    for (let tenant = 0; tenant < 12; tenant++) {
      for (let call = 0; call <= tenant; call++) {
        const permit = await b.get('api').acquire({ partition: `t${tenant}` });
        if (call === 0) clock.mockReturnValue(performance.now() + 20 - tenant);
        permit.release();
      }
    }
    const reportOfB = async ({ fleet }: BulkheadRegistry) =>
      (await fleet.status()).processes.find(({ id }) => id === b.fleet.processId);
    await eventually(async () => expect(await reportOfB(a)).toEqual(await reportOfB(b)));
    const { topPartitions, topPartitionsByTime } = (await reportOfB(b))!.compartments.all!;
    expect(topPartitions!.map(({ calls }) => calls)).toEqual([12, 11, 10, 9, 8, 7, 6, 5, 4, 3]);
    expect(topPartitionsByTime!.map(({ slotMs }) => slotMs)).toEqual([
      20, 19, 18, 17, 16, 15, 14, 13, 12, 11,
    ]);
  });

  it('keeps apart the fleets of other databases and key prefixes', async () => {
    const join = (name: string, options: object) => member({ [name]: {} }, connect(redis.port, options));
    await Promise.all([join('staging', { db: 1 }), join('shop', { keyPrefix: 'shop:' })]);
    const [{ fleet }] = await Promise.all([member(), member()]);
    // A process that never answers keeps the round open for any stranger.
    await admin.zadd('bulkhead:fleet:v1:{all}:processes', Date.now() + 60_000, 'silent');
    expect(Object.keys((await fleet.status()).compartments)).toEqual(['api']);
  });

  it.each(IOREDIS_VERSIONS)(
    'catches up while a client of ioredis $version waits to reconnect',
    async ({ Redis }) => {
      const link = await startLink(redis.port);
      const client = connect(link.port, { retryStrategy: () => 600_000, keyPrefix: 'app:', db: 2 }, Redis);
      const [a, b] = [
        await member(undefined, connect(redis.port, { keyPrefix: 'app:', db: 2 })),
        await member(undefined, client),
      ];
      link.cut();
      await a.fleet.override('api', { maxConcurrentCalls: 3 });
      await eventually(() => expect(client.status).toBe('reconnecting'));
      await expect(b.fleet.clear('api')).rejects.toMatchObject({ code: 'FLEET_STORE_UNAVAILABLE' });
      link.mend();
      await eventually(() => expect(b.get('api').status().limit).toBe(3));
      await eventually(async () => expect((await a.fleet.status()).processes).toHaveLength(2));
      expect(await b.fleet.clear('api')).toBe(true);
      expect(client.status).toBe('reconnecting');
    },
  );

  it('catches up while the connection of its client is silent', async () => {
    const client = connect(redis.port);
    const [a, b] = [await member(), await member(undefined, client)];
    client.stream.cork();
    await a.fleet.override('api', { maxConcurrentCalls: 3 });
    await eventually(() => expect(b.get('api').status().limit).toBe(3));
  });

  it("keeps tenants' keys and notes out of the error of a failed write", async () => {
    const { fleet } = await member();
    await fleet.override('api', {}, { partition: 'acme', note: 'unpaid' });
    await admin.config('SET', 'maxmemory', 1);
    const error = await fleet.override('api', {}).catch((thrown) => thrown);
    await admin.config('SET', 'maxmemory', 0);
    expect(error.message).toMatch(/OOM/);
    expect(inspect(error, { depth: null })).not.toMatch(/acme|unpaid/);
  });

  it('passes on a Retry-After that its last call gets while it closes', async () => {
    const client = connect(redis.port);
    const [a, b] = [await member({ api: { obeyRetryAfter: true } }, client), await member()];
    let answer!: (response: Response) => void;
    void a.get('api').execute(() => new Promise((resolve) => (answer = resolve)));
    const closing = a.close();
    answer(new Response('', { status: 429, headers: { 'retry-after': '50' } }));
    await closing;
    client.disconnect();
    await b.fleet.ready();
    expect(b.get('api').status().pausedForMs).toBeGreaterThan(30_000);
  });

  it("spreads a provider's Retry-After, also beside a tenant's override, with one event and line each", async () => {
    const compartments = { llm: { obeyRetryAfter: true } };
    const [a, b] = [await member(compartments), await member(compartments)];
    await a.fleet.override('llm', { maxConcurrentCalls: 1 }, { partition: 'acme' });
    await b.fleet.ready();
    const events = [a, b].map(eventsOf);
    lines = [];
    const tooMany = () => new Response('', { status: 429, headers: { 'retry-after': '50' } });
    await a.get('llm').execute(tooMany, { partition: 'other' });
    await eventually(() => expect(b.get('llm').status().pausedForMs).toBeGreaterThan(30_000));
    b.get('llm').pause('1s');
    await b.fleet.ready();
    await a.fleet.ready();
    expect(a.get('llm').status().pausedForMs).toBeGreaterThan(30_000);
    b.get('llm').resume();
    await eventually(() => expect(a.get('llm').status().pausedForMs).toBeUndefined());
    for (const list of events)
      expect(list.map(({ type }) => type).filter((type) => /paused|resumed/.test(type))).toEqual([
        'paused',
        'resumed',
      ]);
    expect(lines).toHaveLength(4);
  });

  it('shortens a pause by a resume and a new pause in one step', async () => {
    const [a, b] = [await member(), await member()];
    a.get('api').pause('1h');
    await eventually(() => expect(b.get('api').status().pausedForMs).toBeGreaterThan(60_000));
    a.get('api').resume();
    a.get('api').pause('1m');
    await eventually(() => expect(b.get('api').status().pausedForMs).toBeLessThanOrEqual(60_000));
  });

  it('follows changes where the ACL allows no channel, and says why there is no status', async () => {
    await admin.acl('SETUSER', 'mute', 'on', 'nopass', '~*', '+@all', 'resetchannels');
    const client = () => connect(redis.port, { username: 'mute', password: 'any' });
    const [a, b] = await Promise.all([member(undefined, client()), member(undefined, client())]);
    await a.fleet.override('api', { maxConcurrentCalls: 3 });
    await eventually(() => expect(b.get('api').status().limit).toBe(3));
    expect(await a.fleet.status()).toMatchObject({
      store: 'down',
      storeError: expect.stringMatching(/ACL.*channels.*PUBLISH/),
    });
  });

  it('fails every write that waits for a frozen Redis, and stores none of them later', async () => {
    const { fleet } = await member();
    process.kill(redis.pid, 'SIGSTOP');
    const results = await Promise.allSettled(Array.from({ length: 50 }, () => fleet.override('api', {})));
    process.kill(redis.pid, 'SIGCONT');
    expect(results.filter(({ status }) => status === 'rejected')).toHaveLength(50);
    await eventually(() => fleet.ready());
    expect(await fleet.overrides()).toEqual([]);
  });

  it('leaves a primary that has become a replica', async () => {
    const client = connect(redis.port);
    const { fleet } = await member(undefined, client);
    const other = await startRedis();
    onTestFinished(async () => {
      await admin.replicaof('NO', 'ONE');
      await other.stop();
    });
    // As a host name would, the client's next connection leads to the new primary.
    client.options.port = other.port;
    await admin.replicaof('127.0.0.1', other.port);
    await fleet.ready().catch(() => {});
    await eventually(() => expect(client.stream.remotePort).toBe(other.port));
  });

  it('drops a write that reaches Redis after its caller has given up', async () => {
    const connection = new RedisFleetStore(admin).join({ id: 'x', onChange() {}, report: () => '' });
    onTestFinished(() => connection.close());
    const snapshot = await connection.read('');
    expect(await connection.write('late', { ...snapshot, time: snapshot.time - 2000 })).toBe(false);
    expect(await admin.exists(STATE)).toBe(0);
  });
});
