import { AsyncLocalStorage } from 'node:async_hooks';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import type { CompartmentOptions, LeaseRequest, LeaseResult, LeaseStore } from 'nestjs-bulkhead';
import { describe, expect, it, vi } from 'vitest';
import { deferred, settle } from '../support/async.js';
import { advance, eventsOf, hold, holdMany, states, tally, useFakeClock, type Held } from './support.js';

useFakeClock();

/** A store whose every answer the test gives. */
class ScriptedStore implements LeaseStore {
  readonly unanswered: { request: LeaseRequest; answer: ReturnType<typeof deferred<LeaseResult>> }[] = [];
  readonly leases = new Set<LeaseRequest>();
  readonly places = new Set<LeaseRequest>();
  private readonly lastRefused = new Map<string, LeaseRequest>();
  answersPings = false;
  releasing = Promise.resolve();

  acquire(request: LeaseRequest) {
    const answer = deferred<LeaseResult>();
    this.unanswered.push({ request, answer });
    return answer.promise;
  }

  async ping() {
    if (!this.answersPings) throw new Error('down');
  }

  grant(count = 1) {
    return this.answer(count, (request) => {
      this.leases.add(request);
      const release = async () => {
        await this.releasing;
        if (!this.leases.delete(request)) this.leases.add({ ...request, compartment: 'released twice' });
      };
      return { granted: true, release };
    });
  }

  refuse(count = 1, reason: 'cluster-full' | 'partition-full' = 'cluster-full', retryAfterMs?: number) {
    return this.answer(count, (request) => {
      const limit = JSON.stringify([request.compartment, reason === 'cluster-full' || request.partition]);
      this.places.delete(this.lastRefused.get(limit)!);
      this.lastRefused.set(limit, request);
      this.places.add(request);
      return { granted: false, reason, retryAfterMs, withdraw: async () => void this.places.delete(request) };
    });
  }

  fail(count = 1) {
    for (const { answer } of this.unanswered.splice(0, count)) answer.reject(new Error('down'));
    return settle();
  }

  /** Calls the turn of the last refusal, or of the last one of a tenant. */
  wake(partition?: string) {
    [...this.places]
      .findLast((place) => partition === undefined || place.partition === partition)
      ?.onRoom?.();
    return settle();
  }

  get asking() {
    return this.unanswered.map(({ request }) => request.partition ?? request.compartment);
  }

  private async answer(count: number, result: (request: LeaseRequest) => LeaseResult) {
    await settle();
    if (this.unanswered.length < count) throw new Error(`Only ${this.unanswered.length} calls are asking.`);
    for (const { request, answer } of this.unanswered.splice(0, count)) answer.resolve(result(request));
    await settle();
  }
}

const strict = { maxConcurrentCalls: 10, onUnavailable: 'reject' } as const;
const lenient = { maxConcurrentCalls: 10, onUnavailable: { maxConcurrentCalls: 2 } };
const perTenant = { ...strict, maxConcurrentCallsPerPartition: 2 };
const waits = { maxWaitDuration: '1m' } as const;

function setUp(options: CompartmentOptions = {}, others: Record<string, CompartmentOptions> = {}) {
  const store = new ScriptedStore();
  const compartments = { c: { cluster: strict, ...options }, ...others };
  const registry = new BulkheadRegistry({ leaseStore: store, compartments });
  return { store, registry, c: registry.get('c') };
}

