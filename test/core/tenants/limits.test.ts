import type { CallOptions, Compartment, CompartmentOptions } from 'nestjs-bulkhead';
import { describe, expect, test, vi } from 'vitest';
import { Job } from '../../../lib/core/extension.js';
import { Random } from '../property/random.mjs';
import {
  advance,
  attempt,
  compartmentWith,
  eventsOf,
  family,
  hold,
  holdMany,
  states,
  tally,
  useFakeClock,
  useLog,
} from '../support.js';

useFakeClock();
const log = useLog();

const [A, B] = [{ partition: 'a' }, { partition: 'b' }];
const job = (c: Compartment, options: CallOptions) => new Job().run(() => hold(c, options));
const perSecond = (tokens: number) => ({ tokens, per: 1000 });
const circuitBreaker = {
  minimumNumberOfCalls: 2,
  waitDurationInOpenState: 5000,
  permittedNumberOfCallsInHalfOpenState: 1,
};

async function fail(c: Compartment, options: CallOptions, times = 2) {
  for (let count = 0; count < times; count++) await hold(c, options).throw();
}

describe('plans', () => {
  const partitions = { maxConcurrentCalls: 1, plans: { free: {}, pro: { maxConcurrentCalls: 3 } } };
  const [FREE, PRO] = ['free', 'pro'].map((plan) => ({ ...A, plan }));

  test('lie between partitions and overrides, key by key', async () => {
    const c = compartmentWith({
      partitions: {
        maxConcurrentCalls: 1,
        maxQueuedCalls: 7,
        plans: { pro: { maxConcurrentCalls: 3, share: 2, quota: perSecond(10) } },
        overrides: { a: { share: 5 } },
      },
    });
    expect(await tally(holdMany(4, c, PRO))).toEqual({ running: 3, 'partition-full': 1 });
    expect(c.partitionStatus('a')).toEqual({
      ...PRO,
      maxConcurrentCalls: 3,
      maxQueuedCalls: 7,
      share: 5,
      quota: perSecond(10),
      quotaAvailable: 7,
      active: 3,
      queued: 0,
    });
    const plain = { maxConcurrentCalls: 1, maxQueuedCalls: 7, share: 1, active: 0, queued: 0 };
    expect(c.partitionStatus('b')).toEqual({ ...B, ...plain });
  });

  test('come from the latest call that named one, even a refused one or one that has ended', async () => {
    const c = compartmentWith({ partitions });
    await attempt(c, PRO);
    const calls = holdMany(2, c, A);
    expect([await attempt(c, FREE), await attempt(c, A)]).toEqual(['partition-full', 'partition-full']);
    expect(await states(calls)).toEqual(['running', 'running']);
  });

  test('start the waiters first on an upgrade, whatever plan those named', async () => {
    const c = compartmentWith({ maxWaitDuration: '1s', partitions });
    const calls = [...holdMany(3, c, FREE), hold(c, PRO)];
    expect(await states(calls)).toEqual(['running', 'running', 'running', 'waiting']);
    expect(c.partitionStatus('a').plan).toBe('pro');
  });

  test('refuse a waiter that a downgrade has made too large, and cut a job to fit', async () => {
    const { child } = family({ top: { partitions }, child: { parent: 'top', maxWaitDuration: '1s' } });
    const first = hold(child, PRO);
    const heavy = [hold(child, { ...PRO, weight: 3 }), job(child, { ...PRO, weight: 3 })];
    await hold(child, FREE).abort();
    await first.finish();
    expect(await states(heavy)).toEqual(['too-large', 'running']);
  });

  test('leave a job the weight that its own plan allows', async () => {
    const c = compartmentWith({ partitions });
    await attempt(c, FREE);
    job(c, { ...PRO, weight: 3 });
    expect(c.partitionStatus('a').active).toBe(3);
  });

  test('keep what was spent, also by way of a plan with no quota', async () => {
    const plans = { free: { quota: perSecond(2) }, pro: { quota: perSecond(10) }, staff: {} };
    const c = compartmentWith({ partitions: { plans } });
    await attempt(c, { ...FREE, cost: 2 });
    await attempt(c, PRO);
    expect(c.partitionStatus('a').quotaAvailable).toBe(7);
    expect(await attempt(c, { ...A, plan: 'staff', cost: 100 })).toBe('admitted');
    expect(await attempt(c, FREE)).toBe('partition-quota-exhausted');
  });

  test('block a tenant for no longer than the lower quota would, and refill nothing on the way back', async () => {
    const plans = { free: { quota: perSecond(2) }, pro: { quota: { tokens: 1000, per: 100_000 } } };
    const c = compartmentWith({ partitions: { plans } });
    await attempt(c, { ...PRO, cost: 1000 });
    expect(await attempt(c, FREE)).toBe('partition-quota-exhausted');
    await advance(500);
    expect(await attempt(c, FREE)).toBe('admitted');
    await advance(4500);
    await attempt(c, B);
    await attempt(c, { ...PRO, cost: 0 });
    expect(c.partitionStatus('a').quotaAvailable).toBe(52);
  });

  test('change in a child and its parent at once', async () => {
    const limits = (free: number, pro: number) => ({
      plans: { free: { maxConcurrentCalls: free }, pro: { maxConcurrentCalls: pro } },
    });
    const { c } = family({
      top: { partitions: limits(1, 4) },
      c: { parent: 'top', maxWaitDuration: '1m', partitions: { ...limits(4, 1), maxQueuedCalls: 9 } },
    });
    const calls = [hold(c, PRO), hold(c, PRO), hold(c, FREE)];
    expect(await states(...calls)).toEqual(['running', 'waiting', 'waiting']);
  });

  test('that are unknown give the plain limits and one warning; without plans, none', async () => {
    const c = compartmentWith({ partitions });
    await attempt(c, PRO);
    expect(await tally(holdMany(2, c, { ...A, plan: 'gold' }))).toEqual({ running: 1, 'partition-full': 1 });
    await advance(60_000);
    await attempt(c, { ...B, plan: 'gold' });
    await attempt(compartmentWith({ partitions: {} }), { ...B, plan: 'silver' });
    expect(log).toEqual([expect.stringContaining('has no plan "gold"')]);
  });

  test('apply to a call although no idle tenant is remembered', async () => {
    const c = compartmentWith({ partitions: { ...partitions, maxRemembered: 0 } });
    expect(await states(hold(c, { ...PRO, weight: 2 }), hold(c, A))).toEqual(['running', 'running']);
  });

  test('are observed', async () => {
    const c = compartmentWith({ mode: 'observe', partitions });
    expect(await tally(holdMany(5, c, PRO))).toEqual({ running: 5 });
    expect([c.status().wouldReject, c.partitionStatus('a').plan]).toEqual([2, 'pro']);
  });
});

