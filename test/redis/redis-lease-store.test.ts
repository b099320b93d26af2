import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import type { Redis } from 'ioredis';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import { RedisLeaseStore } from 'nestjs-bulkhead/redis';
import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { STEPS_SCRIPT } from '../../lib/redis/script.js';
import { attempt, eventsOf, hold } from '../core/support.js';
import { deferred, settle } from '../support/async.js';
import { available, startRedis } from '../support/servers/index.mjs';
import { ask, connect, eventually, instance, isWokenByRelease, limitOf, storeOn, used } from './support.js';

type Server = Awaited<ReturnType<typeof startRedis>>;

const KEY = 'bulkhead:v1:{c}';
const waits = { maxWaitDuration: '20s' } as const;

describe('options', () => {
  const client = { defineCommand() {} } as any;
  it.each([
    ['redis://cache', {}, "RedisLeaseStore's client must be a Redis or a Cluster from ioredis"],
    [
      client,
      { leaseDuraton: '5s' },
      'RedisLeaseStore.leaseDuraton is not an option. Did you mean leaseDuration?',
    ],
    [client, { leaseDuration: 10 }, 'RedisLeaseStore.leaseDuration must be a duration'],
    [client, { prefix: '' }, 'RedisLeaseStore.prefix must not be empty'],
    [client, { prefix: 'a{}' }, "RedisLeaseStore.prefix must not contain '{}'"],
  ])('refuses bad ones: %#', (given, options, message) => {
    expect(() => new RedisLeaseStore(given, options as any)).toThrow(message);
  });

  it('does not repeat the password of a URL that was given in place of a client', () => {
    expect(() => new RedisLeaseStore('redis://:secret@cache' as any)).toThrow(/^(?!.*secret)/);
  });
});

