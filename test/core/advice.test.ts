import type { Compartment } from 'nestjs-bulkhead';
import { ConnectionBulkhead } from 'nestjs-bulkhead/connections';
import pg from 'pg';
import { describe, expect, test, vi } from 'vitest';
import { settle } from '../support/async.js';
import { advance, compartmentWith, family, useFakeClock } from './support.js';

useFakeClock();

describe('advice', () => {
  /** Sends a batch every `holdMs`, at the given rate. */
  async function traffic(
    compartment: Compartment,
    seconds: number,
    callsPerSecond: number,
    holdMs: number,
    call = {},
  ) {
    for (let elapsed = 0; elapsed < seconds * 1000; elapsed += holdMs) {
      const permits = Array.from({ length: (callsPerSecond * holdMs) / 1000 }, () =>
        compartment.tryAcquire(call),
      );
      vi.advanceTimersByTime(holdMs);
      await settle();
      for (const permit of permits) permit?.release();
    }
    return compartment.status().advice;
  }

  test("follows Little's Law once there is enough traffic", async () => {
    const compartment = compartmentWith({ maxConcurrentCalls: 30 });
    expect(await traffic(compartment, 5, 300, 100)).toBeUndefined();
    expect(await traffic(compartment, 10, 300, 100)).toEqual({
      maxConcurrentCalls: 45,
      callsPerSecond: 300,
      holdMs: 100,
    });
  });

  test('counts the refused calls of a peak, but not those of a flood', async () => {
    const compartment = compartmentWith({ maxConcurrentCalls: 20 });
    await traffic(compartment, 20, 100, 100);
    const peak = await traffic(compartment, 40, 300, 100);
    expect(peak).toMatchObject({ maxConcurrentCalls: 45, callsPerSecond: 300 });
    expect(await traffic(compartment, 40, 3000, 100)).toEqual(peak);
  });

  test.each([
    ['most calls', { c: { maxConcurrentCalls: 5 } }],
    ['a third of the calls', { c: { maxConcurrentCalls: 20 } }],
    ["a tenant's calls", { c: { maxConcurrentCalls: 99, partitions: { maxConcurrentCalls: 5 } } }],
    ["a child's calls", { p: { maxConcurrentCalls: 200 }, c: { parent: 'p', maxConcurrentCalls: 5 } }],
  ])('does not come from overload alone, in which %s are refused', async (_, compartments) => {
    const { registry } = family(compartments);
    await traffic(registry.get('c'), 25, 300, 100, { partition: 'acme' });
    expect(Object.values(registry.status()).filter(({ advice }) => advice)).toEqual([]);
  });

  test('does not come from a queue that never empties', async () => {
    const compartment = compartmentWith({ maxConcurrentCalls: 5, maxWaitDuration: '1m' });
    const work = () => new Promise((resolve) => setTimeout(resolve, 100));
    for (let client = 0; client < 20; client++)
      void (async () => {
        for (let call = 0; call < 70; call++) await compartment.execute(work);
      })();
    await advance(25_000);
    expect(compartment.status()).toMatchObject({ queued: 15 });
    expect(compartment.status().advice).toBeUndefined();
  });

  test.each([
    ['enforce', 35, 'top'],
    ['observe', 45, undefined],
  ] as const)('is at most what an ancestor in %s mode leaves it', async (mode, slots, limitedBy) => {
    const { c } = family({
      top: { maxConcurrentCalls: 40, mode },
      sibling: { parent: 'top', reservedCalls: 5 },
      middle: { parent: 'top', maxConcurrentCalls: 100 },
      c: { parent: 'middle', maxConcurrentCalls: 100 },
    });
    const advice = (await traffic(c, 15, 300, 100))!;
    expect([advice.maxConcurrentCalls, advice.limitedBy?.parent]).toEqual([slots, limitedBy]);
  });

  test('is at most the size of its connection pool', async () => {
    const compartment = compartmentWith({ maxConcurrentCalls: 32 });
    const pool = new pg.Pool({ max: 32 });
    expect(new ConnectionBulkhead(compartment, pool).compartment).toBe(compartment);
    expect(await traffic(compartment, 15, 300, 100)).toMatchObject({
      maxConcurrentCalls: 32,
      limitedBy: { pool: true },
    });
  });

  test('leaves room for ordinary calls beside what is reserved', async () => {
    const { registry, c } = family({
      p: { maxConcurrentCalls: 200, reservedForCritical: 2 },
      idle: { parent: 'p', maxConcurrentCalls: 50, reservedCalls: 50 },
      c: { parent: 'p', maxConcurrentCalls: 100 },
    });
    await traffic(c, 15, 300, 100);
    expect(registry.status().p!.advice!.maxConcurrentCalls).toBe(45 + 52);
  });

  test('is for the normal peak: not for the quiet hours, nor for an outage', async () => {
    const compartment = compartmentWith({ mode: 'observe' });
    await traffic(compartment, 40, 40, 500);
    expect(await traffic(compartment, 200, 10, 500)).toMatchObject({ maxConcurrentCalls: 30 });
    expect(await traffic(compartment, 60, 80, 10_000)).toMatchObject({ maxConcurrentCalls: 30, holdMs: 500 });
  });

  test('remembers the peak for hours', async () => {
    const compartment = compartmentWith({ maxConcurrentCalls: 1000 });
    await traffic(compartment, 60, 40, 5000);
    expect(await traffic(compartment, 3 * 3600, 10, 5000)).toMatchObject({ maxConcurrentCalls: 300 });
  });
});
