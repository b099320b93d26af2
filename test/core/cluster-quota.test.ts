import { BulkheadRegistry } from 'nestjs-bulkhead';
import type { Compartment, CompartmentOptions, LeaseRequest, LeaseResult, LeaseStore } from 'nestjs-bulkhead';
import { describe, expect, it, vi } from 'vitest';
import { settle } from '../support/async.js';
import { advance, attempt, hold, holdMany, states, tally, useFakeClock } from './support.js';

useFakeClock();

/** Buckets in memory, written from the interface's comments alone. */
class MemoryStore implements LeaseStore {
  readonly keepsQuotas = true;
  asked = 0;
  delayMs = 0;
  isDown = false;
  private readonly buckets = new Map<string, { spent: number; at: number }>();

  async acquire({ compartment, partition, tokens }: LeaseRequest): Promise<LeaseResult> {
    this.asked++;
    if (this.delayMs > 0) await new Promise((resolve) => setTimeout(resolve, this.delayMs));
    await this.ping();
    const quotas = (['quotaPerPartition', 'quota'] as const).flatMap((option) => {
      const quota = tokens![option];
      const key = option === 'quota' ? compartment : `${compartment} ${partition}`;
      return quota
        ? [
            {
              option,
              spend: (cost: number) => quota.tokens - this.spend(key, cost, quota.tokens / quota.per),
            },
          ]
        : [];
    });
    const spend = (cost: number) => Object.fromEntries(quotas.map((it) => [it.option, it.spend(cost)]));
    const short = quotas.find((it) => it.spend(0) + 1e-9 < tokens!.cost);
    if (short === undefined) {
      const addCost = async (cost: number) => void spend(cost);
      return { granted: true, release: async () => {}, addCost, tokensLeft: spend(tokens!.cost) };
    }
    const reason = short.option === 'quota' ? 'quota-exhausted' : 'partition-quota-exhausted';
    return { granted: false, reason, tokensLeft: spend(0) };
  }

  async ping() {
    if (this.isDown) throw new Error('down');
  }

  /** Gives what is missing from the bucket afterwards. */
  spend(key: string, cost: number, perMs = 0) {
    const { spent, at } = this.buckets.get(key) ?? { spent: 0, at: 0 };
    const after = Math.max(0, Math.max(0, spent - (performance.now() - at) * perMs) + cost);
    this.buckets.set(key, { spent: after, at: performance.now() });
    return after;
  }
}

const quota = { tokens: 1000, per: '10s' } as const;
const strict = { quota, onUnavailable: 'reject' } as const;
const lenient = { quota, onUnavailable: { quota: { tokens: 100, per: '10s' } } } as const;

const holderOn = (c: Compartment) => (cost: number) => hold(c, { cost });

function setUp(options: CompartmentOptions, others: Record<string, CompartmentOptions> = {}) {
  const store = new MemoryStore();
  const registry = new BulkheadRegistry({ leaseStore: store, compartments: { c: options, ...others } });
  return { store, registry, c: registry.get('c') };
}

