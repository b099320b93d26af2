import { describe, expect, test } from 'vitest';
import { deferred, settle } from '../support/async.js';
import {
  advance,
  attempt,
  compartmentWith,
  family,
  hold,
  holdMany,
  states,
  tally,
  useFakeClock,
} from './support.js';

useFakeClock();

const child = { parent: 'server', maxWaitDuration: '1s' };

describe('a parent', () => {
  test('limits its children, grandchildren and own calls together', async () => {
    const { server, a, b } = family({
      server: { maxConcurrentCalls: 3 },
      a: { parent: 'server' },
      b: { parent: 'a' },
    });
    const calls = [server, a, b, server, a, b].map((compartment) => hold(compartment));
    expect(await states(calls)).toEqual([
      'running',
      'running',
      'running',
      'full',
      'parent-full',
      'parent-full',
    ]);
    expect([server, a, b].map((compartment) => compartment.status().active)).toEqual([3, 2, 1]);
    expect(server.status().totals).toEqual({ admitted: 1, rejected: 1, cancelled: 0 });
  });

  test('is not taken by a waiter, and skips one that its own compartment blocks', async () => {
    const { a, b } = family({
      server: { maxConcurrentCalls: 2 },
      a: { ...child, maxConcurrentCalls: 1 },
      b: child,
    });
    const [ofA, ofB] = [holdMany(2, a), holdMany(2, b)];
    await ofB[0]!.finish();
    expect(await states(ofA, ofB)).toEqual(['running', 'waiting', 'done', 'running']);
  });

  test('serves its children in turn', async () => {
    const { server, a, b } = family({ server: { maxConcurrentCalls: 0 }, a: child, b: child });
    let order = '';
    const calls = [a, a, a, a, b, b].map((compartment) =>
      compartment.execute(() => (order += compartment.name)),
    );
    server.resize({ maxConcurrentCalls: 1 });
    await Promise.all(calls);
    expect(order).toBe('ababaa');
  });

  test('is named by an expired wait if it is what still blocks', async () => {
    const { server, a } = family({
      server: { maxConcurrentCalls: 1 },
      a: { ...child, maxConcurrentCalls: 1 },
    });
    const [first, waiter] = holdMany(2, a);
    server.resize({ maxConcurrentCalls: 0 });
    await first!.finish();
    await advance(1000);
    expect(waiter!.error).toMatchObject({ reason: 'parent-full', compartment: 'a' });
    expect(server.status().state).toBe('saturated');
  });
});

describe('a reservation', () => {
  const shop = () =>
    family({
      server: { maxConcurrentCalls: 10 },
      orders: { parent: 'server' },
      reads: { parent: 'server', reservedCalls: 3 },
    });

  test("is kept from siblings and from the parent's own calls", async () => {
    const { server, orders, reads } = shop();
    expect(await tally(holdMany(9, orders), hold(server))).toEqual({ running: 7, 'parent-full': 2, full: 1 });
    expect(await tally(holdMany(4, reads))).toEqual({ running: 3, 'parent-full': 1 });
  });

  test('is a floor: above it a child borrows what is free', async () => {
    const { orders, reads } = shop();
    expect(await tally(holdMany(8, reads), holdMany(3, orders))).toEqual({ running: 10, 'parent-full': 1 });
  });

  test("makes a sibling's call too large if it could never fit beside it", async () => {
    const { orders, reads } = shop();
    const results = [await attempt(orders, { weight: 8 }), await attempt(reads, { weight: 10 })];
    expect(results).toEqual(['too-large', 'admitted']);
  });

  test('goes past a heavy waiter that holds back everybody else', async () => {
    const { a, b, kept } = family({
      server: { maxConcurrentCalls: 5 },
      a: child,
      b: child,
      kept: { ...child, reservedCalls: 1 },
    });
    const calls = [hold(a), hold(a, { weight: 4 }), hold(b), hold(kept), hold(kept)];
    expect(await states(calls)).toEqual(['running', 'waiting', 'waiting', 'running', 'waiting']);
    await calls[3]!.finish();
    expect(await states(calls)).toEqual(['running', 'waiting', 'waiting', 'done', 'running']);
  });
});