describe("a tenant's quota", () => {
  const withQuota = (tokens: number, options?: CompartmentOptions) =>
    compartmentWith({ partitions: { quota: perSecond(tokens) }, ...options });

  test('refuses that tenant alone, with 429 and the exact time', async () => {
    const c = withQuota(2);
    const calls = [...holdMany(3, c, A), hold(c, B), hold(c, { ...B, cost: 3 })];
    expect(await states(calls)).toEqual([
      'running',
      'running',
      'partition-quota-exhausted',
      'running',
      'too-large',
    ]);
    expect([calls[2]!.error.getStatus(), calls[2]!.error.retryAfterMs]).toEqual([429, 500]);
    expect(c.status().state).toBe('available');
  });

  test('lets its waiters start in order as tokens come, while others pass', async () => {
    const c = withQuota(10, { maxWaitDuration: 700 });
    const calls = [10, 5, 1].map((cost) => hold(c, { ...A, cost }));
    const late = hold(c, { ...A, cost: 8 });
    expect(await attempt(c, B)).toBe('admitted');
    expect([late.error.retryAfterMs, c.status().state]).toEqual([1400, 'available']);
    await advance(499);
    expect(await states(calls)).toEqual(['running', 'waiting', 'waiting']);
    await advance(1);
    expect(await states(calls)).toEqual(['running', 'running', 'waiting']);
    await advance(100);
    expect([await tally(calls), vi.getTimerCount()]).toEqual([{ running: 3 }, 0]);
  });

  test('keeps its tokens for a costly waiter of a higher priority, until that one leaves', async () => {
    const c = withQuota(10, { maxWaitDuration: '5s' });
    hold(c, { ...A, cost: 10 });
    const cheap = holdMany(3, c, { ...A, priority: 'low' });
    const [first, second] = holdMany(2, c, { ...A, cost: 5 });
    await advance(800);
    expect([first!.state, await tally(cheap)]).toEqual(['running', { waiting: 3 }]);
    await second!.abort();
    expect(await tally(cheap)).toEqual({ running: 3 });
  });

  test('starts a waiter whose token comes at its deadline', async () => {
    const calls = holdMany(2, withQuota(1, { maxWaitDuration: 1000 }), A);
    await advance(1000);
    expect(await tally(calls)).toEqual({ running: 2 });
  });

  test('does not let its waiters fill the queue', async () => {
    const c = withQuota(1, { maxConcurrentCalls: 1, maxWaitDuration: '5s', maxQueuedCalls: 12 });
    const floods = [holdMany(50, c, A), holdMany(50, c, { partition: 'c', cost: 1 })];
    expect(await tally(floods[0]!)).toEqual({ running: 1, waiting: 6, 'partition-quota-exhausted': 43 });
    const quiet = hold(c, B);
    await floods[0]![0]!.finish();
    await floods[1]![0]!.finish();
    expect(quiet.state).toBe('running');
  });

  test('follows setCost', async () => {
    const c = withQuota(10, { maxWaitDuration: '5s' });
    const [first, second] = holdMany(2, c, { ...A, cost: 10 });
    first!.permit.setCost(0);
    expect(second!.state).toBe('running');
    await second!.finish();
    first!.permit.setCost(15);
    await first!.finish();
    expect(c.partitionStatus('a').quotaAvailable).toBe(-15);
  });

  test('loses no job, however much it costs', async () => {
    const c = withQuota(1);
    const jobs = [1, 3, 1].map((cost) => job(c, { ...A, cost }));
    await advance(3999);
    expect(await states(jobs)).toEqual(['running', 'running', 'waiting']);
    await advance(1);
    expect(await tally(jobs)).toEqual({ running: 3 });
  });

  test('comes, changes and goes with configure, while calls wait', async () => {
    const c = compartmentWith({ maxConcurrentCalls: 1, maxWaitDuration: '1m' });
    const calls = holdMany(4, c, A);
    c.configure({ maxConcurrentCalls: 9, partitions: { overrides: { a: { quota: perSecond(1) } } } });
    expect(await tally(calls)).toEqual({ running: 2, waiting: 2 });
    c.configure({ partitions: { overrides: { a: { quota: perSecond(2) } } } });
    expect(await tally(calls)).toEqual({ running: 3, waiting: 1 });
    c.configure({ partitions: null });
    expect(await tally(calls)).toEqual({ running: 4 });
    for (const call of calls) await call.finish();
    expect([c.status().active, vi.getTimerCount()]).toEqual([0, 0]);
  });

  describe('of a parent', () => {
    function children(cheapWaitMs: number, more: CompartmentOptions = {}) {
      return family({
        top: { partitions: { quota: perSecond(10) } },
        cheap: { parent: 'top', maxWaitDuration: cheapWaitMs },
        costly: { parent: 'top', maxWaitDuration: '1m', ...more },
      });
    }

    /** Calls for twice the refill, for `ms`. Gives the number that started. */
    async function stream(ms: number, call: (work: () => void) => Promise<unknown>) {
      let starts = 0;
      for (let time = 0; time < ms; time += 50) {
        call(() => starts++).catch(() => {});
        await advance(50);
      }
      return starts;
    }

    test.each([0, 60_000].flatMap((waitMs) => [5, 10].map((cost) => [cost, waitMs] as const)))(
      'lets a call that costs %i start beside cheap calls of a sibling, which wait %i ms',
      async (cost, waitMs) => {
        const { cheap, costly } = children(waitMs);
        holdMany(12, cheap, A);
        const call = hold(costly, { ...A, cost });
        await stream(cost * 100 + 200, (work) => cheap.execute(work, A));
        expect([call.state, await attempt(cheap, B)]).toEqual(['running', 'admitted']);
      },
    );

    test.each(['normal', 'critical'] as const)(
      'lets a costly %s job start beside cheap jobs',
      async (priority) => {
        const { cheap, costly } = children(0);
        await attempt(cheap, { ...A, cost: 10 });
        job(cheap, A);
        const call = job(costly, { ...A, cost: 8, priority });
        await stream(1000, (work) => new Job().run(() => cheap.execute(work, A)));
        expect(call.state).toBe('running');
      },
    );

    test('keeps the tokens that a call has waited for until its slot is free, and no more', async () => {
      const { cheap, costly } = children(60_000, { maxConcurrentCalls: 1 });
      const other = hold(costly, B);
      await attempt(cheap, { ...A, cost: 10 });
      const call = hold(costly, { ...A, cost: 5 });
      expect(await stream(2020, (work) => cheap.execute(work, A))).toBe(15);
      await other.finish();
      expect(call.state).toBe('running');
    });

    test('lets others pass a waiter that must now leave its tokens to a more urgent one', async () => {
      const { cheap, costly } = children(60_000, { maxConcurrentCalls: 2 });
      await attempt(cheap, { ...A, cost: 7 });
      hold(costly, B);
      const calls = [hold(costly, { ...A, weight: 2 }), hold(costly, B)];
      expect(await states(...calls)).toEqual(['waiting', 'waiting']);
      hold(cheap, { ...A, cost: 9, priority: 'critical' });
      expect(await states(...calls)).toEqual(['waiting', 'running']);
    });

    test('keeps the order of cheap calls when an adaptive queue puts another call first', async () => {
      const { cheap, costly } = children(60_000, { queueOrder: 'adaptive', maxConcurrentCalls: 1 });
      hold(costly, B);
      await attempt(cheap, { ...A, cost: 10 });
      hold(costly, { ...A, cost: 9 });
      const first = hold(cheap, A);
      await advance(300);
      hold(costly, A);
      expect(await states(first, hold(cheap, A))).toEqual(['waiting', 'waiting']);
    });

    test("lets a costly call start beside the newest calls of a sibling's adaptive queue", async () => {
      const { cheap, costly } = children(60_000);
      cheap.configure({ queueOrder: 'adaptive' });
      await attempt(cheap, { ...A, cost: 10 });
      const [, call] = [hold(cheap, { ...A, cost: 9 }), hold(costly, { ...A, cost: 5 })];
      await stream(1500, (work) => cheap.execute(work, A));
      expect(call.state).toBe('running');
    });

    test('frees the tokens of a call that an override keeps out', async () => {
      const { cheap, costly, registry } = children(60_000);
      await attempt(cheap, { ...A, cost: 7 });
      const calls = [hold(costly, { ...A, cost: 9, weight: 2 }), hold(cheap, A)];
      await registry.fleet.override('costly', { maxConcurrentCalls: 1 });
      expect(await states(...calls)).toEqual(['waiting', 'running']);
    });

    test('does not let costly calls starve the cheap ones', async () => {
      const { cheap, costly } = children(60_000);
      holdMany(12, costly, { ...A, cost: 5 });
      expect(await stream(3000, (work) => cheap.execute(work, A))).toBeGreaterThanOrEqual(4);
    });

    test.each([hold, job])('frees the tokens of a call that gives up', async (make) => {
      const { cheap, costly } = children(60_000);
      await attempt(cheap, { ...A, cost: 7 });
      const [first, second] = [make(costly, { ...A, cost: 9 }), make(cheap, A)];
      expect(await states(first, second)).toEqual(['waiting', 'waiting']);
      await first.abort();
      expect(second.state).toBe('running');
    });
  });

  test.each([1, 2, 3, 4, 5, 6])('is neither passed nor wasted over children, with seed %i', async (seed) => {
    const random = new Random(seed);
    const child = { parent: 'top', maxWaitDuration: '1h', fairness: random.pick(['turns', 'time']) };
    const { top, x, y } = family({
      top: { maxWaitDuration: '1h', partitions: { quota: perSecond(4), share: random.pick([undefined, 2]) } },
      x: child,
      y: child,
    });
    const hasJobs = seed % 2 === 0;
    const calls = [];
    const began = performance.now();
    const tenants = [0, 1, 2].map(() => ({ asked: 0, spent: 0, lastAt: 0, excess: 0 }));
    for (let count = 0; count < 90; count++) {
      const [partition, cost] = [random.between(0, 2), random.pick([0.5, 1, 2])];
      const tenant = tenants[partition]!;
      const work = () => {
        tenant.lastAt = performance.now() - began;
        tenant.excess = Math.max(tenant.excess, (tenant.spent += cost) - 4 - tenant.lastAt / 250);
      };
      const options = { partition, cost, priority: random.pick(['critical', 'normal', 'low']) };
      const start = () => random.pick([top, x, y]).execute(work, options);
      tenant.asked += cost;
      calls.push(hasJobs && random.chance(0.3) ? new Job().run(start) : start());
    }
    await advance(20_000);
    await Promise.all(calls);
    for (const { asked, spent, lastAt, excess } of tenants) {
      expect(spent).toBe(asked);
      expect(excess).toBeLessThan(1e-6);
      // Jobs leave up to half of the bucket to requests.
      expect(lastAt).toBeLessThan((asked - (hasJobs ? 2 : 4)) * 250 + 5);
    }
    expect(vi.getTimerCount()).toBe(0);
  });
});

