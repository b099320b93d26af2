import { Logger } from '@nestjs/common';
import fc from 'fast-check';
import { BulkheadConfigError, BulkheadRegistry } from 'nestjs-bulkhead';
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { settle } from '../../support/async.js';
import { advance, eventsOf, family, hold, useFakeClock } from '../support.js';

useFakeClock();

let lines: string[];
beforeEach(() => {
  lines = [];
  for (const level of ['log', 'warn'] as const)
    vi.spyOn(Logger.prototype, level).mockImplementation((line) => void lines.push(line));
});
afterEach(() => void vi.restoreAllMocks());

const statesOf = async (calls: { state: string }[]) => (await settle(), calls.map(({ state }) => state));

describe('an override of a compartment', () => {
  it('holds until its ttl, and then lets the waiters start', async () => {
    const { registry, api } = family({ api: { maxConcurrentCalls: 3, maxWaitDuration: '1h' } });
    await registry.fleet.override('api', { maxConcurrentCalls: 1 }, { ttl: '2m' });
    const calls = [hold(api), hold(api), hold(api)];
    await advance(119_990);
    expect(await statesOf(calls)).toEqual(['running', 'waiting', 'waiting']);
    await advance(10);
    expect(await statesOf(calls)).toEqual(['running', 'running', 'running']);
    expect(await registry.fleet.overrides()).toEqual([]);
  });

  it('wins over resize and configure, whose values come back', async () => {
    const { registry, api } = family({ api: { quota: { tokens: 10, per: '1s' } } });
    await registry.fleet.override('api', { maxConcurrentCalls: 2, quota: { tokens: 3 } });
    api.resize({ maxConcurrentCalls: 7 });
    api.configure({ quota: { per: '1h' }, maxQueuedCalls: 4 });
    expect(api.status()).toMatchObject({ limit: 2, quotaAvailable: 3, maxQueuedCalls: 4 });
    expect(await registry.fleet.clear('api')).toBe(true);
    expect(api.status()).toMatchObject({ limit: 7, quotaAvailable: 10, maxQueuedCalls: 4 });
    expect(await registry.fleet.clear('api')).toBe(false);
  });

  it('replaces the earlier one, with its ttl', async () => {
    const { registry, api } = family({ api: {} });
    await registry.fleet.override('api', { maxConcurrentCalls: 2 }, { ttl: '1s' });
    await registry.fleet.override('api', { maxQueuedCalls: 5 }, { note: 'slow database' });
    await advance(5000);
    expect(api.status()).toMatchObject({ limit: 25, maxQueuedCalls: 5 });
    expect(await registry.fleet.overrides()).toStrictEqual([
      {
        compartment: 'api',
        options: { maxQueuedCalls: 5 },
        note: 'slow database',
        createdAt: expect.any(Number),
      },
    ]);
  });

  it('removes a key with null, and outlasts the longest timer', async () => {
    const { registry, api } = family({ api: { quota: { tokens: 10, per: '1s' } } });
    await registry.fleet.override('api', { quota: null }, { ttl: '30d' });
    await advance(29 * 86_400_000);
    expect(api.status().quotaAvailable).toBeUndefined();
    await advance(86_400_000);
    expect(api.status().quotaAvailable).toBe(10);
  });

  it.each<[string, any, any, RegExp]>([
    ['apj', {}, {}, /no compartment 'apj'.*Did you mean/],
    ['api', { maxConcurentCalls: 1 }, {}, /api.override.maxConcurentCalls is not an option/],
    ['api', { maxConcurrentCalls: NaN }, {}, /whole number/],
    ['api', { mode: 'observe' }, {}, /cannot change at run time/],
    ['api', { maxConcurrentCalls: 1 }, {}, /reservedForCritical is 2/],
    ['api', { isFailure: () => true }, {}, /plain data.*isFailure is a function/],
    ['api', { partitions: { overrides: new Map() } }, {}, /plain data.*overrides is a Map/],
    ['api', undefined, {}, /must be an object/],
    ['api', { maxWaitDuration: 5 }, { partition: 'a' }, /maxWaitDuration is not an option/],
    ['api', {}, { partition: null }, /partition must be a tenant's key/],
    ['api', {}, { tenant: 'a' }, /tenant is not an option/],
    ['api', {}, { ttl: 0 }, /ttl must be a duration/],
    ['api', {}, { note: 'é'.repeat(2100) }, /may have 4096 bytes/],
  ])('is checked before it is stored: %s %o', async (name, options, details, message) => {
    const { registry } = family({ api: { reservedForCritical: 2 } });
    const error = await registry.fleet.override(name, options, details).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(BulkheadConfigError);
    expect(error.message).toMatch(message);
    expect(await registry.fleet.overrides()).toEqual([]);
  });
});

describe('an override of a tenant', () => {
  it('goes on top of its configured limits, key by key', async () => {
    const overrides = { acme: { maxConcurrentCalls: 3, maxQueuedCalls: 1 } };
    const { registry, api } = family({ api: { maxWaitDuration: '1h', partitions: { overrides } } });
    await registry.fleet.override('api', { maxConcurrentCalls: 1 }, { partition: 'acme' });
    const calls = [1, 2, 3].map(() => hold(api, { partition: 'acme' }));
    expect(await statesOf(calls)).toEqual(['running', 'waiting', 'partition-full']);
    await registry.fleet.clear('api', { partition: 'acme' });
    expect(await statesOf(calls)).toEqual(['running', 'running', 'partition-full']);
  });

  it.each(['acme', '__proto__', '', 7 as any])(
    'blocks %o alone where there are no partitions',
    async (partition) => {
      const { registry, api } = family({ api: { maxConcurrentCalls: 4 } });
      const earlier = hold(api, { partition });
      await registry.fleet.override('api', { maxConcurrentCalls: 0 }, { partition });
      const calls = [
        hold(api, { partition }),
        hold(api),
        ...[1, 2, 3].map(() => hold(api, { partition: 'b' })),
      ];
      expect(await statesOf(calls)).toEqual(['partition-full', 'running', 'running', 'running', 'full']);
      await earlier.finish();
      await registry.fleet.clear('api', { partition });
      expect(await statesOf([hold(api, { partition })])).toEqual(['running']);
    },
  );
});

it("changes nothing for other tenants when a tenant's override comes and goes", async () => {
  const step = fc.record({
    action: fc.constantFrom('call', 'call', 'call', 'finish', 'override', 'clear'),
    partition: fc.constantFrom('a', 'b', undefined),
    priority: fc.constantFrom('normal' as const, 'low' as const),
    weight: fc.integer({ min: 1, max: 2 }),
  });
  const property = fc.asyncProperty(fc.array(step, { maxLength: 40, size: 'max' }), async (steps) => {
    const [plain, overridden] = [1, 2].map(() => ({
      ...family({ api: { maxConcurrentCalls: 3, maxQueuedCalls: 5, maxWaitDuration: '1h' } }),
      calls: [] as ReturnType<typeof hold>[],
    }));
    const { fleet } = overridden.registry;
    for (const { action, ...call } of steps) {
      if (action === 'override')
        await fleet.override('api', { maxConcurrentCalls: 1 }, { partition: 'acme' });
      if (action === 'clear') await fleet.clear('api', { partition: 'acme' });
      for (const { api, calls } of [plain, overridden]) {
        if (action === 'call') calls.push(hold(api, call));
        if (action === 'finish') await calls.find(({ state }) => state === 'running')?.finish();
      }
      expect(await statesOf(overridden.calls)).toEqual(await statesOf(plain.calls));
    }
  });
  await fc.assert(property, { seed: 17, numRuns: 50 });
});

it('announces each change, and logs one line with no key and no note', async () => {
  const { registry } = family({ api: {} });
  const { fleet } = registry;
  const events = eventsOf(registry);
  await fleet.override('api', { maxConcurrentCalls: 1 }, { partition: 'acme', ttl: '1s', note: 'secret' });
  await fleet.override('api', { maxConcurrentCalls: 4, partitions: { overrides: { acme: {} } } });
  await advance(1000);
  await fleet.clear('api');
  await settle();
  expect(lines).toEqual([
    `Compartment 'api' has an override for tenant 822b33ad87c1, for 1 s: {"maxConcurrentCalls":1}`,
    `Compartment 'api' has an override, until it is cleared: {"maxConcurrentCalls":4,"partitions":{"overrides":"…"}}`,
    `Compartment 'api' no longer has its override for tenant 822b33ad87c1, which expired.`,
    `Compartment 'api' no longer has its override, which was cleared.`,
  ]);
  expect(events).toMatchObject([
    { type: 'override-changed', partition: 'acme', options: { maxConcurrentCalls: 1 }, note: 'secret' },
    { type: 'override-changed', options: { maxConcurrentCalls: 4 } },
    { type: 'resized', maxConcurrentCalls: 4 },
    { type: 'override-changed', partition: 'acme' },
    { type: 'override-changed' },
    { type: 'resized', maxConcurrentCalls: 25 },
  ]);
});

it('shows a fleet of one process with no store', async () => {
  const registry = new BulkheadRegistry({ compartments: { api: {} } });
  hold(registry.get('api'));
  expect(await registry.fleet.status()).toMatchObject({
    store: 'none',
    processes: [{ id: registry.fleet.processId, pid: process.pid, skipped: [] }],
    unanswered: [],
    compartments: { api: { processes: 1, active: 1, queued: 0, totals: { admitted: 1 } } },
  });
});