describe('reentrant', () => {
  test('is off by default', async () => {
    const compartment = compartmentWith({ maxConcurrentCalls: 1 });
    expect(await compartment.execute(() => attempt(compartment))).toBe('full');
  });

  test('shares the slot and the quota charge with calls made inside, and with no others', async () => {
    const compartment = compartmentWith({
      maxConcurrentCalls: 1,
      reentrant: true,
      quota: { tokens: 5, per: '1h' },
    });
    const outer = compartment.execute(async () => {
      await settle();
      return compartment.execute(() => compartment.status());
    });
    expect(await attempt(compartment)).toBe('full');
    expect(await outer).toMatchObject({ active: 1, quotaAvailable: 4 });
    expect(compartment.status().active).toBe(0);
  });

  test('keeps the slot until an inner call that outlives the outer one ends', async () => {
    const compartment = compartmentWith({ maxConcurrentCalls: 1, reentrant: true });
    const inner = await compartment.execute(() => hold(compartment));
    expect(await attempt(compartment)).toBe('full');
    await inner.finish();
    expect(compartment.status().active).toBe(0);
  });

  test('makes a call that comes after the outer one has ended take its own slot', async () => {
    const compartment = compartmentWith({ maxConcurrentCalls: 1, reentrant: true });
    const later = deferred();
    const [straggler] = await compartment.execute(() => [later.promise.then(() => attempt(compartment))]);
    hold(compartment);
    later.resolve();
    expect(await straggler).toBe('full');
  });

  const siblings = () =>
    family({
      server: { maxConcurrentCalls: 1, reentrant: true },
      a: child,
      b: { ...child, maxConcurrentCalls: 1 },
    });

  test("on a parent lets one child call another, within the other's own limit", async () => {
    const { server, a, b } = siblings();
    const inner = await a.execute(() => holdMany(2, b));
    expect([await states(inner), server.status().active]).toEqual([['running', 'waiting'], 1]);
    await inner[0]!.finish();
    await inner[1]!.finish();
    expect([await states(inner), server.status().active]).toEqual([['done', 'done'], 0]);
  });

  test.each(['runs', 'aborts'])('keeps the shared slot for an inner waiter until it %s', async (ending) => {
    const { server, a, b } = siblings();
    b.resize({ maxConcurrentCalls: 0 });
    const inner = await a.execute(() => hold(b));
    expect(await attempt(server)).toBe('full');
    if (ending === 'aborts') await inner.abort();
    b.resize({ maxConcurrentCalls: 1 });
    await inner.finish();
    expect([server, a, b].map((compartment) => compartment.status().active)).toEqual([0, 0, 0]);
  });
});

test("a light waiter takes its reservation once its tenant's heavy one is blocked through another branch", async () => {
  const wait = { maxWaitDuration: '1m' };
  const { middle, reserving, other } = family({
    top: { partitions: { maxConcurrentCalls: 2, maxQueuedCalls: 9 } },
    middle: { ...wait, parent: 'top', maxConcurrentCalls: 2 },
    reserving: { ...wait, parent: 'middle', reservedCalls: 1 },
    other: { ...wait, parent: 'top' },
  });
  const first = hold(reserving, { partition: 'c' });
  holdMany(2, middle, { partition: 'b' });
  hold(reserving, { partition: 'a', weight: 2 });
  const light = hold(reserving, { partition: 'a', priority: 'low' });
  await first.finish();
  expect(await states(light)).toEqual(['waiting']);
  hold(other, { partition: 'a' });
  expect(await states(light)).toEqual(['running']);
});

test('a nested call starts once a waiter from outside has filled the compartment of the one that held it back', async () => {
  const waits = { maxWaitDuration: 1000 };
  const { top, middle, x, y } = family({
    top: { maxConcurrentCalls: 4, reentrant: true },
    middle: { parent: 'top', maxConcurrentCalls: 4 },
    x: { parent: 'middle', maxConcurrentCalls: 3, ...waits },
    y: { parent: 'middle', ...waits },
  });
  hold(middle, { weight: 2 });
  const other = hold(top);
  const nested: ReturnType<typeof hold>[] = [];
  hold(top, {}, () => nested.push(hold(x, { weight: 3 }), hold(y)));
  const outside = hold(x);
  expect(await states(nested, outside)).toEqual(['waiting', 'waiting', 'waiting']);
  await other.finish();
  expect(await states(nested, outside)).toEqual(['waiting', 'running', 'running']);
});
