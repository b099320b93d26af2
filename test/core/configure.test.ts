import { BulkheadRegistry } from 'nestjs-bulkhead';
import { expect, test } from 'vitest';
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
} from './support.js';

useFakeClock();

test('has tells which compartments exist', () => {
  const { registry } = family({ a: {} });
  expect(['a', 'b', 'constructor'].map((name) => registry.has(name))).toEqual([true, false, false]);
});

test('waiters, running calls, totals, spent quota and an open breaker stay', async () => {
  const { c, child } = family({
    c: { maxConcurrentCalls: 2, maxWaitDuration: '1s', quota: { tokens: 10, per: '1h' } },
    child: { parent: 'c', circuitBreaker: { slidingWindowSize: 1 } },
  });
  await hold(child).throw();
  const calls = holdMany(4, c);
  c.configure({ maxConcurrentCalls: 3, quota: { tokens: 20 } });
  child.configure({ circuitBreaker: { failureRateThreshold: 90 } });
  expect(await tally(calls)).toEqual({ running: 3, waiting: 1 });
  expect(c.status()).toMatchObject({ quotaAvailable: 16, totals: { admitted: 3 } });
  expect(child.status().circuit).toBe('open');
});

test('an object merges one level down, and null removes a key, also one from defaults', async () => {
  const registry = new BulkheadRegistry({ defaults: { quota: { tokens: 100, per: '1h' } } });
  const c = registry.create('c', {
    partitions: { maxConcurrentCalls: 1, overrides: { big: { maxConcurrentCalls: 3 } } },
  });
  c.configure({ partitions: { maxConcurrentCalls: 2 }, quota: null });
  expect([
    await tally(holdMany(4, c, { partition: 'big' })),
    await tally(holdMany(4, c, { partition: 'small' })),
  ]).toEqual([
    { running: 3, 'partition-full': 1 },
    { running: 2, 'partition-full': 2 },
  ]);
  expect(c.status().quotaAvailable).toBeUndefined();
  c.configure({ partitions: { maxConcurrentCalls: null } });
  expect([await attempt(c, { partition: 'big' }), await attempt(c, { partition: 'small' })]).toEqual([
    'partition-full',
    'admitted',
  ]);
});

test("raising or removing a tenant's limit starts its waiters", async () => {
  const c = compartmentWith({ maxWaitDuration: '1s', partitions: { maxConcurrentCalls: 1 } });
  const calls = holdMany(3, c, { partition: 'acme' });
  c.configure({ partitions: { overrides: new Map([['acme', { maxConcurrentCalls: 2 }]]) } });
  expect(await states(calls)).toEqual(['running', 'running', 'waiting']);
  c.configure({ partitions: null });
  expect(await tally(calls)).toEqual({ running: 3 });
});

test('a shorter wait applies to new waiters, which then expire before older ones', async () => {
  const c = compartmentWith({ maxConcurrentCalls: 0, maxWaitDuration: 1000 });
  const older = hold(c);
  c.configure({ maxWaitDuration: 100 });
  const newer = hold(c);
  await advance(100);
  expect(await states(older, newer)).toEqual(['waiting', 'full']);
});

test('the later of configure and resize wins, and each change of the limit is an event', async () => {
  const { registry, c } = family({ c: { maxConcurrentCalls: 5, reservedForCritical: 1 } });
  const events = eventsOf(registry);
  c.resize({ maxConcurrentCalls: 0 });
  c.configure({ maxWaitDuration: 5 });
  expect(c.status().limit).toBe(0);
  c.configure({ maxConcurrentCalls: '7' });
  await advance(0);
  expect(events).toMatchObject([
    { type: 'resized', maxConcurrentCalls: 0 },
    { type: 'configured' },
    { type: 'resized', maxConcurrentCalls: 7 },
    { type: 'configured' },
  ]);
});

test.each([
  [{ parent: 'other' }, /c\.configure\.parent cannot change/],
  [{ parent: null }, /parent cannot change/],
  [{ mode: 'observe' }, /mode cannot change/],
  [{ reentrant: true }, /reentrant cannot change/],
  [{ cluster: { maxConcurrentCalls: 1, onUnavailable: 'reject' } }, /only in its numbers/],
  [{ maxQueuedCals: null }, /Did you mean maxQueuedCalls/],
  [{ quota: { tokens: 5 } }, /quota\.per is required/],
  [{ reservedCalls: 9 }, /above its limit of 8/],
  [{ maxConcurrentCalls: 1 }, /2 are reserved/],
])('%j is refused, and nothing changes', (changes, message) => {
  const { c } = family({
    top: { maxConcurrentCalls: 8 },
    other: {},
    c: { parent: 'top' },
    child: { parent: 'c', reservedCalls: 2 },
  });
  expect(() => c.configure({ maxQueuedCalls: 1, ...changes } as never)).toThrow(message);
  expect(c.status()).toMatchObject({ maxQueuedCalls: 1000, limit: 25 });
});

test('a new reservation is checked against the limit in force', () => {
  const { registry, top } = family({ top: { maxConcurrentCalls: 10 } });
  top.resize({ maxConcurrentCalls: 2 });
  expect(() => registry.create('a', { parent: 'top', reservedCalls: 5 })).toThrow(/above its limit of 2/);
  top.resize({ maxConcurrentCalls: 20 });
  expect(registry.create('a', { parent: 'top', reservedCalls: 15 }).status().reservedCalls).toBe(15);
});

test('in observe mode it changes what would be refused', async () => {
  const c = compartmentWith({ mode: 'observe' });
  c.configure({ partitions: { maxConcurrentCalls: 1 } });
  expect([await tally(holdMany(3, c)), c.status().wouldReject]).toEqual([{ running: 3 }, 2]);
});

test("a sibling's new reservation refuses a waiter that can now never fit", async () => {
  const { a, b } = family({
    top: { maxConcurrentCalls: 3 },
    a: { parent: 'top', maxWaitDuration: '1m' },
    b: { parent: 'top' },
  });
  const calls = [hold(a), hold(a, { weight: 3 })];
  b.configure({ reservedCalls: 1 });
  expect(await states(calls)).toEqual(['running', 'too-large']);
});

test('a removed limit does not act on the calls that were running', async () => {
  const c = compartmentWith({ maxConcurrentCalls: 2, adaptive: true });
  const call = hold(c);
  c.configure({ adaptive: null, maxConcurrentCalls: 10 });
  await call.finish();
  expect(c.status().limit).toBe(10);
});

test("a child's waiters still start after its idle parent was changed while a nested call waited", async () => {
  const { top, child } = family({
    top: { reentrant: true },
    child: { parent: 'top', maxConcurrentCalls: 1, maxWaitDuration: '1s' },
  });
  const first = hold(child);
  await hold(child).abort();
  const nested = await top.execute(() => [hold(child)]);
  top.configure({ maxConcurrentCalls: 30 });
  const later = hold(child);
  await first.finish();
  await nested[0]!.finish();
  expect(later.state).toBe('running');
});