describe.skipIf(!available('redis'))('on one Redis', () => {
  let redis: Server;
  let admin: Redis;
  beforeAll(async () => void (redis = await startRedis()));
  afterAll(() => redis.stop());
  beforeEach(async () => {
    admin = connect(redis.port);
    await admin.flushall();
  });
  const client = (options = {}) => connect(redis.port, options);
  const line = async () => JSON.parse((await admin.hget(KEY, 'line')) || '[]');

  it("starts a waiter whose wait ends while Redis grants its turn, as every waiter's does in a flood", async () => {
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
    onTestFinished(() => void vi.useRealTimers());
    const until = async (check: () => unknown) => {
      while (!(await check())) await admin.ping();
    };
    const slow = client();
    const permit = await instance(admin, limitOf(1)).acquire();
    const waiter = hold(instance(slow, { ...limitOf(1), maxWaitDuration: 200 }));
    await until(async () => (await line()).length > 0);
    slow.stream.cork();
    permit.release();
    await until(async () => (await used(admin)) === 0 && slow.stream.writableLength > 0);
    await vi.advanceTimersByTimeAsync(200);
    slow.stream.uncork();
    await until(() => waiter.state !== 'waiting');
    expect(waiter.state).toBe('running');
    await waiter.finish();
  });

  it('writes format v1', async () => {
    const store = storeOn(admin, { prefix: 'shop' });
    const request = {
      compartment: 'GET /a/{id}:%',
      weight: 2,
      limit: 2,
      partition: 'acme',
      partitionLimit: 4,
    };
    await ask(store, request);
    await ask(store, { ...request, onRoom: () => {} });
    const key = 'shop:v1:{GET /a/%7Bid%7D:%25}';
    expect((await admin.keys('*')).sort()).toEqual([key, `${key}:eb737e40d6ac063f0352520f443534d3`]);
    const saved = await admin.hgetall(key);
    const lease = Object.keys(saved).find((field) => field.startsWith('lease:'))!;
    const time = expect.stringMatching(/^\d{13}$/);
    expect({ ...saved, line: JSON.parse(saved.line!) }).toEqual({
      [lease]: expect.stringMatching(/^2:\d{13}$/),
      used: '2',
      sweep: time,
      keep: time,
      line: [
        {
          channel: expect.stringMatching(/^shop:v1:wake:/),
          ticket: expect.any(String),
          weight: 2,
          limit: 2,
          expiry: expect.any(Number),
          called: false,
        },
      ],
    });
    expect(await admin.pttl(key)).toBeGreaterThan(0);
  });

  it('counts the leases that the first release stored', async () => {
    const [seconds] = await admin.time();
    const expiry = Number(seconds) * 1000 + 60_000;
    const saved = { 'lease:bE1vX3ExYWJj.7': `2:${expiry}`, used: 2, sweep: expiry, keep: expiry, line: '' };
    for (const key of [KEY, `${KEY}:eb737e40d6ac063f0352520f443534d3`]) await admin.hset(key, saved);
    const own = client();
    const store = storeOn(own);
    const request = { limit: 3, partitionLimit: 2 };
    expect(await ask(store, { ...request, partition: 'acme' })).toMatchObject({ reason: 'partition-full' });
    expect(await ask(store, request)).toMatchObject({ granted: true });
    const sent = vi.spyOn(own, 'sendCommand');
    own.emit('ready');
    await eventually(() => expect(sent).toHaveBeenCalledTimes(2));
    await own.ping();
    expect(await ask(store, request)).toMatchObject({ reason: 'cluster-full' });
  });

  it('keeps every name, tenant and prefix apart', async () => {
    const store = storeOn(admin);
    const texts = ['a', 'A', '{a}', '%7Ba%7D', 'a}:b', '}', '{}', '*', 'null', '__proto__', '"', '日本', ' '];
    const requests = [
      ...texts.map((compartment) => ({ compartment })),
      ...[...texts, '', '\ud800', '\ud801', undefined].map((partition) => ({
        partition,
        limit: 99,
        partitionLimit: 1,
      })),
    ];
    for (const granted of [true, false])
      for (const request of requests) expect(await ask(store, request)).toMatchObject({ granted });
    expect(await ask(storeOn(admin, { prefix: 'other' }))).toMatchObject({ granted: true });
  });

  it('grants exactly what fits, and leaves no key behind', async () => {
    const stores = [storeOn(admin), storeOn(admin)];
    const step = fc.record({
      releases: fc.boolean(),
      pick: fc.nat(),
      weight: fc.integer({ min: 1, max: 3 }),
      partition: fc.constantFrom('a', 'b', undefined),
    });
    const property = fc.asyncProperty(fc.array(step, { minLength: 10, maxLength: 30 }), async (steps) => {
      const held: any[] = [];
      const sum = (leases: any[]) => leases.reduce((total, { weight }) => total + weight, 0);
      for (const { releases, pick, weight, partition } of steps) {
        if (releases && pick % 2) await held.splice(pick % held.length, 1)[0]?.release();
        const result = await ask(stores[pick % 2]!, { weight, partition, limit: 7, partitionLimit: 4 });
        const tenantFull = sum(held.filter((lease) => lease.partition === partition)) + weight > 4;
        const full = sum(held) + weight > 7;
        expect(result.reason).toBe(tenantFull ? 'partition-full' : full ? 'cluster-full' : undefined);
        if (result.granted) held.push({ ...result, weight, partition });
      }
      await Promise.all([...held, ...held].map((lease) => lease.release()));
      expect(await admin.dbsize()).toBe(0);
    });
    await fc.assert(property, { seed: 3, numRuns: 15 });
  });

  it('sends one command before the work and one after it, on no other connection', async () => {
    const own = client();
    const compartment = instance(own, { ...limitOf(5, 2), ...waits });
    await own.ping();
    const [sent, duplicated] = [vi.spyOn(own, 'sendCommand'), vi.spyOn(own, 'duplicate')];
    expect(await compartment.execute(() => sent.mock.calls.length, { partition: 'a' })).toBe(1);
    await eventually(async () => expect(await admin.dbsize()).toBe(0));
    expect(sent).toHaveBeenCalledTimes(2);
    expect(duplicated).not.toHaveBeenCalled();
  });

  it('sends the steps of one tick together, in order', async () => {
    const own = client();
    // A client that becomes ready later makes the store send one more command, to check its leases.
    await own.ping();
    const store = storeOn(own);
    const lease = await ask(store);
    const sent = vi.spyOn(own, 'sendCommand');
    const [before, , after] = await Promise.all([ask(store), lease.release(), ask(store)]);
    expect([before.granted, after.granted, sent.mock.calls.length]).toEqual([false, true, 1]);
  });

  it('does not take its own blocked event loop for a silent Redis', async () => {
    await admin.ping();
    const call = attempt(instance(admin, limitOf(1)));
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1100);
    expect(await call).toBe('admitted');
  });

  it('counts a script that the client sends twice once', async () => {
    const own = client();
    const store = storeOn(own);
    await own.ping();
    const sent = vi.spyOn(own, 'sendCommand');
    const lease = await ask(store);
    const { name, args } = sent.mock.calls[0]![0];
    expect(await admin.call(name, ...(args as string[]))).toEqual([0, 0]);
    expect(await used(admin)).toBe(1);
    await lease.release();
  });

  it('gives back a lease that Redis grants after the client has timed out', async () => {
    const own = client();
    await own.ping();
    own.options.commandTimeout = 50;
    process.kill(redis.pid, 'SIGSTOP');
    const outcome = await attempt(instance(own, limitOf(1), { leaseDuration: '10m' }));
    await settle();
    process.kill(redis.pid, 'SIGCONT');
    own.options.commandTimeout = undefined;
    expect([outcome, await used(own)]).toEqual(['store-unavailable', 0]);
  });

  it('registers more leases than one script takes as soon as the client reconnects', async () => {
    const own = client();
    const store = storeOn(own, { leaseDuration: '10m' });
    const onLost = vi.fn();
    const request = { limit: 600, partitionLimit: 2, onLost };
    await Promise.all(
      Array.from({ length: 600 }, (_, i) => ask(store, { ...request, partition: `${i >> 1}` })),
    );
    await admin.flushall();
    own.disconnect(true);
    await eventually(async () => expect([await used(admin), await admin.dbsize()]).toEqual([600, 301]));
    expect(onLost).not.toHaveBeenCalled();
  });

  it('does not bring a lease back when its renewal overtakes its release', async () => {
    const own = client();
    await own.ping();
    const lease = await ask(storeOn(own, { leaseDuration: '10m' }));
    const released = deferred();
    const send = own.sendCommand.bind(own);
    const sent = vi.spyOn(own, 'sendCommand');
    sent.mockImplementationOnce((command) => released.promise.then(() => send(command)));
    own.emit('ready');
    await settle();
    await lease.release();
    released.resolve();
    // The renewal has now put the lease back, for ten minutes unless it is released again.
    await sent.mock.results[0]!.value;
    await eventually(async () => expect(await used(admin)).toBe(0));
  });

  describe('fairness', () => {
    it('wakes one process for one slot, the one that has waited longest, and keeps the slot for it', async () => {
      const [holder, ...waiters] = [storeOn(admin), storeOn(admin), storeOn(admin)];
      const lease = await ask(holder);
      const woken = [vi.fn(), vi.fn()];
      for (const [i, waiter] of waiters.entries()) await ask(waiter, { onRoom: woken[i] });
      await eventually(() => expect(woken.map(({ mock }) => mock.calls.length)).toEqual([1, 1]));
      const [, ...answers] = await Promise.all([
        lease.release(),
        ask(holder),
        ask(waiters[1]!, { onRoom: woken[1] }),
      ]);
      expect(answers).toMatchObject([{ granted: false }, { granted: false }]);
      await eventually(() => expect(woken[0]).toHaveBeenCalledTimes(2));
      expect(woken[1]).toHaveBeenCalledTimes(1);
      expect(await ask(waiters[0]!)).toMatchObject({ granted: true });
    });

    it('holds light calls back for a heavy one, until it withdraws', async () => {
      const [light, heavy] = [storeOn(admin), storeOn(admin)];
      await ask(light, { limit: 3 });
      const refusal = await ask(heavy, { limit: 3, weight: 3, onRoom: () => {} });
      expect(await ask(light, { limit: 3 })).toMatchObject({ granted: false });
      await refusal.withdraw();
      expect(await ask(light, { limit: 3 })).toMatchObject({ granted: true });
    });

    it.each([
      ['the compartment', limitOf(1)],
      ['a tenant', limitOf(9, 1)],
    ])('takes turns at the limit of %s, at under four commands a call', async (_, limit) => {
      const clients = [client(), client(), client(), client()];
      const blocker = await instance(admin, limit).acquire();
      await Promise.all(clients.map((own) => own.ping()));
      const order: number[] = [];
      const calls = clients.flatMap((own, i) => {
        const compartment = instance(own, { ...limit, ...waits });
        return Array.from({ length: 20 }, () => compartment.execute(() => order.push(i)));
      });
      await eventually(async () => expect(await admin.pubsub('CHANNELS')).toHaveLength(4));
      const sent = clients.map((own) => vi.spyOn(own, 'sendCommand'));
      blocker.release();
      await Promise.all(calls);
      const firstHalf = [0, 1, 2, 3].map((i) => order.slice(0, 40).filter((who) => who === i).length);
      expect(Math.min(...firstHalf)).toBeGreaterThanOrEqual(8);
      // Waking all four at each release would take at least six.
      expect(sent.flatMap(({ mock }) => mock.calls).length / 80).toBeLessThan(4);
    });

    it('leaves the line when the waiter gives up', async () => {
      await ask(storeOn(admin));
      const controller = new AbortController();
      const compartment = instance(admin, { ...limitOf(1), ...waits });
      const call = attempt(compartment, { signal: controller.signal });
      await eventually(() => expect(compartment.status().queued).toBe(1));
      expect(await line()).toHaveLength(1);
      controller.abort();
      await call;
      await eventually(async () => expect(await admin.hget(KEY, 'line')).toBe(''));
    });
  });

  describe("the user's client", () => {
    it.each([
      { keyPrefix: 'app:' },
      { lazyConnect: true },
      { enableOfflineQueue: false },
      { enableOfflineQueue: false, lazyConnect: true },
      { enableAutoPipelining: true },
      { stringNumbers: true },
      { protocol: 2 },
      { db: 3 },
    ])('may have %j', async (options) => {
      expect(await isWokenByRelease(client(options))).toBe(true);
    });

    it('stays open after close, with no listener or connection of ours', async () => {
      const own = client({ connectionName: 'watched', keyPrefix: 'app:' });
      await own.ping();
      const listeners = () => [own.listenerCount('ready'), own.listenerCount('end')];
      const connections = async () => String(await admin.client('LIST')).match(/name=watched/g)!.length;
      const before = listeners();
      const store = storeOn(own);
      const lease = await ask(store);
      await ask(store, { onRoom: () => {} });
      expect(await admin.keys('*')).toEqual([`app:${KEY}`]);
      await eventually(async () => expect(await connections()).toBe(2));
      await lease.release();
      await store.close();
      await eventually(async () => expect(await connections()).toBe(1));
      expect([await own.ping(), listeners()]).toEqual(['PONG', before]);
    });

    it('subscribes again after losing that connection', async () => {
      await ask(storeOn(admin));
      void attempt(instance(client(), { ...limitOf(1), ...waits }));
      await eventually(async () => expect(await admin.client('KILL', 'TYPE', 'pubsub')).toBe(1));
      await eventually(async () => expect(await admin.pubsub('CHANNELS')).toHaveLength(1));
    });

    it('may be forbidden to use channels', async () => {
      await admin.acl('SETUSER', 'deaf', 'on', '>pw', '~bulkhead:*', '+@all', 'resetchannels');
      const compartment = instance(client({ username: 'deaf', password: 'pw' }), { ...limitOf(1), ...waits });
      const permit = await compartment.acquire();
      const waiter = attempt(compartment);
      await eventually(async () => expect(await line()).toHaveLength(1));
      permit.release();
      expect(await waiter).toBe('admitted');
    });
  });

  it('sends a release again that failed', async () => {
    const lease = await ask(storeOn(client(), { leaseDuration: '10m' }), { partitionLimit: 1 });
    await admin.config('SET', 'min-replicas-to-write', 1);
    const [outcome] = await Promise.allSettled([lease.release()]);
    await admin.config('SET', 'min-replicas-to-write', 0);
    expect(outcome.status).toBe('rejected');
    await eventually(async () => expect(await admin.dbsize()).toBe(0));
  });

  describe('under an ACL', () => {
    const [, rules] = /^ACL SETUSER app (.+)$/m.exec(readFileSync('docs/reference/redis.md', 'utf8'))!;
    async function clientWith(...changes: string[]) {
      await admin.acl('SETUSER', 'app', 'reset', ...rules!.split(' '), ...changes);
      return client({ username: 'app', password: 'secret' });
    }

    it('needs only what the docs list', async () => {
      const own = await clientWith();
      await storeOn(own).ping('c');
      expect(await isWokenByRelease(own, { partitionLimit: 1 })).toBe(true);
    });

    const called = [...STEPS_SCRIPT.matchAll(/redis\.call\('(\w+)'/g)].map(([, command]) => command!);
    it.each([...new Set(called)])('fails the ping without %s, and says what it needs', async (command) => {
      await expect(storeOn(await clientWith(`-${command}`)).ping('c')).rejects.toThrow(command);
    });

    it('stays down, with the cause, until the ACL allows the script', async () => {
      const leaseStore = storeOn(await clientWith('-time'));
      const registry = new BulkheadRegistry({ leaseStore });
      const [compartment, events] = [registry.create('c', limitOf(1)), eventsOf(registry)];
      const ping = vi.spyOn(leaseStore, 'ping');
      expect(await attempt(compartment)).toBe('store-unavailable');
      await eventually(() => expect(ping).toHaveBeenCalledTimes(2));
      expect(compartment.status().cluster!.store).toBe('down');
      expect(JSON.stringify(events)).toMatch(/ACL must allow .*TIME/);
      await admin.acl('SETUSER', 'app', '+time');
      await eventually(async () => expect(await attempt(compartment)).toBe('admitted'));
      await registry.close();
    });
  });

  it('shares its listeners among the stores of one client, and removes them with the last', async () => {
    const client = connect(redis.port, { enableOfflineQueue: false, lazyConnect: true });
    const listeners = () => ['ready', 'refresh', 'close', 'end'].map((event) => client.listenerCount(event));
    const before = listeners();
    const onWarning = vi.fn();
    process.on('warning', onWarning);
    onTestFinished(() => void process.off('warning', onWarning));
    const lease = await ask(storeOn(admin));
    const stores = Array.from({ length: 30 }, () => storeOn(client));
    const onRooms = stores.map(() => vi.fn());
    await Promise.all(stores.map((store, index) => ask(store, { onRoom: onRooms[index] })));
    await eventually(() => onRooms.forEach((onRoom) => expect(onRoom).toHaveBeenCalled()));
    expect(onWarning).not.toHaveBeenCalled();

    // The store that is left must still follow the client when it reconnects.
    await Promise.all(stores.slice(0, -1).map((store) => store.close()));
    const last = onRooms.at(-1)!.mockClear();
    client.disconnect(true);
    await eventually(() => expect(last).toHaveBeenCalled());
    await stores.at(-1)!.close();
    expect(listeners()).toEqual(before);
    await lease.release();
  });

  it('takes a Redis that answers PING but refuses writes for down', async () => {
    await admin.config('SET', 'maxmemory', 1);
    const store = storeOn(admin);
    const outcomes = await Promise.allSettled([admin.ping(), store.ping('c'), ask(store)]);
    await admin.config('SET', 'maxmemory', 0);
    expect(outcomes.map(({ status }) => status)).toEqual(['fulfilled', 'rejected', 'rejected']);
    await store.ping('c');
    expect(await admin.dbsize()).toBe(0);
  });
});