describe("a tenant's breaker", () => {
  test('opens for that tenant alone, with no event, and closes after a probe', async () => {
    const { c, registry } = family({ c: { partitions: { circuitBreaker } } });
    const events = eventsOf(registry);
    await attempt(c, A);
    await fail(c, A, 1);
    const refused = hold(c, A);
    expect([await attempt(c, B), ...(await states(refused))]).toEqual(['admitted', 'partition-circuit-open']);
    expect([refused.error.getStatus(), refused.error.retryAfterMs]).toEqual([503, 5000]);
    expect([c.partitionStatus('a').circuit, c.status().state]).toEqual(['open', 'available']);
    await advance(5000);
    const probe = hold(c, A);
    expect(await attempt(c, A)).toBe('partition-circuit-open');
    await probe.finish();
    expect(c.partitionStatus('a').circuit).toBe('closed');
    expect(events.filter(({ type }) => type === 'circuit-changed' || type === 'saturated')).toEqual([]);
  });

  test('refuses its waiters in every child as it opens, and keeps its jobs for later', async () => {
    const { top, child } = family({
      top: { maxConcurrentCalls: 1, partitions: { circuitBreaker } },
      child: { parent: 'top', maxWaitDuration: '1m' },
    });
    await fail(top, A, 1);
    const last = hold(top, A);
    const [other, waiter, ...jobs] = [hold(child, B), hold(child, A), job(child, A), job(child, A)];
    await last.throw();
    expect(await states(other, waiter)).toEqual(['running', 'partition-circuit-open']);
    top.resize({ maxConcurrentCalls: 5 });
    await advance(4999);
    expect(await states(jobs)).toEqual(['waiting', 'waiting']);
    await advance(1);
    expect(await states(jobs)).toEqual(['running', 'waiting']);
    await jobs[0]!.finish();
    expect(jobs[1]!.state).toBe('running');
  });

  test('counts calls that hang past maxCallDuration, and stays open through configure', async () => {
    const c = compartmentWith({ maxCallDuration: 100, partitions: { circuitBreaker } });
    const hung = holdMany(2, c, A);
    await advance(100);
    c.configure({ partitions: { maxConcurrentCalls: 9 } });
    expect(await attempt(c, A)).toBe('partition-circuit-open');
    c.configure({ partitions: { circuitBreaker: false } });
    await hung[0]!.finish();
    expect(await attempt(c, A)).toBe('admitted');
  });
});