describe.each(['quota', 'quotaPerPartition'])('waiting for cluster.%s', (option) => {
  const cluster = { [option]: quota, onUnavailable: 'reject' } as const;
  const reason = option === 'quota' ? 'quota-exhausted' : 'partition-quota-exhausted';

  it('starts each waiter when its tokens are due, and asks once for it', async () => {
    const { c, store } = setUp({ cluster, maxWaitDuration: '5s' });
    await attempt(c, { cost: 1000 });
    const calls = holdMany(20, c, { cost: 10 });
    await settle();
    store.asked = 0;
    await advance(999);
    expect(await tally(calls)).toEqual({ running: 9, waiting: 11 });
    await advance(1002);
    expect([await tally(calls), store.asked, vi.getTimerCount()]).toEqual([{ running: 20 }, 20, 0]);
  });

  it('refuses at once a call that cannot be paid in time, counting the waiters ahead of it', async () => {
    const calls = [1000, 200, 600].map(holderOn(setUp({ cluster, maxWaitDuration: '5s' }).c));
    expect(await states(calls)).toEqual(['running', 'waiting', reason]);
    expect(calls[2]!.error).toMatchObject({ waitedMs: 0, retryAfterMs: 8000 });
  });

  it('passes on a refund at once, and waits out an overdraft', async () => {
    const { c } = setUp({ cluster, maxWaitDuration: '5s' });
    const [first, second] = [1000, 400].map(holderOn(c));
    await settle();
    first!.permit.setCost(600);
    expect(await states(second!)).toEqual(['running']);
    await first!.finish();
    first!.permit.setCost(1600);
    await expect(c.execute(() => {}, { cost: 100 })).rejects.toMatchObject({ reason, retryAfterMs: 11_000 });
  });

  it("finds another process's refund within a second without being told", async () => {
    const { c, store } = setUp({ cluster, maxWaitDuration: '10s' });
    const calls = [1000, 400, 400].map(holderOn(c));
    await settle();
    store.spend(option === 'quota' ? 'c' : 'c undefined', -1000);
    await advance(1000);
    expect(await tally(calls)).toEqual({ running: 3 });
  });

  it('serves a waiter whose tokens came in time, although the answer comes after its wait', async () => {
    const { c, store } = setUp({ cluster, maxWaitDuration: 1100 });
    const [, waiter] = [1000, 100].map(holderOn(c));
    await settle();
    store.delayMs = 300;
    await advance(1300);
    expect(waiter!.state).toBe('running');
  });

  it('spends the whole quota under a flood, when a round trip is longer than the gap between calls', async () => {
    const { c, store } = setUp({
      cluster: { ...cluster, [option]: { tokens: 5, per: 500 } },
      maxConcurrentCalls: 1000,
      maxWaitDuration: 200,
    });
    store.delayMs = 80;
    const calls = [];
    for (let ms = 0; ms < 3000; ms += 10, await advance(10)) calls.push(hold(c));
    await advance(300);
    const { running, ...rest } = await tally(calls);
    expect(running).toSatisfy((count: number) => count >= 0.95 * 35 && count <= 38);
    expect(Object.keys(rest)).toEqual([reason]);
  });

  describe('under a flood of calls that cannot wait', () => {
    async function flooded(options: CompartmentOptions = {}) {
      const parts = setUp({ cluster, ...options });
      const permit = await parts.c.acquire({ cost: 1000 });
      for (let i = 0; i < 100; i++) expect(await attempt(parts.c, { cost: 100 })).toBe(reason);
      return { ...parts, permit };
    }

    it.each([0, 100])('refuses most without asking, with a wait of %d ms', async (maxWaitDuration) => {
      const { c, store } = await flooded({ maxWaitDuration });
      await advance(10);
      await expect(c.execute(() => {}, { cost: 100 })).rejects.toMatchObject({ reason, retryAfterMs: 990 });
      expect(store.asked).toBe(11);
      expect(await attempt(c, { cost: 1 })).toBe('admitted');
    });

    it('sees its own refund and new numbers at once', async () => {
      const { c, permit } = await flooded();
      permit.setCost(900);
      expect([await attempt(c, { cost: 100 }), await attempt(c, { cost: 100 })]).toEqual([
        'admitted',
        reason,
      ]);
      c.configure({ cluster: { [option]: { ...quota, tokens: 2000 } } });
      expect(await attempt(c, { cost: 1000 })).toBe('admitted');
    });

    it("sees another process's refund within 20 ms, and then holds no timer", async () => {
      const { c, store } = await flooded({ maxWaitDuration: 500 });
      store.spend(option === 'quota' ? 'c' : 'c undefined', -1000);
      const waiter = hold(c, { cost: 40 });
      await advance(20);
      expect([waiter.state, await attempt(c, { cost: 100 })]).toEqual(['running', 'admitted']);
      expect(vi.getTimerCount()).toBe(0);
    });

    it('still spends the whole quota', async () => {
      const { c, store } = await flooded({ maxConcurrentCalls: 1000 });
      store.delayMs = 3;
      const calls = [];
      for (let ms = 0; ms < 500; ms++, await advance(1)) calls.push(...holdMany(4, c));
      await advance(3);
      expect((await tally(calls)).running).toBeOneOf([49, 50]);
      expect(store.asked).toBeLessThan(calls.length / 2);
    });
  });

  it('lets a critical call pass a heavy waiter', async () => {
    const { c } = setUp({ cluster, maxWaitDuration: '10s' });
    const calls = [900, 800].map(holderOn(c));
    await settle();
    calls.push(hold(c, { cost: 50 }), hold(c, { cost: 50, priority: 'critical' }));
    expect(await states(calls)).toEqual(['running', 'waiting', 'waiting', 'running']);
  });
});

it("refunds a child's quota when its parent's refuses", async () => {
  const parent = { cluster: { ...strict, quota: { ...quota, tokens: 100 } } };
  const { c } = setUp({ cluster: strict, parent: 'p' }, { p: parent });
  expect([await attempt(c, { cost: 60 }), await attempt(c, { cost: 60 })]).toEqual([
    'admitted',
    'quota-exhausted',
  ]);
  expect(c.status().cluster).toEqual({ store: 'up', quotaAvailable: 940 });
});

