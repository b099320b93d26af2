import { Logger } from '@nestjs/common';
import { beforeAll, describe, expect, it } from 'vitest';
import { settle } from '../../support/async.js';
import { advance, family, hold, useFakeClock } from '../support.js';

useFakeClock();
beforeAll(() => Logger.overrideLogger(false));

const quota = { tokens: 10, per: '1s' };
const small = { quota: { tokens: 3, per: '1s' } };
const narrow = { maxConcurrentCalls: 3 };

describe.each([
  { reason: 'full', name: 'api', options: narrow, size: 'weight' },
  { reason: 'parent-full', name: 'all', options: narrow, size: 'weight' },
  { reason: 'partition-full', name: 'api', options: narrow, size: 'weight', partition: 'acme' },
  { reason: 'quota-exhausted', name: 'api', options: small, size: 'cost' },
  { reason: 'quota-exhausted', name: 'all', options: small, size: 'cost' },
  { reason: 'partition-quota-exhausted', name: 'api', options: small, size: 'cost', partition: 'acme' },
])(
  'a call that only an override of $name keeps out, as $reason',
  ({ reason, name, options, size, partition }) => {
    const [heavy, tooLarge, light] = [5, 11, 1].map((amount) => ({ partition: 'acme', [size]: amount }));
    function setUp(maxWaitDuration: number) {
      const { registry, api } = family({
        all: {},
        api: { parent: 'all', maxConcurrentCalls: 10, quota, maxWaitDuration },
      });
      return { api, throttle: (ttl?: number) => registry.fleet.override(name, options, { partition, ttl }) };
    }

    it('is told to come back, unlike one that is too large anyway', async () => {
      const { api, throttle } = setUp(0);
      await throttle();
      const calls = [hold(api, heavy), hold(api, tooLarge)];
      await settle();
      expect(calls.map(({ state }) => state)).toEqual([reason, 'too-large']);
      expect(calls[0].error.retryAfterMs).toBeGreaterThan(0);
    });

    it('lets others pass while it waits, and starts when the override ends', async () => {
      const { api, throttle } = setUp(60_000);
      await throttle(5000);
      const calls = [hold(api, heavy), hold(api, light)];
      await advance(4900);
      expect(calls.map(({ state }) => state)).toEqual(['waiting', 'running']);
      await advance(100);
      expect(calls[0].state).toBe('running');
    });

    it('steps aside if it was waiting already, and gives up on time', async () => {
      const { api, throttle } = setUp(60_000);
      const first = hold(api, { [size]: 10 });
      const calls = [hold(api, heavy), hold(api, light)];
      await throttle();
      await first.finish();
      await advance(59_000);
      expect(calls.map(({ state }) => state)).toEqual(['waiting', 'running']);
      await advance(1000);
      expect(calls[0].state).toBe(reason);
      expect(api.status().queued).toBe(0);
    });
  },
);

it('admits a call that only an override makes room for', async () => {
  const { registry, api } = family({ api: { maxConcurrentCalls: 2 } });
  await registry.fleet.override('api', { maxConcurrentCalls: 5 });
  expect(hold(api, { weight: 5 }).state).toBe('running');
});

it("keeps map's heavy item, and judges by a later resize", async () => {
  const { registry, api } = family({ api: { maxConcurrentCalls: 10 } });
  await registry.fleet.override('api', narrow, { ttl: '1s' });
  const result = api.map([1], () => 'ran', { classify: () => ({ weight: 4 }) }).next();
  await settle();
  api.resize({ maxConcurrentCalls: 4 });
  await expect(api.execute(() => {}, { weight: 5 })).rejects.toMatchObject({ reason: 'too-large' });
  expect(hold(api).state).toBe('running');
  expect(api.status().queued).toBe(1);
  api.resize({ maxConcurrentCalls: 5 });
  await advance(1000);
  expect((await result).value).toBe('ran');
});

it('refuses a waiter that a change behind the override has made too large for good', async () => {
  const { registry, api } = family({ api: { maxConcurrentCalls: 10, maxWaitDuration: '5s' } });
  await registry.fleet.override('api', { maxConcurrentCalls: 2 }, { ttl: '1s' });
  const call = hold(api, { weight: 5 });
  await settle();
  expect(call.state).toBe('waiting');
  api.configure({ maxConcurrentCalls: 4 });
  await settle();
  expect(call.state).toBe('too-large');
});

it('judges the size of a call by the plan that its tenant last named', async () => {
  const partitions = { maxConcurrentCalls: 2, plans: { pro: { maxConcurrentCalls: 10 } } };
  const { registry, api } = family({ api: { partitions } });
  await api.execute(() => {}, { partition: 'acme', plan: 'pro' });
  await registry.fleet.override('api', { maxConcurrentCalls: 1 }, { partition: 'acme' });
  const calls = [5, 11].map((weight) => hold(api, { partition: 'acme', weight }));
  await settle();
  expect(calls.map(({ state }) => state)).toEqual(['partition-full', 'too-large']);
});

describe.each([
  { name: 'api', partition: undefined },
  { name: 'all', partition: undefined },
  { name: 'api', partition: 'acme' },
])('a quota that an override sets on $name for $partition', ({ name, partition }) => {
  async function spend(ttl: number) {
    const { registry, api } = family({ all: {}, api: { parent: 'all', maxWaitDuration: '5s' } });
    await registry.fleet.override(name, { quota: { tokens: 3, per: '3h' } }, { partition, ttl });
    await registry.fleet.override(name, small, { partition: 'other', ttl: 10 });
    await api.execute(() => {}, { partition: 'acme', cost: 3 });
    const call = hold(api, { partition: 'acme' });
    await settle();
    return call;
  }

  it('tells a caller to come back when the override ends, if that is sooner', async () => {
    expect((await spend(60_000)).error.retryAfterMs).toBeCloseTo(60_000, -1);
    expect((await spend(7_200_000)).error.retryAfterMs).toBeCloseTo(3_600_000, -1);
  });

  it('lets a call wait for the end of the override', async () => {
    const call = await spend(2000);
    await advance(2000);
    expect(call.state).toBe('running');
  });
});

it('stops a compartment whatever is reserved in it', async () => {
  const { registry, all, api } = family({
    all: { reservedForCritical: 2, adaptive: true },
    api: { parent: 'all', reservedCalls: 3 },
  });
  await registry.fleet.override('all', { maxConcurrentCalls: 0 });
  const calls = [hold(api), hold(all, { priority: 'critical' })];
  await settle();
  expect(calls.map(({ state }) => state)).toEqual(['parent-full', 'full']);
  await registry.fleet.clear('all');
  expect(hold(api).state).toBe('running');
});
