import fc from 'fast-check';
import { expect, test } from 'vitest';
import { advance, attempt, compartmentWith, family, hold, holdMany, useFakeClock } from './support.js';

useFakeClock();

const top = (compartment) => compartment.status({ partitions: true }).topPartitions;
const byTime = (compartment) => compartment.status({ partitions: true }).topPartitionsByTime;
const visit = (compartment, partition) => compartment.tryAcquire({ partition }).release();

test.each([{}, { partitions: {} }, { circuitBreaker: true }])(
  'ranks tenants by calls and by slot time, with %j',
  async (options) => {
    const compartment = compartmentWith({ maxConcurrentCalls: 4, ...options });
    const slow = hold(compartment, { partition: 'slow', weight: 2 });
    const busy = holdMany(5, compartment, { partition: 'busy' });
    await advance(10);
    await Promise.all(busy.map((call) => call.finish()));
    await attempt(compartment);
    await advance(490);
    const figures = [
      { partition: 'busy', calls: 5, rejected: 3, slotMs: 20 },
      { partition: 'slow', calls: 1, rejected: 0, slotMs: 1000 },
    ];
    expect([top(compartment), byTime(compartment)]).toEqual([figures, figures.toReversed()]);
    await slow.finish();
    await advance(1000);
    expect(top(compartment)).toEqual(figures);
    expect(JSON.stringify(compartment.status())).not.toMatch(/slow|busy/);
  },
);

test('names the cause for 15 minutes after the flood', async () => {
  const compartment = compartmentWith();
  for (let call = 0; call < 500; call++) visit(compartment, 'flood');
  const leaders = [];
  for (let minute = 1; minute <= 16; minute++) {
    await advance(60_000);
    visit(compartment, 'steady');
    leaders.push(top(compartment)[0].partition);
  }
  expect(leaders).toEqual([...Array(14).fill('flood'), 'steady', 'steady']);
  await advance(15 * 60_000);
  expect(top(compartment)).toEqual([]);
});

test('keeps a call that hangs in view, through a crowd of others', async () => {
  const compartment = compartmentWith();
  const hung = hold(compartment, { partition: 'hung' });
  for (let minute = 0; minute < 30; minute++) {
    for (let tenant = 0; tenant < 700; tenant++) visit(compartment, `${minute}.${tenant}`);
    await advance(60_000);
  }
  await hung.finish();
  expect(byTime(compartment)[0]).toEqual({ partition: 'hung', calls: 0, rejected: 0, slotMs: 15 * 60_000 });
  expect(top(compartment)).toHaveLength(10);
});

test('keeps to 15 minutes while one long call is all that happens', async () => {
  const compartment = compartmentWith();
  visit(compartment, 'earlier');
  hold(compartment, { partition: 'long' });
  await advance(2 * 3600_000);
  expect(top(compartment)).toEqual([{ partition: 'long', calls: 0, rejected: 0, slotMs: 15 * 60_000 }]);
});

test("a parent's figures include its children's", async () => {
  const { parent, a, b } = family({ parent: {}, a: { parent: 'parent' }, b: { parent: 'parent' } });
  for (const compartment of [a, b, b]) visit(compartment, 'acme');
  expect([parent, a, b].map((compartment) => top(compartment)[0].calls)).toEqual([3, 1, 2]);
});

test('never misses a tenant above 1%, in any order, and never overstates', async () => {
  const total = 10_000;
  const heavy = fc.record({ every: fc.integer({ min: 1, max: 90 }), from: fc.nat(900) });
  await fc.assert(
    fc.asyncProperty(heavy, fc.integer({ min: 300, max: total }), async ({ every, from }, crowd) => {
      const compartment = compartmentWith();
      let sent = 0;
      for (let call = 0; call < total; call++) {
        const isHeavy = call >= from && call % every === 0 && sent <= total / 100;
        if (isHeavy) sent++;
        visit(compartment, isHeavy ? 'heavy' : `tenant-${call % crowd}`);
        if (call % 3000 === 0) await advance(61_000);
      }
      const [first] = top(compartment);
      expect(first.partition).toBe('heavy');
      expect(first.calls).toBeLessThanOrEqual(sent);
      expect(first.calls).toBeGreaterThanOrEqual(sent - total / 200);
    }),
    { seed: 16, numRuns: 12 },
  );
});