describe('partitionStatus', () => {
  const child = { parent: 'top', maxConcurrentCalls: 2, maxWaitDuration: '1s' } as const;
  const PRO = { ...A, plan: 'pro' };

  test('counts calls without partitions too', () => {
    const { top, one } = family({ top: {}, one: child });
    for (const call of [{ ...A, weight: 2 }, A, B]) hold(one, call);
    hold(top, A);
    expect([one, top].map((level) => level.partitionStatus('a'))).toEqual([
      { ...A, active: 2, queued: 1 },
      { ...A, active: 3, queued: 1 },
    ]);
  });

  test("gives a child the limits and the tenant's pause of its parent", async () => {
    const partitions = { plans: { pro: { maxConcurrentCalls: 3 } } };
    const { top, one } = family({ top: { partitions, obeyRetryAfter: true }, one: child });
    for (const level of [top, one]) hold(level, PRO);
    await top.execute(() => new Response('', { status: 429, headers: { 'retry-after': '2' } }), A);
    const limits = { maxConcurrentCalls: 3, share: 1, pausedForMs: 2000 };
    expect(one.partitionStatus('a')).toEqual({ ...PRO, ...limits, active: 1, queued: 0 });
  });
});

describe('maxRemembered', () => {
  const isOpen = (c: Compartment) => (key: string) => c.partitionStatus(key).circuit === 'open';

  test('forgets the longest idle, which a tenant that is being refused is not', async () => {
    const c = compartmentWith({ partitions: { circuitBreaker, maxRemembered: 2 } });
    await fail(c, A);
    await fail(c, B);
    await attempt(c, A);
    await fail(c, { partition: 'c' });
    expect(['a', 'b', 'c'].filter(isOpen(c))).toEqual(['a', 'c']);
    c.configure({ partitions: { maxRemembered: 1 } });
    expect(['a', 'b', 'c'].filter(isOpen(c))).toEqual(['c']);
  });

  test('is not used up by healthy tenants, nor by those whose quota has filled up', async () => {
    const c = compartmentWith({ partitions: { circuitBreaker, quota: perSecond(10), maxRemembered: 2 } });
    await fail(c, A);
    for (let key = 0; key < 10; key++) await attempt(c, { partition: key }).then(() => advance(100));
    expect(isOpen(c)('a')).toBe(true);
  });

  test('never forgets a tenant that has a call', async () => {
    const c = compartmentWith({ partitions: { quota: perSecond(1), maxRemembered: 0 } });
    hold(c, A);
    await attempt(c, B);
    expect([await attempt(c, A), await attempt(c, B)]).toEqual(['partition-quota-exhausted', 'admitted']);
  });
});

test("waiters that their own tenant's limit blocks do not saturate even a full compartment", async () => {
  const c = compartmentWith({
    maxConcurrentCalls: 2,
    maxWaitDuration: '1s',
    partitions: { maxConcurrentCalls: 1 },
  });
  await states(hold(c, A), hold(c, B), hold(c, A));
  expect(c.status().state).toBe('available');
  hold(c, { partition: 'c' });
  expect(c.status().state).toBe('saturated');
});