describe('asking the store', () => {
  it('starts the work after the grant, and answers the caller without waiting for the release', async () => {
    const { store, c } = setUp({ cluster: perTenant });
    const call = hold(c, { partition: 'a', weight: 2 });
    expect(await states(call)).toEqual(['waiting']);
    await store.grant();
    expect([...store.leases]).toMatchObject([
      { compartment: 'c', weight: 2, limit: 10, partition: 'a', partitionLimit: 2, alreadyRunning: false },
    ]);
    store.releasing = deferred().promise;
    await call.finish();
    expect(call.state).toBe('done');
  });

  it('does not ask for a call that a local limit refuses or that can never fit', async () => {
    const { store, c } = setUp({ maxConcurrentCalls: 3, cluster: perTenant });
    const calls = [hold(c, { weight: 3 }), hold(c, { weight: 2 }), hold(c, { weight: 2 })];
    expect(await states(calls)).toEqual(['too-large', 'waiting', 'full']);
    expect(store.asking).toHaveLength(1);
  });

  it.each(['cluster-full', 'partition-full'] as const)('gives slots and quota back on %s', async (reason) => {
    const { store, c } = setUp({ quota: { tokens: 10, per: '1h' } });
    const call = hold(c, { cost: 7 });
    expect(store.unanswered[0]!.request.onRoom).toBeUndefined();
    await store.refuse(1, reason);
    expect(call.state).toBe(reason);
    expect(c.status()).toMatchObject({ active: 0, quotaAvailable: 10, totals: { admitted: 0, rejected: 1 } });
    expect(vi.getTimerCount()).toBe(0);
  });

  it("starts a woken waiter in its caller's async context", async () => {
    const { store, c } = setUp(waits);
    const context = new AsyncLocalStorage<string>();
    const seen = context.run('caller', () => c.execute(() => context.getStore()));
    await store.refuse();
    await context.run('waker', () => store.wake());
    await store.grant();
    expect(await seen).toBe('caller');
  });

  it('aborts the signal when the lease is lost, and keeps the slot until the work ends', async () => {
    const { store, c } = setUp();
    const call = hold(c);
    await store.grant();
    [...store.leases][0]!.onLost();
    expect(call.permit.signal.reason.message).toBe(
      "The cluster lease of a call in compartment 'c' was lost.",
    );
    expect(c.status().active).toBe(1);
    await call.finish();
    expect(store.leases.size).toBe(0);
  });
});

describe('waiting', () => {
  it('asks for nothing until woken, then for as many as were granted in a row', async () => {
    const { store, c } = setUp(waits);
    const first = hold(c);
    await store.refuse();
    const rest = holdMany(9, c);
    await advance(900);
    expect(store.asking).toHaveLength(0);
    expect(c.status()).toMatchObject({ active: 0, queued: 10, state: 'saturated' });

    await store.wake();
    for (const together of [1, 1, 2, 4]) {
      expect(store.asking).toHaveLength(together);
      await store.grant(together);
    }
    await store.refuse(2);
    expect(await tally(first, rest)).toEqual({ running: 8, waiting: 2 });
    expect(store.asking).toHaveLength(0);
  });

  it.each([
    [undefined, 1000],
    [200, 200],
    [60_000, 1000],
  ])('asks again unwoken: told %s ms, after %s ms', async (hint, after) => {
    const { store, c } = setUp(waits);
    hold(c);
    await store.refuse(1, 'cluster-full', hint);
    await advance(after - 1);
    expect(store.asking).toHaveLength(0);
    await advance(1);
    expect(store.asking).toHaveLength(1);
  });

  it('does not miss a wake-up that overtakes its refusal', async () => {
    const { store, c } = setUp(waits);
    hold(c);
    store.unanswered[0]!.request.onRoom!();
    await store.refuse();
    expect(store.asking).toHaveLength(1);
  });

  it('asks again when a grant follows a refusal, since the grant used up the place', async () => {
    const { store, c } = setUp(waits);
    holdMany(2, c);
    await store.refuse();
    await store.grant();
    expect(store.asking).toHaveLength(1);
  });

  it('keeps the order of arrival when several are refused together', async () => {
    const { store, c } = setUp({ ...waits, maxConcurrentCalls: 3 });
    const order: number[] = [];
    const calls: Held[] = [];
    for (let i = 0; i < 5; i++) {
      calls.push(hold(c, {}, () => order.push(i)));
      await advance(1);
    }
    await store.refuse(3);
    // Each refusal frees a local slot, so later waiters may have asked too.
    await store.refuse(store.asking.length);
    await store.wake();
    while (order.length < 5) {
      await store.grant();
      await calls[order.at(-1)!]!.finish();
    }
    expect(order).toEqual([0, 1, 2, 3, 4]);
  });

  it('gives the turn to the highest priority', async () => {
    const { store, c } = setUp(waits);
    const normal = hold(c);
    await store.refuse();
    const critical = hold(c, { priority: 'critical' });
    await store.wake();
    await store.grant();
    expect(await states(normal, critical)).toEqual(['waiting', 'running']);
  });

  it('leaves the line and holds no timer once the last waiter has expired', async () => {
    const { store, c } = setUp({ maxWaitDuration: 300 });
    const call = hold(c);
    await store.refuse();
    await advance(300);
    expect(call.error).toMatchObject({ reason: 'cluster-full', waitedMs: 300 });
    expect([store.places.size, vi.getTimerCount()]).toEqual([0, 0]);
  });

  it('passes on a turn that a local limit keeps it from using', async () => {
    const { store, c } = setUp(waits);
    const call = hold(c);
    await store.refuse();
    c.resize({ maxConcurrentCalls: 0 });
    await store.wake();
    await advance(100);
    expect(store.places.size).toBe(0);
    c.resize({ maxConcurrentCalls: 1 });
    await store.grant();
    expect(call.state).toBe('running');
  });
});