it('refunds a grant that comes after the store was given up on', async () => {
  const { c, store } = setUp({ cluster: { ...strict, quota: { tokens: 10, per: '1d' } } });
  store.delayMs = 1400;
  const call = hold(c, { cost: 10 });
  await advance(1100);
  await advance(1000);
  store.delayMs = 0;
  expect([call.state, await attempt(c, { cost: 10 })]).toEqual(['store-unavailable', 'admitted']);
});

it('keeps places in the queue for other tenants while one waits for its quota', async () => {
  const cluster = { quotaPerPartition: quota, onUnavailable: 'reject' } as const;
  const { c } = setUp({ cluster, maxWaitDuration: '1m', maxQueuedCalls: 10 });
  const flood = holdMany(20, c, { partition: 'a', cost: 1000 });
  expect(await tally(flood)).toEqual({ running: 1, waiting: 5, 'partition-quota-exhausted': 14 });
  expect(await states(holdMany(2, c, { partition: 'b', cost: 1000 }))).toEqual(['running', 'waiting']);
});

describe('while the store is down', () => {
  it("spends this process's own quota, with refunds and the real time to retry", async () => {
    const { c, store } = setUp({ cluster: lenient });
    store.isDown = true;
    const calls = holdMany(3, c, { cost: 40 });
    expect(await states(calls)).toEqual(['running', 'running', 'store-unavailable']);
    expect(calls[2]!.error.retryAfterMs).toBe(2000);
    calls[0]!.permit.setCost(0);
    expect(c.status().cluster).toEqual({ store: 'down', quotaAvailable: 60 });
    expect(await states(holdMany(2, c, { cost: 60 }))).toEqual(['running', 'store-unavailable']);
  });

  it('has calls wait for that quota, but not one that it could never pay', async () => {
    const { c, store } = setUp({ cluster: lenient, maxWaitDuration: '1m' });
    store.isDown = true;
    const calls = [100, 101, 50].map(holderOn(c));
    await advance(4999);
    expect(await states(calls)).toEqual(['running', 'store-unavailable', 'waiting']);
    await advance(1);
    expect(calls[2]!.state).toBe('running');
  });

  it('moves waiters to it, and does not refill it for the next outage', async () => {
    const { c, store } = setUp({ cluster: lenient, maxWaitDuration: '2s' });
    const [, waiter] = [1000, 100].map(holderOn(c));
    await settle();
    store.isDown = true;
    await advance(1000);
    expect(waiter!.state).toBe('running');
    store.isDown = false;
    await advance(500);
    expect(c.status().cluster!.store).toBe('up');
    store.isDown = true;
    expect(await attempt(c, { cost: 50 })).toBe('store-unavailable');
  });
});

describe('options', () => {
  it.each([
    [{ onUnavailable: 'reject' }, 'cluster.maxConcurrentCalls is required.'],
    [{ quota }, 'cluster.onUnavailable is required.'],
    [{ quota, onUnavailable: { maxConcurrentCalls: 1 } }, 'cluster.onUnavailable.quota is required.'],
    [{ quotaPerPartition: quota, onUnavailable: {} }, 'cluster.onUnavailable.quota is required.'],
    [{ ...lenient, maxConcurrentCalls: 1 }, 'cluster.onUnavailable.maxConcurrentCalls is required.'],
    [{ qouta: quota, onUnavailable: 'reject' }, 'Did you mean quota?'],
    ['llm', 'cluster must be an object'],
  ])('refuses %j', (cluster, message) => {
    expect(() => setUp({ cluster } as CompartmentOptions)).toThrow(message);
  });

  it('stops start-up for a store that keeps only slots', () => {
    const leaseStore = { acquire: vi.fn(), ping: vi.fn() };
    expect(() => new BulkheadRegistry({ leaseStore, compartments: { c: { cluster: strict } } })).toThrow(
      'compartments.c.cluster.quota is set, but the leaseStore cannot keep a quota',
    );
  });

  it.each([{ quotaPerPartition: quota }, { quota: null, maxConcurrentCalls: 1 }, { maxConcurrentCalls: 1 }])(
    'cannot be changed by %j at run time',
    (cluster) => {
      expect(() => setUp({ cluster: strict }).c.configure({ cluster } as never)).toThrow(
        'only in its numbers',
      );
    },
  );
});
