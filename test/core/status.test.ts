import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, test, vi } from 'vitest';
import { settle } from '../support/async.js';
import {
  advance,
  attempt,
  compartmentWith,
  eventsOf,
  family,
  hold,
  holdMany,
  states,
  useFakeClock,
} from './support.js';

useFakeClock();

describe('status', () => {
  test('is plain JSON that counts each call once', async () => {
    const { registry, c } = family({
      server: {},
      c: {
        parent: 'server',
        reservedCalls: 1,
        maxConcurrentCalls: 2,
        maxQueuedCalls: 2,
        maxWaitDuration: '1s',
      },
    });
    await settle();
    await holdMany(5, c)[2]!.abort();
    await advance(300);
    expect(JSON.parse(JSON.stringify(registry.status())).c).toEqual({
      state: 'saturated',
      limit: 2,
      active: 2,
      available: 0,
      queued: 1,
      totals: { admitted: 2, rejected: 1, cancelled: 1 },
      rejectedBy: { full: 1 },
      maxConcurrentCalls: 2,
      maxQueuedCalls: 2,
      mode: 'enforce',
      saturatedForMs: 300,
      oldestCallMs: 300,
      parent: 'server',
      reservedCalls: 1,
    });
    expect(registry.status().server).toMatchObject({ active: 2, available: 23, oldestCallMs: 300 });
  });

  test("is saturated for a second after a refusal, but not by being full or by one tenant's refusal", async () => {
    const compartment = compartmentWith({ maxConcurrentCalls: 1, partitions: { maxConcurrentCalls: 1 } });
    expect(await states(holdMany(2, compartment))).toEqual(['running', 'partition-full']);
    expect(compartment.status().state).toBe('available');
    await attempt(compartment, { partition: 'other' });
    await advance(999);
    expect(compartment.status().state).toBe('saturated');
    await advance(1);
    expect(compartment.status()).toMatchObject({ state: 'available', saturatedForMs: 0 });
  });

  test('stays saturated without a break when the last waiter expires', async () => {
    const compartment = compartmentWith({ maxConcurrentCalls: 0, maxWaitDuration: '5s' });
    hold(compartment);
    await advance(5500);
    expect(compartment.status().saturatedForMs).toBe(5500);
  });

  test('gives the age of the oldest call that still runs', async () => {
    const compartment = compartmentWith();
    const calls = [];
    for (let index = 0; index < 3; index++) {
      calls.push(hold(compartment));
      await advance(100);
    }
    const ages = [];
    for (const index of [1, 0, 2]) {
      await calls[index]!.finish();
      ages.push(compartment.status().oldestCallMs);
    }
    expect(ages).toEqual([300, 100, 0]);
  });

  test('names the five busiest tenants, and only on request', () => {
    const { registry, c } = family({
      c: { maxConcurrentCalls: 100, maxWaitDuration: 1, partitions: { maxConcurrentCalls: 5 } },
    });
    for (let size = 1; size <= 6; size++) holdMany(size, c, { partition: `tenant${size}` });
    holdMany(7, c);
    expect(JSON.stringify(registry.status())).not.toContain('tenant');
    expect(registry.status({ partitions: true }).c!.partitions).toEqual([
      { partition: null, active: 5, queued: 2 },
      { partition: 'tenant6', active: 5, queued: 1 },
      ...[5, 4, 3].map((active) => ({ partition: `tenant${active}`, active, queued: 0 })),
    ]);
  });
});

describe('events', () => {
  test('tell what became of each call', async () => {
    const { registry, c } = family({
      c: { maxConcurrentCalls: 1, maxWaitDuration: 100, maxCallDuration: 120 },
    });
    const events = eventsOf(registry);
    const [first, cancelled] = holdMany(3, c, { partition: 'a', priority: 'low' });
    await advance(50);
    await cancelled!.abort();
    hold(c);
    await advance(80);
    await first!.finish();
    const about = { compartment: 'c', partition: 'a', priority: 'low' };
    expect(events).toEqual([
      { type: 'admitted', waitedMs: 0, ...about },
      { type: 'saturated', compartment: 'c' },
      { type: 'cancelled', waitedMs: 50, ...about },
      { type: 'rejected', reason: 'full', waitedMs: 100, ...about },
      { type: 'timed-out', ...about },
      { type: 'released', heldMs: 130, ...about },
      { type: 'admitted', waitedMs: 80, compartment: 'c', priority: 'normal' },
    ]);
  });

  test('tell of changes, once each', async () => {
    const { registry, c } = family({
      c: { circuitBreaker: { slidingWindowSize: 1, permittedNumberOfCallsInHalfOpenState: 1 } },
    });
    const events = eventsOf(registry);
    await hold(c).throw();
    await advance(10_000);
    await attempt(c);
    c.resize({ maxConcurrentCalls: 0 });
    await states(holdMany(50, c));
    expect(events.filter((event) => !('priority' in event))).toEqual([
      ...['open', 'half-open', 'closed'].map((circuit) => ({
        type: 'circuit-changed',
        compartment: 'c',
        circuit,
      })),
      { type: 'resized', compartment: 'c', maxConcurrentCalls: 0 },
      { type: 'saturated', compartment: 'c' },
    ]);
  });

  test('reach each listener for as long as it is subscribed', async () => {
    const { registry, c } = family({ c: {} });
    const call = hold(c);
    const [brief, steady] = [vi.fn(), vi.fn()];
    const subscription = registry.events.subscribe(brief);
    registry.events.subscribe(steady);
    await call.finish();
    subscription.unsubscribe();
    await attempt(c);
    expect([brief.mock.calls.length, steady.mock.calls.length]).toEqual([1, 3]);
  });

  test("come in the waiter's own async context", async () => {
    const storage = new AsyncLocalStorage<string>();
    const { registry, c } = family({ c: { maxConcurrentCalls: 1, maxWaitDuration: 100 } });
    const seen: string[] = [];
    const first = hold(c);
    registry.events.subscribe(
      ({ type }) => /admitted|rejected/.test(type) && seen.push(`${storage.getStore()} ${type}`),
    );
    for (const name of 'AB') storage.run(name, () => hold(c));
    await first.finish();
    await advance(100);
    expect(seen).toEqual(['A admitted', 'B rejected']);
  });

  test('a listener that makes a call on a release does not pass the waiters', async () => {
    const { registry, c } = family({ c: { maxConcurrentCalls: 1, maxWaitDuration: 100 } });
    const calls = holdMany(2, c);
    registry.events.subscribe(({ type }) => type === 'released' && calls.push(hold(c)));
    await calls[0]!.finish();
    expect(await states(calls)).toEqual(['done', 'running', 'waiting']);
  });
});