describe.each(['grant', 'refuse', 'fail'] as const)(
  'while the store is being asked, and will %s',
  (answer) => {
    async function wokenWaiter(options: CompartmentOptions = {}) {
      const context = setUp({ maxWaitDuration: 500, ...options });
      const call = hold(context.c, { priority: 'low' });
      await context.store.refuse();
      await context.store.wake();
      context.store.places.clear();
      return { ...context, call };
    }

    async function leftovers({ store, c }: ReturnType<typeof setUp>) {
      await store[answer](store.asking.length);
      store.answersPings = true;
      await advance(500);
      const { active, queued, totals } = c.status();
      const held = active + queued + store.leases.size + store.places.size + vi.getTimerCount();
      return { held, ...totals };
    }

    it('the deadline passes', async () => {
      const context = await wokenWaiter();
      await advance(500);
      await context.store[answer]();
      const outcomes = { grant: 'running', refuse: 'cluster-full', fail: 'store-unavailable' };
      expect(context.call.state).toBe(outcomes[answer]);
      if (answer === 'grant') await context.call.finish();
      const admitted = Number(answer === 'grant');
      expect(await leftovers(context)).toEqual({ held: 0, admitted, rejected: 1 - admitted, cancelled: 0 });
    });

    it('the deadline passes, and 100 ms more', async () => {
      const context = await wokenWaiter();
      await advance(600);
      expect(context.call.error).toMatchObject({ reason: 'cluster-full', waitedMs: 600 });
      expect(await leftovers(context)).toEqual({ held: 0, admitted: 0, rejected: 1, cancelled: 0 });
    });

    it('a waiter cancels', async () => {
      const context = await wokenWaiter();
      await context.call.abort();
      expect(context.call.state).toBe('cancelled');
      expect(await leftovers(context)).toEqual({ held: 0, admitted: 0, rejected: 0, cancelled: 1 });
    });

    it('a newcomer cancels', async () => {
      const context = setUp(waits);
      const call = hold(context.c);
      await call.abort();
      expect(call.state).toBe('cancelled');
      expect(await leftovers(context)).toEqual({ held: 0, admitted: 0, rejected: 0, cancelled: 1 });
    });

    it('a higher priority displaces the waiter', async () => {
      const context = await wokenWaiter({ maxQueuedCalls: 1 });
      const critical = hold(context.c, { priority: 'critical' });
      expect(await states(context.call, critical)).toEqual(['cluster-full', 'waiting']);
      await critical.abort();
      expect(await leftovers(context)).toEqual({ held: 0, admitted: 0, rejected: 1, cancelled: 1 });
    });

    it.each(['waiter', 'newcomer'])('the registry closes on a %s', async (kind) => {
      const context = kind === 'waiter' ? await wokenWaiter() : setUp(waits);
      const call = 'call' in context ? (context.call as Held) : hold(context.c);
      const closing = context.registry.close();
      expect(await leftovers(context)).toEqual({ held: 0, admitted: 0, rejected: 1, cancelled: 0 });
      expect(call.state).toBe('closed');
      await closing;
    });
  },
);

