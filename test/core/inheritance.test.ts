import type { BulkheadEvent, CallOptions } from 'nestjs-bulkhead';
import { expect, test } from 'vitest';
import { attempt, eventsOf, family, hold, useFakeClock } from './support.js';

useFakeClock();

const outerCall = { partition: 'acme', priority: 'low' } as const;
const admittedIn = (events: BulkheadEvent[], name: string) =>
  events.flatMap((event) =>
    event.type === 'admitted' && event.compartment === name ? [[event.partition, event.priority]] : [],
  );

test.each<[CallOptions | undefined, boolean, unknown[]]>([
  [undefined, true, ['acme', 'low']],
  [{ weight: 2, partition: undefined }, true, ['acme', 'low']],
  [{ partition: 'other' }, true, ['other', 'low']],
  [{ priority: 'normal' }, true, ['acme', 'normal']],
  [{ inherit: false }, true, [undefined, 'normal']],
  [undefined, false, [undefined, 'normal']],
  [{ inherit: true }, false, ['acme', 'low']],
])(
  'a call with %j in a compartment with inherit: %s, and the calls inside it, run as %j',
  async (call, inherit, expected) => {
    const { registry, outer, middle, inner } = family({ outer: {}, middle: { inherit }, inner: {} });
    const events = eventsOf(registry);
    await outer.execute(async () => {
      await Promise.resolve();
      return middle.execute(() => attempt(inner), call);
    }, outerCall);
    expect([...admittedIn(events, 'middle'), ...admittedIn(events, 'inner')]).toEqual([expected, expected]);
  },
);

test('acquire, tryAcquire and map inherit too, also when the results are read outside', async () => {
  const { registry, outer, inner } = family({ outer: {}, inner: {} });
  const events = eventsOf(registry);
  const results = await outer.execute(async () => {
    (await inner.acquire()).release();
    inner.tryAcquire()!.release();
    return inner.map([1], (item) => item);
  }, outerCall);
  await results.next();
  expect(admittedIn(events, 'inner')).toEqual(Array(3).fill(['acme', 'low']));
});

test('a waiter does not take the tenant of the call that frees its slot', async () => {
  const { registry, outer, inner } = family({
    outer: { maxConcurrentCalls: 1, maxWaitDuration: 100 },
    inner: {},
  });
  const events = eventsOf(registry);
  const first = hold(outer, outerCall);
  const second = outer.execute(() => attempt(inner));
  await first.finish();
  await second;
  expect(admittedIn(events, 'inner')).toEqual([[undefined, 'normal']]);
});
