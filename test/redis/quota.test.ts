import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import type { Redis } from 'ioredis';
import type { Compartment, CompartmentOptions } from 'nestjs-bulkhead';
import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { attempt, hold, holdMany, tally } from '../core/support.js';
import { settle } from '../support/async.js';
import { available, startRedis } from '../support/servers/index.mjs';
import { ask, connect, eventually, instance, storeOn, used } from './support.js';

const KEY = 'bulkhead:v1:{c}:quota';
/** So slow that no token comes in during a test. */
const daily = (tokens: number) => ({ tokens, per: 86_400_000 });
const refusal = (compartment: Compartment, options = {}) =>
  compartment.execute(() => undefined, options).catch((error) => error);

for (const flavor of ['redis', 'valkey'] as const) {
  describe.skipIf(!available(flavor))(`a cluster quota on ${flavor}`, () => {
    let server: Awaited<ReturnType<typeof startRedis>>;
    let admin: Redis;
    beforeAll(async () => void (server = await startRedis({ flavor })));
    afterAll(() => server.stop());
    beforeEach(async () => {
      admin = connect(server.port);
      await admin.flushall();
    });

    const replica = (cluster: Partial<CompartmentOptions['cluster']>, options: CompartmentOptions = {}) =>
      instance(connect(server.port), { ...options, cluster: { onUnavailable: 'reject', ...cluster } });
    const pair = (...args: Parameters<typeof replica>) => [replica(...args), replica(...args)] as const;
    const spent = async () => Math.round(Number(await admin.hget(KEY, 'spent')));
    const untilWaiting = (compartment: Compartment, queued: number) =>
      eventually(() => expect(compartment.status()).toMatchObject({ queued }));

    it('is shared, and tells a refused call when it would fit', async () => {
      const [a, b] = pair({ quota: daily(1000) });
      expect(await attempt(a, { cost: 700 })).toBe('admitted');
      const error = await refusal(b, { cost: 550 });
      expect(error.reason).toBe('quota-exhausted');
      expect(error.retryAfterMs / 86_400_000).toBeCloseTo(0.25, 3);
      expect(b.status()).toMatchObject({ state: 'saturated', cluster: { store: 'up', quotaAvailable: 300 } });
      expect(await attempt(a, { cost: 300 })).toBe('admitted');
      expect([await attempt(b, { cost: 0 }), await attempt(b, { cost: 1001 })]).toEqual([
        'admitted',
        'too-large',
      ]);
    });

    it('adds up fractions', async () => {
      const calls = holdMany(11, replica({ quota: daily(1) }), { cost: 0.1 });
      await eventually(async () => expect(await tally(calls)).toEqual({ running: 10, 'quota-exhausted': 1 }));
    });

    it('gives each tenant its own, and takes tokens and slots all or nothing', async () => {
      const [a, b] = pair({ quota: daily(10), quotaPerPartition: daily(4), maxConcurrentCalls: 2 });
      await a.acquire({ partition: 'x', cost: 3 });
      const error = await refusal(b, { partition: 'x', cost: 2 });
      expect([error.reason, error.getStatus()]).toEqual(['partition-quota-exhausted', 429]);
      expect(error.retryAfterMs / 86_400_000).toBeCloseTo(0.25, 3);
      expect(b.status().state).toBe('available');
      expect(await attempt(b, { partition: 'y', cost: 5 })).toBe('too-large');
      const permit = await b.acquire({ partition: 'y', cost: 4 });
      expect(await attempt(b, { partition: 'z', cost: 3 })).toBe('cluster-full');
      permit.release();
      expect(await attempt(b, { partition: 'z', cost: 4 })).toBe('quota-exhausted');
      expect([await spent(), await used(admin)]).toEqual([7, 1]);
      expect(await attempt(b, { partition: 'z', cost: 3 })).toBe('admitted');
    });

    it("limits a tenant's slots with no limit over all tenants", async () => {
      const [a, b] = pair({ quota: daily(10), maxConcurrentCallsPerPartition: 1 });
      await a.acquire({ partition: 'x' });
      expect([await attempt(b, { partition: 'x' }), await attempt(b)]).toEqual([
        'partition-full',
        'admitted',
      ]);
    });

    it.each(['quota', 'quotaPerPartition'])(
      'wakes a waiter of another process with a refund to %s',
      async (key) => {
        const [a, b] = pair({ [key]: daily(1000) }, { maxWaitDuration: '20d' });
        const permit = await a.acquire({ cost: 1000 });
        const waiter = hold(b, { cost: 400 });
        await untilWaiting(b, 1);
        permit.release();
        permit.setCost(600);
        await eventually(() => expect(waiter.state).toBe('running'));
        permit.setCost(1600);
        const bucket = (await admin.keys('*quota*'))[0]!;
        await eventually(async () => expect(Number(await admin.hget(bucket, 'spent'))).toBeCloseTo(2000, 0));
      },
    );

    it('publishes a refund, so that the waiter need not poll', async () => {
      const [holder, waiter] = [storeOn(admin), storeOn(connect(server.port))];
      const request = { limit: Infinity, tokens: { cost: 5, quota: daily(5) } };
      const lease = await ask(holder, request);
      const onRoom = vi.fn();
      expect(await ask(waiter, { ...request, onRoom })).toMatchObject({ reason: 'quota-exhausted' });
      // The first wake-up says that the subscription stands.
      await eventually(() => expect(onRoom).toHaveBeenCalledTimes(1));
      await lease.addCost(-5);
      await eventually(() => expect(onRoom).toHaveBeenCalledTimes(2));
    });

    it('counts a refund once when the client sends it twice', async () => {
      const request = { limit: Infinity, tokens: { cost: 8, quota: daily(10) } };
      const lease = await ask(storeOn(admin), request);
      const send = vi.spyOn(admin, 'sendCommand');
      await lease.addCost(-3);
      const { name, args } = send.mock.calls[0]![0];
      await admin.call(name, ...(args as string[]));
      expect(await spent()).toBe(5);
    });

    it('waits for a refill without a slot, in order, and refuses at once what cannot be paid in time', async () => {
      const a = replica({ quota: { tokens: 1000, per: '100s' } }, { maxWaitDuration: '50s' });
      const calls = [900, 400, 50, 900].map((cost) => hold(a, { cost }));
      await eventually(() => expect(calls[3]!.state).toBe('quota-exhausted'));
      expect(calls.map(({ state }) => state)).toEqual(['running', 'waiting', 'waiting', 'quota-exhausted']);
      await eventually(() => expect(a.status()).toMatchObject({ active: 1, queued: 2 }));
      // It counts the 450 tokens of the waiters.
      expect(calls[3]!.error.retryAfterMs).toBeGreaterThan(110_000);
      await calls[1]!.abort();
      await eventually(() => expect(calls[2]!.state).toBe('running'));
    });

    it("serves other tenants while one waits for its quota's refill", async () => {
      const a = replica({ quotaPerPartition: { tokens: 1, per: 150 } }, { maxWaitDuration: '30s' });
      const order: string[] = [];
      const startedAt = performance.now();
      await Promise.all(
        ['x', 'x', 'x', 'y'].map((partition) => a.execute(() => order.push(partition), { partition })),
      );
      expect(order.join('')).toBe('xyxx');
      expect(performance.now() - startedAt).toBeGreaterThan(295);
    });

    it('refunds a call that is cancelled while it asks', async () => {
      const a = replica({ quota: daily(10) });
      await attempt(a);
      const call = hold(a, { cost: 9 });
      await call.abort();
      await eventually(async () => expect(await admin.hget(KEY, 'claims')).toContain('refunded'));
      expect([call.state, await spent()]).toEqual(['cancelled', 1]);
    });

    it('keeps what was spent when its numbers are changed', async () => {
      const a = replica({ quota: daily(10) }, { maxWaitDuration: '20d' });
      await attempt(a, { cost: 10 });
      const calls = holdMany(2, a, { cost: 4 });
      await untilWaiting(a, 2);
      a.configure({ cluster: { quota: daily(15) } });
      await eventually(async () => expect(await tally(calls)).toEqual({ running: 1, waiting: 1 }));
      expect(a.status().cluster!.quotaAvailable).toBe(1);
    });

    describe.each(['quota', 'quotaPerPartition'])('when a spent %s is lowered', (option) => {
      const withQuota = (tokens: number) => ({ [option]: daily(tokens) });
      const daysToWait = async (compartment: Compartment, cost: number) =>
        (await refusal(compartment, { cost })).retryAfterMs / 86_400_000;

      it('leaves no debt, and refills nothing when it is raised again', async () => {
        const a = replica(withQuota(1000));
        await attempt(a, { cost: 900 });
        a.configure({ cluster: withQuota(100) });
        expect(await daysToWait(a, 10)).toBeCloseTo(0.1, 3);
        a.configure({ cluster: withQuota(1000) });
        expect(await daysToWait(a, 200)).toBeCloseTo(0.1, 3);
      });

      it('makes an overdraft last no longer', async () => {
        const a = replica(withQuota(1000));
        (await a.acquire({ cost: 1000 })).setCost(1500);
        expect(await daysToWait(a, 0)).toBeCloseTo(0.5, 3);
        a.configure({ cluster: withQuota(100) });
        expect(await daysToWait(a, 0)).toBeCloseTo(0.5, 3);
      });

      it('gives nothing extra to processes that disagree on it', async () => {
        const [high, low] = [replica(withQuota(100)), replica(withQuota(10))];
        let admitted = 0;
        for (let i = 0; i < 30; i++)
          for (const it of [high, low]) if ((await attempt(it, { cost: 5 })) === 'admitted') admitted += 5;
        expect(admitted).toSatisfy((tokens: number) => tokens >= 95 && tokens <= 100);
      });

      it('is not raised again by the refund of a call that began before', async () => {
        const a = replica(withQuota(1000));
        const permit = await a.acquire({ cost: 1000 });
        a.configure({ cluster: withQuota(100) });
        await attempt(a, { cost: 10 });
        permit.setCost(500);
        expect(await daysToWait(a, 10)).toBeCloseTo(0.1, 3);
      });
    });

    it('opens a bucket that was stored without its size', async () => {
      const [seconds] = await admin.time();
      await admin.hset(KEY, { spent: 7, at: seconds * 1000, rate: 10 / 86_400_000, keep: 0, claims: '' });
      const a = replica({ quota: daily(10) });
      expect([await attempt(a, { cost: 4 }), await attempt(a, { cost: 3 })]).toEqual([
        'quota-exhausted',
        'admitted',
      ]);
    });

    describe('with tokens paid ahead', () => {
      const slow = { tokens: 1e6, per: 1e15 };
      /** Its clock and timers move only when a test moves them. */
      function busyStore(quotas: object = { quota: slow }) {
        vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
        onTestFinished(() => void vi.useRealTimers());
        const client = connect(server.port);
        const store = storeOn(client);
        const send = vi.spyOn(client, 'sendCommand');
        const call = (cost = 1, its = quotas) => ask(store, { limit: Infinity, tokens: { cost, ...its } });
        const untilSent = () => settle().then(() => client.ping());
        return {
          call,
          close: () => store.close(),
          pass: (ms: number) => vi.advanceTimersByTimeAsync(ms).then(untilSent),
          resend: async () => {
            const { name, args } = send.mock.calls.findLast(([it]) => it.name.startsWith('eval'))![0];
            await admin.call(name, ...(args as string[]));
          },
          /** Makes calls one by one, and gives how many scripts they took. */
          scriptsFor: async (calls: number, its = quotas) => {
            send.mockClear();
            for (let i = 0; i < calls; i++) expect((await call(1, its)).granted).toBe(true);
            return send.mock.calls.filter(([{ name }]) => name.startsWith('eval')).length;
          },
        };
      }

      it('saves a busy process most scripts, until the numbers change', async () => {
        const { call, scriptsFor } = busyStore();
        await call(slow.tokens / 2);
        expect(await scriptsFor(1000)).toBeLessThan(40);
        expect(await scriptsFor(1)).toBe(0);
        expect(await scriptsFor(1, { quota: { ...slow, tokens: 2e6 } })).toBe(1);
      });

      it.each(['its time has passed', 'the store closes'])(
        'gives back the rest, once, when %s',
        async (end) => {
          const { scriptsFor, pass, close, resend } = busyStore({ quota: slow, quotaPerPartition: slow });
          await scriptsFor(100);
          await resend();
          expect(await spent()).toBeGreaterThan(110);
          await (end === 'the store closes' ? close() : pass(50));
          const keys = await admin.keys('*quota*');
          const spentOfEach = () =>
            Promise.all(keys.map(async (key) => Math.round(Number(await admin.hget(key, 'spent')))));
          const before = await spentOfEach();
          // The call that came with the last batch was charged twice.
          expect(before).toEqual([101, 101]);
          await resend();
          expect(await spentOfEach()).toEqual(before);
          expect(await scriptsFor(1)).toBe(1);
        },
      );

      it('loses no refund of a call that a batch has paid for', async () => {
        const { call, close, pass } = busyStore();
        // For longer than demand is remembered.
        for (let i = 0; i < 1100; i++) {
          await (await call(10)).addCost(-9);
          await pass(1);
        }
        await close();
        expect(await spent()).toBe(1100);
      });

      it('holds none at low load, so another process can spend all the rest', async () => {
        const { call, scriptsFor } = busyStore();
        await call(1000);
        expect(await scriptsFor(15)).toBe(15);
        expect((await busyStore().call(slow.tokens - 1015)).granted).toBe(true);
      });

      it('lets busy processes spend the quota to the last token, and no more', async () => {
        const quota = { ...slow, tokens: 20_000 };
        const stores = [1, 2, 3].map(() => busyStore({ quota }));
        let admitted = 0;
        const drain = async ({ call }: (typeof stores)[number]) => {
          while ((await call()).granted) admitted++;
        };
        await Promise.all(stores.flatMap((store) => Array.from({ length: 20 }, () => drain(store))));
        for (const { pass } of stores) await pass(50);
        await admin.hset(KEY, 'claims', '');
        await drain(stores[0]!);
        expect(admitted).toBe(quota.tokens);
      });

      it('does not refill a batch that can still be used', async () => {
        const quota = { tokens: 1e6, per: 1 };
        await busyStore({ quota }).scriptsFor(100);
        await sleep(5);
        expect(await busyStore({ quota }).call(quota.tokens)).toMatchObject({ reason: 'quota-exhausted' });
      });

      it('refills the batch of a process that has died', async () => {
        const quota = { tokens: 1e6, per: 1 };
        await busyStore({ quota }).scriptsFor(100);
        const other = busyStore({ quota });
        while (!(await other.call(quota.tokens)).granted) await sleep(50);
        expect(await admin.hget(KEY, 'batches')).toBeNull();
      });

      it("stops at once at this process's overdraft", async () => {
        const { call, scriptsFor } = busyStore();
        await scriptsFor(100);
        void (await call()).addCost(2 * slow.tokens);
        expect(await call()).toMatchObject({ reason: 'quota-exhausted' });
      });
    });

    it("keeps no tenant's key in clear, and every key expires once its bucket is full", async () => {
      const a = replica({ quota: { tokens: 10, per: '100s' }, quotaPerPartition: { tokens: 5, per: '10s' } });
      await attempt(a, { partition: 'acme', cost: 5 });
      const keys = (await admin.keys('*')).sort();
      expect(keys).toEqual([KEY, expect.stringMatching(/^bulkhead:v1:\{c\}:quota:[0-9a-f]{32}$/)]);
      expect(JSON.stringify(await Promise.all(keys.map((key) => admin.hgetall(key))))).not.toContain('acme');
      const expiries = await Promise.all(keys.map(async (key) => (await admin.pttl(key)) / 1000));
      expect(expiries[0]).toSatisfy((seconds: number) => seconds > 45 && seconds <= 51);
      expect(expiries[1]).toSatisfy((seconds: number) => seconds > 5 && seconds <= 11);
    });

    it('survives costs and periods at the ends of their range', async () => {
      const a = replica({ quota: { tokens: 1e-3, per: Number.MAX_SAFE_INTEGER } });
      for (const permit of [await a.acquire({ cost: 0 }), await a.acquire({ cost: 0 })])
        permit.setCost(Number.MAX_VALUE);
      expect(await attempt(a, { cost: 0 })).toBe('quota-exhausted');
      expect(await admin.pttl(KEY)).toBeGreaterThan(0);
    });

    describe('between processes that cannot wait', () => {
      /** Each round, a refund stands for the refill, and the processes offer their calls in the same order. */
      async function spentBy(offers: { cost: number; calls: number }[], refill: number, rounds: number) {
        const quota = { tokens: 1e6, per: 1e15 };
        const request = (cost: number) => ({ limit: Infinity, tokens: { cost, quota } });
        const source = await ask(storeOn(admin), request(1e6));
        const processes = offers.map((offer) => ({ ...offer, store: storeOn(admin), spent: 0 }));
        for (let round = 0; round < rounds; round++) {
          await source.addCost(-refill);
          for (const it of processes) {
            const asks = Array.from({ length: it.calls }, () => ask(it.store, request(it.cost)));
            it.spent += it.cost * (await Promise.all(asks)).filter(({ granted }) => granted).length;
          }
        }
        return processes.map((it) => it.spent);
      }

      it('is not all taken by the one that always comes first', async () => {
        const flood = { cost: 1, calls: 10 };
        const parts = await spentBy([flood, flood, flood], 1, 60);
        for (const part of parts) expect(part).toBeGreaterThanOrEqual(19);
      });

      it('is not kept from a heavy call by light ones', async () => {
        const [light, heavy] = await spentBy(
          [
            { cost: 1, calls: 20 },
            { cost: 50, calls: 1 },
          ],
          5,
          62,
        );
        expect(heavy).toBeGreaterThanOrEqual(100);
        expect(light).toBeGreaterThanOrEqual(100);
      });
    });

    it('has a whole bucket for one process once it is full again', async () => {
      const [a, b] = pair({ quota: { tokens: 10, per: 200 } });
      await Promise.all([a, b, a, b].map((it) => attempt(it, { cost: 4 })));
      await sleep(250);
      expect(await attempt(a, { cost: 10 })).toBe('admitted');
    });

    it('never grants more than it holds, whatever is spent and refunded', async () => {
      const stores = [storeOn(admin), storeOn(admin), storeOn(admin)];
      const call = fc.record({ from: fc.nat(2), cost: fc.nat(40), tenant: fc.nat(2), final: fc.nat(40) });
      let run = 0;
      const property = fc.asyncProperty(fc.array(call, { maxLength: 25, size: 'max' }), async (calls) => {
        const compartment = `run${run++}`;
        const [quota, quotaPerPartition] = [100, 50].map((tokens) => ({ tokens, per: 1e15 }));
        const left = { all: 100, tenants: [50, 50, 50] };
        let hasRefused = false;
        for (const { from, cost, tenant, final } of calls) {
          const tokens = { cost, quota, quotaPerPartition };
          const answer = await ask(stores[from]!, {
            compartment,
            limit: Infinity,
            partition: `${tenant}`,
            tokens,
          });
          const fits = cost <= Math.min(left.all, left.tenants[tenant]!);
          // After a refusal, tokens may be set aside for that process.
          expect(answer.granted).toBeOneOf(hasRefused ? [fits, false] : [fits]);
          hasRefused ||= !answer.granted;
          if (!answer.granted) continue;
          await answer.addCost(final - cost);
          left.all -= final;
          left.tenants[tenant]! -= final;
        }
      });
      await expect(fc.assert(property, { seed: 17, numRuns: 30 })).resolves.toBeUndefined();
    });
  });
}
