import type { CallOptions, Compartment } from 'nestjs-bulkhead';
import { describe, expect, test } from 'vitest';
import { useLog } from '../support.js';
import { loop, useSimulatedLoop } from './simulated-loop.js';
import { measure, offer, request, setUp } from './traffic.js';

useSimulatedLoop();
useLog();

/** Each worker makes its next call as soon as it has an answer. */
function startJob(
  heavy: Compartment,
  workers: number,
  items: number,
  msOf: (item: number) => number,
  call?: CallOptions,
) {
  const job = { done: 0, lost: 0 };
  let next = 0;
  const work = async () => {
    for (let item = next++; item < items; item = next++)
      await heavy
        .execute(async () => (await Promise.resolve(), loop.burn(msOf(item))), call)
        .then(
          () => job.done++,
          () => job.lost++,
        );
  };
  for (let worker = 0; worker < workers; worker++) void work();
  return job;
}

describe('nothing is refused', () => {
  test.each([
    [100, 5],
    [300, 5],
    [25, 60],
  ])('for a burst of %i requests of %i ms, which leaves a cheap compartment fast', async (count, ms) => {
    const { heavy, cheap } = setUp({ heavy: { maxConcurrentCalls: 10 } });
    const burst = loop.offer(count * 2, 500, () => request(heavy, ms));
    await loop.run(1000);
    const light = offer(cheap, 100, 0.2);
    await measure();
    expect([burst.refused, heavy.status().totals.admitted]).toEqual([{}, burst.served.length]);
    expect(burst.served.length).toBeGreaterThan(count * 0.7);
    expect(light.p99()).toBeLessThan(30 + ms);
  });

  test('for a lone route that nearly fills the loop', async () => {
    const { lone } = setUp({ lone: {} });
    const traffic = loop.offer(85, 30_000, () => request(lone, 10));
    await loop.run(30_000);
    expect(traffic.refused).toEqual({});
  });

  test('for a burst on a route whose slots are kept by calls that wait for a provider', async () => {
    const few = { maxConcurrentCalls: 10 };
    const { route, service, provider } = setUp({ route: few, service: few, provider: few });
    const work = () => service.execute(() => provider.execute(() => loop.burn(8)));
    const burst = loop.offer(300, 500, () => request(route, work));
    await loop.run(3000);
    expect([burst.refused, burst.served.length > 120]).toEqual([{}, true]);
  });

  test('for a burst when shutdown begins', async () => {
    const { heavy, registry } = setUp({ heavy: {} });
    const burst = loop.offer(300, 500, () => request(heavy, 8));
    await loop.run(800);
    expect(heavy.status().queued).toBeGreaterThan(20);
    registry.shutdown.refuseRequests();
    await loop.run(2000);
    expect([burst.refused, heavy.status().queued]).toEqual([{}, 0]);
  });

  test.each([
    [1, 1500, 3],
    [1, 30_000, 0.1],
    [1, 5, 1500],
    [32, 800, 10],
    [100, 800, 5],
    [40, 80, 300],
  ])('for a job of %i workers with %i items of %i ms', async (workers, items, ms) => {
    const { heavy } = setUp({ heavy: {} });
    const job = startJob(heavy, workers, items, () => ms);
    await loop.run(items * ms * 1.5);
    expect(job).toEqual({ done: items, lost: 0 });
  });

  test('for a job or the few requests that share its compartment', async () => {
    const { heavy } = setUp({ heavy: {} });
    const job = startJob(heavy, 8, 1000, () => 5);
    const few = loop.offer(10, 6000, () => request(heavy, 5));
    await loop.run(8000);
    expect([job, few.refused]).toEqual([{ done: 1000, lost: 0 }, {}]);
  });

  test('for a job whose items turn heavy, or whose queue is adaptive', async () => {
    const { heavy } = setUp({ heavy: { queueOrder: 'adaptive' } });
    const job = startJob(heavy, 20, 1040, (item) => (item < 1000 ? 3 : 150));
    await loop.run(16_000);
    expect(job).toEqual({ done: 1040, lost: 0 });
  });

  test('for a job of low priority, or one that a long block holds up', async () => {
    const { heavy } = setUp({ heavy: {} });
    const jobs = [startJob(heavy, 8, 800, () => 5), startJob(heavy, 8, 200, () => 5, { priority: 'low' })];
    await loop.run(1500);
    loop.burn(2500);
    await loop.run(7000);
    expect(jobs.map(({ done }) => done)).toEqual([800, 200]);
  });

  test('for short calls beside and after one very long call of their compartment', async () => {
    const { exports } = setUp({ exports: {} }, 250);
    const exportFor = (steps: number) =>
      exports.execute(async () => {
        while (steps-- > 0) await loop.sleep(1).then(() => loop.burn(50));
      });
    const short = loop.offer(10, 15_000, () => request(exports, 2));
    void exportFor(10).then(() => exportFor(160));
    await loop.run(10_000);
    expect(short.refused).toEqual({});
    short.forget();
    await loop.run(5000);
    expect([short.refused, short.p99() < 10]).toEqual([{}, true]);
  });
});

