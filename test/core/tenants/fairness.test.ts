import { describe, expect, test } from 'vitest';
import { Random } from '../property/random.mjs';
import { compartmentWith, family, hold, states, useFakeClock } from '../support.js';
import { client, partsOver, run, WAITS } from './load.js';

useFakeClock();

const plans = { pro: { share: 3 } };
const [A, B] = [{ partition: 'a' }, { partition: 'b' }];
const PRO = { ...A, plan: 'pro' };

/** Matches parts that are each within `tolerance` of these. */
const near = (parts: number[], tolerance = 0.03) =>
  parts.map((part) => expect.closeTo(part, -Math.log10(2 * tolerance)));

describe.each(['turns', 'time'] as const)('shares, by %s', (fairness) => {
  test.each([1, 2, 10])('give tenants 3 : 1 of %i slots', (maxConcurrentCalls) => {
    const c = compartmentWith({ ...WAITS, maxConcurrentCalls, fairness, partitions: { plans } });
    expect(partsOver(3000, client(c, PRO, 20), client(c, B, 20)).starts).toEqual(near([0.75, 0.25]));
  });

  test('weigh siblings, and follow configure', () => {
    const { a, b } = family({
      top: { maxConcurrentCalls: 4, fairness },
      a: { ...WAITS, parent: 'top', share: 3 },
      b: { ...WAITS, parent: 'top' },
    });
    const clients = [client(a, {}, 20), client(b, {}, 20)];
    expect(partsOver(3000, ...clients).starts).toEqual(near([0.75, 0.25]));
    a.configure({ share: null });
    expect(partsOver(3000, ...clients).starts).toEqual(near([0.5, 0.5]));
    b.configure({ share: 4 });
    expect(partsOver(3000, ...clients).starts).toEqual(near([0.2, 0.8]));
  });

  test("of a parent's plans count in its children", () => {
    const { child } = family({
      top: { maxConcurrentCalls: 4, partitions: { plans } },
      child: { ...WAITS, parent: 'top', fairness },
    });
    expect(partsOver(3000, client(child, PRO, 20), client(child, B, 20)).starts).toEqual(near([0.75, 0.25]));
  });

  test('change with the plan, also for waiters that a tiny share had put far back', () => {
    const partitions = { plans: { ...plans, trial: { share: 1e-6 } } };
    const c = compartmentWith({ ...WAITS, maxConcurrentCalls: 2, fairness, partitions });
    const other = client(c, B, 20);
    const upgraded = client(c, A, 20);
    hold(c, { ...A, plan: 'trial', priority: 'low' });
    run(100);
    expect(partsOver(1000, upgraded, other).starts).toEqual(near([0, 1]));
    hold(c, { ...PRO, priority: 'low' });
    expect(partsOver(3000, upgraded, other).starts).toEqual(near([0.75, 0.25]));
  });

  test.each([0, 1])('earn a tenant nothing while it keeps only %i calls open', (parallel) => {
    const c = compartmentWith({ ...WAITS, maxConcurrentCalls: 6, fairness, partitions: { plans } });
    const [busy, quiet] = [client(c, B, 50), client(c, A, 50, parallel)];
    run(30_000);
    quiet.isStopped = true;
    expect(partsOver(2000, client(c, A, 50), busy).time).toEqual(near([0.5, 0.5], 0.05));
  });

  test('let a stream of new tenants starve nobody', () => {
    const c = compartmentWith({ ...WAITS, maxConcurrentCalls: 2, fairness, partitions: { plans } });
    let next = 0;
    const steady = client(c, A, 20, 2);
    const strangers = client(c, Object.defineProperty({}, 'partition', { get: () => `t${next++}` }), 20, 10);
    run(5000);
    expect(steady.starts).toBeGreaterThan(strangers.starts / 20);
  });

  test.each([1, 2, 3, 4, 5, 6])('hold for random tenants, with seed %i', (seed) => {
    const random = new Random(seed);
    const shares = Array.from({ length: random.between(2, 5) }, () => random.pick([0.5, 1, 1, 2, 3]));
    const overrides = Object.fromEntries(shares.map((share, index) => [index, { share }]));
    const maxConcurrentCalls = random.between(2, 8);
    const c = compartmentWith({ ...WAITS, maxConcurrentCalls, fairness, partitions: { overrides } });
    const clients = shares.map((_, partition) =>
      client(c, { partition, weight: random.pick([1, 1, 2]) }, random.pick([20, 70, 300])),
    );
    run(2000);
    const sum = shares.reduce((total, share) => total + share);
    expect(partsOver(30_000, ...clients)[fairness === 'time' ? 'time' : 'starts']).toEqual(
      near(shares.map((share) => share / sum)),
    );
  });
});