describe('closing', () => {
  it('waits for the store to hear of the last release, but not for ever', async () => {
    const { store, registry, c } = setUp();
    const call = hold(c);
    await store.grant();
    store.releasing = deferred().promise;
    const closed = vi.fn();
    void registry.close().then(closed);
    await call.finish();
    await advance(999);
    expect(closed).not.toHaveBeenCalled();
    await advance(1);
    await settle();
    expect(closed).toHaveBeenCalled();
  });

  it('lets running work make a reentrant call, on the lease that it has', async () => {
    const { store, registry, c } = setUp({ reentrant: true });
    const closing = deferred();
    const result = c.execute(() => closing.promise.then(() => c.execute(() => 'inner')));
    await store.grant();
    void registry.close();
    closing.resolve();
    expect(await result).toBe('inner');
  });
});

describe('tenants', () => {
  it('lets others through, side by side, while one is over its limit', async () => {
    const { store, c } = setUp({ ...waits, maxQueuedCalls: 3, cluster: perTenant });
    const noisy = [hold(c, { partition: 'noisy' })];
    await store.refuse(1, 'partition-full');
    noisy.push(...holdMany(3, c, { partition: 'noisy' }));
    const quiet = ['a', 'b', 'c'].map((partition) => hold(c, { partition }));
    expect(store.asking).toEqual(['a', 'b', 'c']);
    await store.grant(3);
    expect(await tally(quiet)).toEqual({ running: 3 });
    expect(await tally(noisy)).toEqual({ waiting: 3, 'partition-full': 1 });

    await store.wake('noisy');
    expect(store.asking).toEqual(['noisy']);
  });

  it('asks for a tenant whose turn comes while the shared limit is full, and keeps that turn', async () => {
    const { store, c } = setUp({ ...waits, cluster: perTenant });
    hold(c, { partition: 'a' });
    await store.refuse(1, 'partition-full');
    hold(c, { partition: 'b' });
    await store.refuse();
    await store.wake('a');
    expect(store.asking).toEqual(['a']);
    await store.refuse();
    await advance(1000);
    expect(store.places.size).toBe(2);
    expect(store.asking).toEqual(['a']);
  });

  it('forgets a tenant whose waiters have gone, while others still wait', async () => {
    const { store, c } = setUp({ ...waits, cluster: perTenant });
    const [gone] = ['gone', 'stays'].map((partition) => hold(c, { partition }));
    await store.refuse(2, 'partition-full');
    await gone!.abort();
    await advance(1100);
    expect([...store.places].map(({ partition }) => partition)).toEqual(['stays']);
  });
});

