// A call's arrival may start waiters, whose work runs at once. That must not spoil the call's own admission.
import { Logger } from '@nestjs/common';
import { BulkheadRegistry, type CallOptions, type Compartment, type LeaseStore } from 'nestjs-bulkhead';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { settle } from '../support/async.js';
import { advance, attempt, compartmentWith, family, hold, states, useLog } from './support.js';

beforeEach(() => void vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance', 'Date'] }));
afterEach(() => (vi.useRealTimers(), settle()));
useLog();

/** Moves the clocks as busy code does, so that timers are overdue. */
function burn(ms: number) {
  const time = performance.now() + ms;
  vi.spyOn(performance, 'now').mockReturnValue(time);
  vi.setSystemTime(Date.now() + ms);
}

describe.each(['execute', 'acquire', 'tryAcquire'] as const)('%s, when it finds a waiter due', (method) => {
  /** Says whether the call ran. */
  async function call(c: Compartment, options: CallOptions) {
    const result = await Promise.resolve(
      method === 'execute' ? c.execute((permit) => permit, options) : c[method](options),
    ).catch(() => undefined);
    result?.release();
    return result !== undefined;
  }

  async function arrive(options: CallOptions, waitersWork: () => void) {
    const c = compartmentWith({ maxWaitDuration: '1h', quota: { tokens: 2, per: 20 } });
    await attempt(c, { cost: 2 });
    const waiter = hold(c, {}, waitersWork);
    burn(20);
    const hasRun = call(c, options);
    expect(waiter.state).toBe('running');
    return { hasRun: await hasRun, ...c.status() };
  }

  test('starts after it', async () => {
    expect(await arrive({ deadline: Date.now() + 30 }, () => burn(9))).toMatchObject({ hasRun: true });
  });

  test("does not start if the waiter's work runs past its deadline", async () => {
    const result = await arrive({ deadline: Date.now() + 30 }, () => burn(10));
    expect(result).toMatchObject({ hasRun: false, active: 1, rejectedBy: { 'deadline-exceeded': 1 } });
  });

  test("does not start if the waiter's work cancels it", async () => {
    const controller = new AbortController();
    const result = await arrive({ signal: controller.signal }, () => controller.abort());
    expect(result).toMatchObject({ hasRun: false, active: 1, totals: { cancelled: 1 } });
  });

  test.each([
    ['tokens', { quota: { tokens: 1, per: 20 } }],
    ['a new plan', { partitions: { maxConcurrentCalls: 1, plans: { pro: { maxConcurrentCalls: 2 } } } }],
  ])('frees a shared slot once, if a waiter for %s releases it', async (_, limits) => {
    const { registry, c } = family({ c: { ...limits, reentrant: true, maxWaitDuration: 10_000 } });
    const ended = c.execute(
      (outer) => {
        void registry.runAs({ partition: 'a' }, () => c.execute(() => outer.release()));
        burn(20);
        return call(c, { plan: 'pro' });
      },
      { partition: 'a' },
    );
    expect([await ended, c.status()]).toMatchObject([true, { active: 0, totals: { admitted: 3 } }]);
  });
});

describe("a call that fills its tenant's slots, so that a heavy waiter no longer holds back a light one", () => {
  const LIMITS = { maxConcurrentCalls: 4, maxWaitDuration: 200, partitions: { maxConcurrentCalls: 3 } };

  async function queueUp(c: Compartment, light: CallOptions = {}, onStart?: () => void) {
    hold(c, { partition: 'other', weight: 2, cost: 0 });
    await settle();
    hold(c, { partition: 'a', weight: 3, cost: 0 });
    const waiter = hold(c, { partition: 'b', ...light }, onStart);
    expect(await states(waiter)).toEqual(['waiting']);
    return waiter;
  }

  test("starts before that one's work can cancel it", async () => {
    const c = compartmentWith(LIMITS);
    const controller = new AbortController();
    const waiter = await queueUp(c, {}, () => controller.abort());
    const { signal } = controller;
    let wasAborted;
    hold(c, { partition: 'a', priority: 'critical', signal }, () => (wasAborted = signal.aborted));
    expect([await states(waiter), wasAborted]).toEqual([['running'], false]);
  });

  test('lets that one go before the next call', async () => {
    const c = compartmentWith(LIMITS);
    const waiter = await queueUp(c);
    const calls = [hold(c, { partition: 'a', priority: 'critical' }), hold(c, { partition: 'c' })];
    expect(await states(waiter, calls)).toEqual(['running', 'running', 'waiting']);
  });

  test('does not spend the same tokens of onUnavailable as that one', async () => {
    const down = () => Promise.reject(new Error('down'));
    const leaseStore: LeaseStore = { keepsQuotas: true, acquire: down, ping: down };
    const quota = { tokens: 10, per: 1000 };
    const cluster = { quota, onUnavailable: { quota } };
    const c = new BulkheadRegistry({ leaseStore }).create('c', { ...LIMITS, cluster });
    const waiter = await queueUp(c, { cost: 10 });
    const newcomer = hold(c, { partition: 'a', priority: 'critical', cost: 10 });
    expect(await states(newcomer, waiter)).toEqual(['running', 'waiting']);
  });
});

test('a logger that throws keeps no slot', async () => {
  vi.spyOn(Logger.prototype, 'error').mockImplementation(() => {
    throw new Error('The logger is broken.');
  });
  const c = compartmentWith({ maxCallDuration: 10 });
  const call = hold(c);
  await advance(10);
  await call.throw();
  expect([call.error.code, c.status().active]).toEqual(['BULKHEAD_TIMEOUT', 0]);
});