test('requests that keep a queue standing are left to maxWaitDuration, and a later burst is not', async () => {
  const { heavy } = setUp({ heavy: {} }, 100);
  const flood = loop.offer(215, 8000, () => request(heavy, 5));
  await loop.run(6000);
  flood.forget();
  await loop.run(4000);
  expect(flood.refused['event-loop-busy']).toBeGreaterThan(0);
  expect(flood.p99()).toBeLessThan(150);

  const burst = loop.offer(600, 400, () => request(heavy, 5));
  await loop.run(3000);
  expect([burst.refused, burst.served.length > 200]).toEqual([{}, true]);
});

test.each([25, 1000])(
  'a flood on a provider with %i slots is left to maxWaitDuration',
  async (maxConcurrentCalls) => {
    const { heavy } = setUp({ heavy: { maxConcurrentCalls } }, 250);
    const flood = loop.offer(100, 9000, () => heavy.execute(() => loop.burn(20)));
    await loop.run(6000);
    flood.forget();
    await loop.run(3000);
    expect([flood.served.length > 100, flood.p99() < 350]).toEqual([true, true]);
  },
);

test('a flood on a route whose provider is paced is refused, and the rest served fast', async () => {
  const { route, provider } = setUp({ route: { maxConcurrentCalls: 10 }, provider: {} });
  const flood = loop.offer(600, 7000, () => request(route, () => provider.execute(() => loop.burn(5))));
  await loop.run(5000);
  flood.forget();
  await loop.run(2000);
  expect([Object.keys(flood.refused), flood.served.length > 280, flood.p99() < 150]).toEqual([
    ['event-loop-busy'],
    true,
    true,
  ]);
});

test('a request of a burst that never gets its turn is refused soon after a burst would have ended', async () => {
  const { heavy } = setUp({ heavy: {} });
  loop.offer(300, 500, () => request(heavy, 8));
  await loop.run(1000);
  const { queued } = heavy.status();
  heavy.resize({ maxConcurrentCalls: 0 });
  await loop.run(1000);
  expect([queued > 10, heavy.status().queued]).toEqual([true, queued]);
  await loop.run(3500);
  expect(heavy.status()).toMatchObject({ queued: 0, totals: { rejected: queued } });
});

test('a worker that waits longer than expected still gives up at its deadline', async () => {
  const { heavy } = setUp({ heavy: {} });
  startJob(heavy, 8, 2000, () => 5);
  await loop.run(1500);
  const startedAt = loop.time;
  let refusal;
  heavy
    .execute(() => {}, { priority: 'low', deadline: Date.now() + 4000 })
    .catch(({ reason }) => (refusal = [reason, loop.time - startedAt]));
  await loop.run(5000);
  expect(refusal).toEqual(['deadline-exceeded', expect.closeTo(4000, -2.5)]);
});

test('a compartment that is full for its own reasons refuses at once beside a paced job', async () => {
  const { heavy, hung } = setUp({ heavy: {}, hung: { maxConcurrentCalls: 1 } });
  startJob(heavy, 8, 1000, () => 5);
  await loop.run(1500);
  void hung.execute(() => loop.sleep(1000));
  expect(heavy.status().cpu!.paced).toBe(true);
  await expect(hung.execute(() => {})).rejects.toMatchObject({ reason: 'full', waitedMs: 0 });
});
