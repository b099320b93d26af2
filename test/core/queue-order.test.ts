import type { CallOptions, Compartment } from 'nestjs-bulkhead';
import { Subject } from 'rxjs';
import { expect, test } from 'vitest';
import { Job } from '../../lib/core/extension.js';
import { advance, compartmentWith, family, hold, useFakeClock } from './support.js';

useFakeClock();

const adaptive = () =>
  compartmentWith({ maxConcurrentCalls: 1, maxWaitDuration: 1000, queueOrder: 'adaptive' });
const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

/** Makes calls of 50 ms, and gives the time that each served one took. */
async function offer(compartment: Compartment, count: number, everyMs: number) {
  const times: number[] = [];
  for (let made = 0; made < count; made++) {
    const start = performance.now();
    compartment
      .execute(() => sleep(50))
      .then(
        () => times.push(performance.now() - start),
        () => {},
      );
    await advance(everyMs);
  }
  return times;
}

/** The order in which calls start that arrive this far apart behind a running one. */
async function orderOf(
  compartment: Compartment,
  everyMs: number,
  make: (work: () => void, id: number) => unknown,
) {
  const running = hold(compartment);
  const order: number[] = [];
  for (let id = 0; id < 4; id++) {
    await advance(everyMs);
    make(() => order.push(id), id);
  }
  await running.finish();
  return order;
}

test('at twice the capacity it serves as many as arrival order does, and serves them fast', async () => {
  const compartment = compartmentWith({ maxConcurrentCalls: 1, maxWaitDuration: 1000 });
  const inOrder = (await offer(compartment, 200, 25)).slice(-50);
  const admitted = compartment.status().totals.admitted;
  compartment.configure({ queueOrder: 'adaptive' });
  const newestFirst = (await offer(compartment, 200, 25)).slice(-50);
  expect(Math.min(...inOrder)).toBeGreaterThan(1000);
  expect(Math.max(...newestFirst)).toBeLessThanOrEqual(75);
  expect(compartment.status().totals.admitted - admitted).toBe(100);
});

test.each([
  [20, [0, 1, 2, 3]],
  [60, [3, 2, 0, 1]],
])('calls %i ms apart start in the order %j', async (everyMs, order) => {
  const compartment = adaptive();
  expect(await orderOf(compartment, everyMs, (work) => compartment.execute(work))).toEqual(order);
});

test.each([
  [21, 0],
  [24, 10],
])('a burst of %i calls, %i ms apart, that fits the wait is served whole', async (count, everyMs) => {
  const compartment = adaptive();
  compartment.configure({ maxWaitDuration: 1010 });
  const times = await offer(compartment, count, everyMs);
  await advance(2000);
  expect(times).toHaveLength(count);
});

test('priorities and the turns of tenants stay', async () => {
  const compartment = adaptive();
  const options: CallOptions[] = [
    { partition: 'a' },
    { partition: 'b' },
    { partition: 'a' },
    { priority: 'low' },
  ];
  expect(await orderOf(compartment, 60, (work, id) => compartment.execute(work, options[id]))).toEqual([
    2, 1, 0, 3,
  ]);
});

test('jobs and the items of map keep the order of arrival', async () => {
  const compartment = adaptive();
  const items = new Subject<() => void>();
  compartment.map(items, (work) => work()).subscribe();
  expect(await orderOf(compartment, 60, (work) => items.next(work))).toEqual([0, 1, 2, 3]);
  expect(await orderOf(compartment, 60, (work) => new Job().run(() => compartment.execute(work)))).toEqual([
    0, 1, 2, 3,
  ]);
});

test('a light call starts when the heavy one that held its tenant back leaves, though the order has changed since', async () => {
  const compartment = compartmentWith({
    maxWaitDuration: 1000,
    queueOrder: 'adaptive',
    partitions: { maxConcurrentCalls: 2, maxQueuedCalls: 10 },
  });
  const leave = new AbortController();
  hold(compartment, { partition: 'acme' });
  hold(compartment, { partition: 'acme', weight: 2, signal: leave.signal });
  await advance(90);
  const light = hold(compartment, { partition: 'acme' });
  await advance(20);
  leave.abort();
  await advance(0);
  expect(light.state).toBe('running');
});

test('a newcomer does not pass a waiter deep in a hierarchy whose turn the clock has brought', async () => {
  const { middle, leaf } = family({
    top: {},
    middle: { parent: 'top', maxConcurrentCalls: 2, maxWaitDuration: 1000 },
    leaf: { parent: 'middle', maxWaitDuration: 1000, queueOrder: 'adaptive' },
  });
  hold(middle);
  hold(leaf, { weight: 2 });
  await advance(90);
  const light = hold(leaf);
  await advance(20);
  const newcomer = hold(middle, { priority: 'low' });
  await advance(0);
  expect([light.state, newcomer.state]).toEqual(['running', 'waiting']);
});