describe("fairness: 'time'", () => {
  const byTime = (maxConcurrentCalls: number, more = {}) =>
    compartmentWith({ ...WAITS, maxConcurrentCalls, fairness: 'time', ...more });

  test.each([1, 2, 3, 10])('splits %i slots evenly between a slow and a fast tenant', (slots) => {
    const c = byTime(slots);
    expect(partsOver(10_000, client(c, A, 500), client(c, B, 10)).time).toEqual(near([0.5, 0.5], 0.04));
  });

  test('splits them between a slow and a fast child, also where each has a limit of its own', () => {
    const child = { ...WAITS, parent: 'top', maxConcurrentCalls: 1 };
    const { a, b } = family({ top: { maxConcurrentCalls: 1, fairness: 'time' }, a: child, b: child });
    expect(partsOver(10_000, client(a, {}, 500), client(b, {}, 10)).time).toEqual(near([0.5, 0.5], 0.04));
  });

  test("of a parent also splits a child among its tenants, unless the child says 'turns'", () => {
    const { child } = family({
      top: { maxConcurrentCalls: 4, fairness: 'time' },
      child: { ...WAITS, parent: 'top' },
    });
    const clients = [client(child, A, 200), client(child, B, 10)];
    expect(partsOver(6000, ...clients).time).toEqual(near([0.5, 0.5], 0.04));
    child.configure({ fairness: 'turns' });
    expect(partsOver(8000, ...clients).starts).toEqual(near([0.5, 0.5]));
  });

  test('forgets what a tenant owes once nobody has waited for a minute', () => {
    const c = byTime(4);
    client(c, A, 600_000, 4).isStopped = true;
    client(c, B, 100, 10).isStopped = true;
    run(661_000);
    const clients = [client(c, A, 100), client(c, B, 100)];
    run(100);
    expect(partsOver(2000, ...clients).time).toEqual(near([0.5, 0.5], 0.05));
  });

  test('keeps what a tenant is owed while its own limit holds it', () => {
    const c = byTime(2, { partitions: { maxConcurrentCalls: 1 } });
    const clients = [client(c, A, 500), client(c, { partition: 'c' }, 430), client(c, B, 10)];
    expect(partsOver(30_000, ...clients).time).toEqual(near([1 / 3, 1 / 3, 1 / 3]));
  });

  test('leaves the others their slots when a tenant suddenly hangs', () => {
    const c = byTime(10);
    const [turning, steady] = [client(c, A, 10), client(c, B, 10)];
    run(1000);
    turning.ms = 60_000;
    steady.longestWaitMs = 0;
    expect(partsOver(3000, turning, steady).time).toEqual(near([0.5, 0.5]));
    expect(steady.longestWaitMs).toBeLessThan(100);
  });

  test.each([1, 3])('does not make a tenant repay in full %i calls that hung', (slots) => {
    const c = byTime(slots);
    client(c, A, 600_000, slots).isStopped = true;
    const clients = [client(c, A, 10), client(c, B, 10)];
    run(602_500);
    expect(partsOver(2000, ...clients).time).toEqual(near([0.5, 0.5], 0.05));
  });

  test('does not make a child repay in full a call that hung', () => {
    const child = { ...WAITS, parent: 'top' };
    const { a, b } = family({ top: { maxConcurrentCalls: 1, fairness: 'time' }, a: child, b: child });
    client(a, {}, 600_000, 1).isStopped = true;
    const clients = [client(a, {}, 10), client(b, {}, 10)];
    run(601_500);
    expect(partsOver(2000, ...clients).time).toEqual(near([0.5, 0.5], 0.05));
  });

  test.each([1, 3])('charges in full for calls that always take long, with %i slots', (slots) => {
    const c = byTime(slots);
    const clients = [client(c, A, 20_000), client(c, B, 200)];
    run(30_000);
    expect(partsOver(400_000, ...clients).time).toEqual(near([0.5, 0.5], 0.04));
  });

  test('counts calls that started before anybody waited, and are still running', async () => {
    const c = byTime(3);
    const running = [hold(c, A), hold(c, A), hold(c, { partition: 'c' })];
    const waiters = [hold(c, A), hold(c, B)];
    await running[2]!.finish();
    expect(await states(waiters)).toEqual(['waiting', 'running']);
  });

  test('does not charge for slots that nobody else wanted', () => {
    const c = byTime(6);
    const before = [client(c, A, 100, 5), client(c, B, 100, 1)];
    run(60_000);
    for (const one of before) one.isStopped = true;
    const clients = [client(c, A, 100), client(c, B, 100)];
    run(100);
    expect(partsOver(2000, ...clients).time).toEqual(near([0.5, 0.5], 0.05));
  });

  test('gives a quiet tenant the next free slot', () => {
    const c = byTime(5);
    client(c, A, 100);
    run(5050);
    const quiet = client(c, B, 10, 1);
    run(2000);
    expect(quiet.longestWaitMs).toBeLessThanOrEqual(100);
  });

  test('does not keep a newcomer waiting after the hung calls of another tenant have ended', () => {
    const c = byTime(6);
    client(c, A, 60_000, 5).isStopped = true;
    client(c, B, 100);
    run(59_000);
    c.resize({ maxConcurrentCalls: 1 });
    run(1050);
    const newcomer = client(c, { partition: 'c' }, 100, 1);
    run(250);
    expect(newcomer.starts).toBeGreaterThan(0);
  });

  test('remembers what a tenant has used between one call and its next', () => {
    const c = byTime(1);
    expect(partsOver(10_000, client(c, A, 500, 1), client(c, B, 10)).time).toEqual(near([0.5, 0.5], 0.04));
  });

  test('can be turned on and off while calls run and wait', () => {
    const c = byTime(4, { fairness: 'turns' });
    const clients = [client(c, A, 200), client(c, B, 10)];
    expect(partsOver(4000, ...clients).starts).toEqual(near([0.5, 0.5]));
    c.configure({ fairness: 'time' });
    expect(partsOver(6000, ...clients).time).toEqual(near([0.5, 0.5], 0.04));
    c.configure({ fairness: null });
    expect(partsOver(8000, ...clients).starts).toEqual(near([0.5, 0.5]));
  });
});
