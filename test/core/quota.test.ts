import { expect, test, vi } from 'vitest';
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

const quota = { tokens: 1000, per: '10s' };

test('of ten calls that cost 300 on 1,000 tokens, three are admitted and the rest told when to retry', async () => {
  const compartment = compartmentWith({ quota });
  const calls = holdMany(10, compartment, { cost: 300 });
  expect(await tally(calls)).toEqual({ running: 3, 'quota-exhausted': 7 });
  expect(calls[9]!.error.retryAfterMs).toBe(2000);
  await advance(1999);
  expect(await attempt(compartment, { cost: 300 })).toBe('quota-exhausted');
  await advance(1);
  expect(await attempt(compartment, { cost: 300 })).toBe('admitted');
});

test('it never refills past its size, and a cost above that is too large', async () => {
  const compartment = compartmentWith({ quota });
  await advance(60_000);
  expect(compartment.status().quotaAvailable).toBe(1000);
  expect(await attempt(compartment, { cost: 1001 })).toBe('too-large');
});

test('fractions add up', async () => {
  const compartment = compartmentWith({ quota: { tokens: 1, per: '1h' } });
  expect(await tally(holdMany(11, compartment, { cost: 0.1 }))).toEqual({
    running: 10,
    'quota-exhausted': 1,
  });
});

test('a call that is refused for slots spends nothing', async () => {
  const compartment = compartmentWith({ quota, maxConcurrentCalls: 1 });
  expect(await states(holdMany(2, compartment, { cost: 600 }))).toEqual(['running', 'full']);
  expect(compartment.status().quotaAvailable).toBe(400);
});

test('a call waits for a refill without a slot, and holds back cheaper ones', async () => {
  const compartment = compartmentWith({ quota, maxWaitDuration: '5s' });
  const calls = [900, 400, 50].map((cost) => hold(compartment, { cost }));
  await advance(2999);
  expect([await states(calls), compartment.status().active]).toEqual([['running', 'waiting', 'waiting'], 1]);
  await advance(1);
  expect(await states(calls)).toEqual(['running', 'running', 'waiting']);
  await advance(500);
  expect(calls[2]!.state).toBe('running');
});

test('a call that cannot be paid for in time is refused at once, counting the waiters ahead of it', async () => {
  const compartment = compartmentWith({ quota, maxWaitDuration: '5s' });
  const calls = [1000, 200, 600].map((cost) => hold(compartment, { cost }));
  expect(await states(calls)).toEqual(['running', 'waiting', 'quota-exhausted']);
  expect(calls[2]!.error).toMatchObject({ waitedMs: 0, retryAfterMs: 8000 });
});

test('tokens that arrive exactly at the deadline are in time', async () => {
  const calls = holdMany(2, compartmentWith({ quota: { tokens: 1, per: '1s' }, maxWaitDuration: '1s' }));
  await advance(1000);
  expect(await states(calls)).toEqual(['running', 'running']);
});

test("a newcomer cannot take a waiter's tokens while its timer is late", async () => {
  const compartment = compartmentWith({ quota, maxWaitDuration: '5s' });
  const [, waiter] = [1000, 100].map((cost) => hold(compartment, { cost }));
  const late = vi.spyOn(performance, 'now').mockReturnValue(performance.now() + 1001);
  const newcomer = hold(compartment, { cost: 100 });
  late.mockRestore();
  expect(await states(waiter!, newcomer)).toEqual(['running', 'waiting']);
});

test('setCost refunds to waiters at once, and an overdraft is waited out', async () => {
  const compartment = compartmentWith({ quota, maxWaitDuration: '5s' });
  const [first, second] = [1000, 400].map((cost) => hold(compartment, { cost }));
  first!.permit.setCost(600);
  expect(second!.state).toBe('running');
  await first!.finish();
  first!.permit.setCost(1600);
  expect(compartment.status().quotaAvailable).toBe(-1000);
  await expect(compartment.execute(() => {}, { cost: 100 })).rejects.toMatchObject({ retryAfterMs: 11_000 });
  expect(() => first!.permit.setCost(-1)).toThrow('cost must be a finite number of 0 or more, but is -1');
});

test("a parent's quota is shared by its children", async () => {
  const { a, b } = family({ model: { quota }, a: { parent: 'model' }, b: { parent: 'model', quota } });
  expect([await attempt(a, { cost: 600 }), await attempt(b, { cost: 600 })]).toEqual([
    'admitted',
    'quota-exhausted',
  ]);
  expect(b.status().quotaAvailable).toBe(1000);
});

test.each([
  [{ tokens: 10 }, 6000],
  [{ tokens: 1000 }, 60],
  [{ tokens: 10, per: '1s' }, 100],
])('a spent quota that is lowered to %o is empty, and not in debt', async (lower, retryAfterMs) => {
  const compartment = compartmentWith({ quota: { tokens: 10_000, per: '1m' } });
  await attempt(compartment, { cost: 10_000 });
  compartment.configure({ quota: lower });
  expect(await attempt(compartment)).toBe('quota-exhausted');
  await advance(retryAfterMs);
  expect([await attempt(compartment), await attempt(compartment)]).toEqual(['admitted', 'quota-exhausted']);
});

test.each([{ tokens: 10 }, { per: '1000s' }])(
  'a debt lasts no longer after a change to %o',
  async (lower) => {
    const compartment = compartmentWith({ quota });
    await compartment.execute((permit) => permit.setCost(1500));
    compartment.configure({ quota: lower });
    await advance(4900);
    expect(compartment.status().quotaAvailable).toBe(-1);
    await advance(100);
    expect(compartment.status().quotaAvailable).toBe(0);
  },
);

test('a quota that is lowered and raised again is not refilled by that', async () => {
  const compartment = compartmentWith({ quota });
  await attempt(compartment, { cost: 1000 });
  for (const tokens of [100, 10, 1000]) compartment.configure({ quota: { tokens } });
  expect(compartment.status().quotaAvailable).toBe(0);
});