describe('a parent with a cluster limit', () => {
  it("takes the child's lease and then the parent's, and gives the first back on a refusal", async () => {
    const { store, registry } = setUp({}, { child: { parent: 'c', cluster: strict } });
    const call = hold(registry.get('child'));
    expect(store.asking).toEqual(['child']);
    await store.grant();
    expect(store.asking).toEqual(['c']);
    await store.refuse();
    expect([call.state, store.leases.size]).toEqual(['cluster-full', 0]);
  });

  it('gives a refused child its turn back, so that siblings alternate', async () => {
    const child = { ...waits, parent: 'c' };
    const { store, registry } = setUp({}, { x: child, y: child });
    const order: string[] = [];
    const call = (name: string) => hold(registry.get(name), {}, () => order.push(name));
    call('x');
    await store.refuse();
    for (const name of 'xxxxyyyyy') call(name);
    while (order.length < 4) {
      await store.wake();
      await store.grant();
      await store.refuse();
    }
    expect(order.join('')).toBe('xyxy');
  });

  it("sends one waiter, not all, when the parent's turn comes", async () => {
    const { store, registry } = setUp({}, { child: { ...waits, parent: 'c', cluster: strict } });
    hold(registry.get('child'));
    await store.grant();
    await store.refuse();
    holdMany(5, registry.get('child'));
    await store.wake();
    expect(store.asking).toEqual(['child']);
  });

  it("does not skip the parent's onUnavailable when it goes down while the child is asked", async () => {
    const { store, registry, c } = setUp({}, { child: { parent: 'c', cluster: lenient } });
    const calls = [hold(c), hold(registry.get('child'))];
    await store.fail();
    await store.grant();
    expect(await states(calls)).toEqual(['store-unavailable', 'store-unavailable']);
    expect(store.leases.size).toBe(0);
  });
});

describe('a store that is down', () => {
  it("'reject' refuses waiters and new calls, shows it, and recovers unaided", async () => {
    const { store, registry, c } = setUp(waits);
    const events = eventsOf(registry);
    const waiters = [hold(c)];
    await store.refuse();
    waiters.push(hold(c));
    await advance(2000);
    await settle();
    expect(await tally(waiters, hold(c))).toEqual({ 'store-unavailable': 3 });
    expect(store.asking).toHaveLength(1);
    await advance(5000);
    expect(c.status().cluster).toEqual({ limit: 10, store: 'down' });

    store.answersPings = true;
    await advance(500);
    expect(c.status().cluster).toEqual({ limit: 10, store: 'up' });
    expect(events.filter(({ type }) => type === 'store-changed')).toMatchObject([
      { store: 'down' },
      { store: 'up' },
    ]);
    expect(vi.getTimerCount()).toBe(0);
  });

  it('treats a store that throws as down', async () => {
    const { store, c } = setUp();
    vi.spyOn(store, 'acquire').mockImplementation(() => {
      throw new Error('broken');
    });
    expect(await states(hold(c))).toEqual(['store-unavailable']);
  });

  it.each(['grant', 'refuse'] as const)('undoes a %s that comes too late', async (answer) => {
    const { store, c } = setUp(waits);
    const call = hold(c);
    await advance(1000);
    expect(await states(call)).toEqual(['store-unavailable']);
    await store[answer]();
    expect([store.leases.size, store.places.size]).toEqual([0, 0]);
  });

  it('keeps the local limit, counting calls that have a lease, and admits the earliest', async () => {
    const { store, c } = setUp({ cluster: lenient });
    const leased = hold(c);
    await store.grant();
    const calls = holdMany(3, c);
    await store.fail(3);
    expect(await states(calls)).toEqual(['running', 'store-unavailable', 'store-unavailable']);
    await leased.finish();
    expect(await states(holdMany(2, c))).toEqual(['running', 'store-unavailable']);
    expect(store.asking).toHaveLength(0);
  });

  it('lets waiters wait for the local limit, and counts running calls first once it is back', async () => {
    const { store, c } = setUp({ ...waits, cluster: lenient });
    const calls = holdMany(4, c);
    await store.fail(4);
    await calls[0]!.finish();
    expect(await states(calls)).toEqual(['done', 'running', 'running', 'waiting']);

    store.answersPings = true;
    await advance(500);
    expect(store.unanswered.map(({ request }) => request.alreadyRunning)).toEqual([true, true, false]);
    await calls[1]!.finish();
    await store.grant(3);
    expect(store.leases.size).toBe(2);
    for (const call of calls) await call.finish();
    expect(store.leases.size).toBe(0);
  });
});
