// A kind of limit is one object behind one interface, and one entry in the list of kinds.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { LIMIT_KINDS } from '../../lib/core/limits/kinds.js';
import type { LimitKind } from '../../lib/core/limits/limit.js';
import { advance, attempt, family, hold, states, useFakeClock } from './support.js';

useFakeClock();

/** Starts at most one call every 100 ms. */
const spacing: LimitKind = {
  reasons: ['quota-exhausted'],
  // A real kind has an option of its own, among the public types.
  appliesTo: ({ maxQueuedCalls }) => maxQueuedCalls === 7,
  create() {
    let nextStart = 0;
    const msUntilRoom = () => Math.max(0, nextStart - performance.now());
    return {
      check: () => (msUntilRoom() > 0 ? { reason: 'quota-exhausted', isTimed: true } : undefined),
      take: () => void (nextStart = performance.now() + 100),
      msUntilRoom,
      retryAfterMs: msUntilRoom,
      configure() {},
    };
  },
};

beforeAll(() => void LIMIT_KINDS.push(spacing));
afterAll(() => void LIMIT_KINDS.pop());

test('a toy limit refuses, queues, wakes its waiters, and covers children', async () => {
  const { top, child, other } = family({
    top: { maxQueuedCalls: 7 },
    child: { parent: 'top', maxWaitDuration: 150 },
    other: {},
  });
  const calls = [hold(top), hold(top), hold(child), hold(child)];
  expect(await states(calls)).toEqual(['running', 'quota-exhausted', 'waiting', 'waiting']);
  expect([calls[1]!.error.retryAfterMs, await attempt(other), await attempt(other)]).toEqual([
    100,
    'admitted',
    'admitted',
  ]);
  await advance(150);
  expect(await states(calls.slice(2))).toEqual(['running', 'quota-exhausted']);
});
