// A kind of limit is one object behind one interface, and one entry in the list of kinds.
import * as v from 'valibot';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { duration } from '../../lib/core/config/schema.js';
import { compartmentEntries } from '../../lib/core/config/settings.js';
import { LIMIT_KINDS } from '../../lib/core/limits/kinds.js';
import type { LimitKind } from '../../lib/core/limits/limit.js';
import { advance, attempt, family, hold, states, useFakeClock } from './support.js';

useFakeClock();

/** `minGap`: the least time between two starts. */
const spacing: LimitKind = {
  reasons: ['quota-exhausted'],
  appliesTo: ({ minGap }) => minGap !== undefined,
  create({ minGap }) {
    let nextStart = 0;
    const msUntilRoom = () => Math.max(0, nextStart - performance.now());
    return {
      check: () => (msUntilRoom() > 0 ? { reason: 'quota-exhausted', isTimed: true } : undefined),
      take: () => void (nextStart = performance.now() + minGap),
      msUntilRoom,
      retryAfterMs: msUntilRoom,
      configure: (settings) => void (minGap = settings.minGap),
    };
  },
};

beforeAll(() => {
  LIMIT_KINDS.push(spacing);
  compartmentEntries.minGap = v.optional(duration());
});
afterAll(() => {
  LIMIT_KINDS.pop();
  delete compartmentEntries.minGap;
});

test('a toy limit refuses, queues, wakes its waiters, covers children, and changes in place', async () => {
  const { top, child, other } = family({
    top: { minGap: '100ms' },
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

  top.configure({ minGap: 0 });
  await advance(50);
  expect([await attempt(top), await attempt(child), top.status().rejectedBy]).toEqual([
    'admitted',
    'admitted',
    { 'quota-exhausted': 1 },
  ]);
});
