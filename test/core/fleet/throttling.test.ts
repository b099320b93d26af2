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
