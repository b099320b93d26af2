import { Logger } from '@nestjs/common';
import fc from 'fast-check';
import { BulkheadRegistry, type FleetStore } from 'nestjs-bulkhead';
import { beforeAll, expect, it, vi } from 'vitest';
import { useFakeClock } from '../support.js';

useFakeClock();
beforeAll(() => Logger.overrideLogger(false));

/** Processes around a store that can lose writes. They get no message of a change. */
function fleetOf(size: number, initial?: object[]) {
  const versions = [{ revision: '', text: '' }];
  let writes = 0;
  const store = (entries: object[]) =>
    versions.push({
      revision: String(++writes),
      text: JSON.stringify({ format: 1, forgottenUpTo: 0, entries }),
    });
  if (initial) store(initial);
  const fleetStore: FleetStore = {
    join: () => ({
      read: async () => ({ ...versions.at(-1)!, time: 1e6 + performance.now() }),
      write: async (text, { revision }) =>
        revision === versions.at(-1)!.revision && versions.push({ revision: String(++writes), text }) > 0,
      ask: async () => [],
      close() {},
    }),
  };
  const registries = Array.from(
    { length: size },
    () => new BulkheadRegistry({ fleetStore, compartments: { api: {} } }),
  );
  return {
    registries,
    lose: (count: number) => versions.splice(Math.max(1, versions.length - count)),
    store,
    stored: () => JSON.parse(versions.at(-1)!.text).entries,
    readAll: async () => {
      for (const { fleet } of [...registries, ...registries]) await fleet.ready();
    },
    close: () => Promise.all(registries.map((registry) => registry.close())),
  };
}

/** How many calls the tenant can start, or undefined if it can take the whole compartment. */
function limitOf(registry: BulkheadRegistry, partition: string) {
  const permits = Array.from(
    { length: 25 },
    () => registry.get('api').tryAcquire({ partition }) ?? [],
  ).flat();
  for (const permit of permits) permit.release();
  return permits.length < 25 ? permits.length : undefined;
}

it('leaves every process with the last word on each tenant, whatever the store loses', async () => {
  const step = fc.record({
    action: fc.constantFrom('override', 'override', 'clear', 'read', 'lose'),
    process: fc.nat(2),
    partition: fc.constantFrom('a', 'b'),
    amount: fc.integer({ min: 1, max: 9 }),
    ttl: fc.constantFrom(undefined, 25, 1005),
  });
  const property = fc.asyncProperty(fc.array(step, { maxLength: 25, size: 'max' }), async (steps) => {
    const { registries, lose, readAll, close } = fleetOf(3);
    const expected = new Map<string, { amount: number; endsAt: number }>();
    for (const { action, process, partition, amount, ttl } of steps) {
      const { fleet } = registries[process];
      if (action === 'override') {
        await fleet.override('api', { maxConcurrentCalls: amount }, { partition, ttl });
        expected.set(partition, { amount, endsAt: performance.now() + (ttl ?? Infinity) });
      } else if (action === 'clear') {
        await fleet.clear('api', { partition });
        expected.delete(partition);
      } else if (action === 'read') await fleet.ready();
      else lose(amount);
      vi.advanceTimersByTime(10);
    }
    await readAll();
    for (const partition of ['a', 'b']) {
      const last = expected.get(partition);
      const limit = last && last.endsAt > performance.now() ? last.amount : undefined;
      expect(registries.map((registry) => limitOf(registry, partition))).toEqual([limit, limit, limit]);
    }
    await close();
  });
  await fc.assert(property, { seed: 17, numRuns: 60 });
});

const thousand = (fields: object) =>
  Array.from({ length: 1000 }, (_, i) => ({
    kind: 'override',
    compartment: 'api',
    partition: `t${i}`,
    version: 10 + i,
    createdAt: 1,
    ...fields,
  }));

it('refuses the 1001st override, but still replaces and clears', async () => {
  const { registries, close } = fleetOf(1, thousand({ options: {} }));
  const { fleet } = registries[0];
  await expect(fleet.override('api', {})).rejects.toThrow(/may have 1000 overrides/);
  await fleet.override('api', { maxConcurrentCalls: 1 }, { partition: 't0' });
  await fleet.clear('api', { partition: 't1' });
  await fleet.override('api', {});
  expect(await fleet.overrides()).toHaveLength(1000);
  await close();
});

it.each([false, true])(
  'does not bring back a clear that it has forgotten (store emptied: %s)',
  async (isEmptied) => {
    const old = { kind: 'override', compartment: 'api', createdAt: 1, options: { maxConcurrentCalls: 1 } };
    const entries = [
      { ...old, partition: 'gone', version: 1 },
      { ...old, partition: 'kept', version: 2 },
    ];
    const { registries, lose, store, stored, readAll, close } = fleetOf(2, entries);
    const [stale, current] = registries;
    await readAll();
    await current.fleet.clear('api', { partition: 'gone' });
    vi.advanceTimersByTime(10);
    // A thousand later clears push that one out.
    store([...stored(), ...thousand({ ended: true, version: Math.floor(1e6 + performance.now()) })]);
    vi.advanceTimersByTime(10);
    await current.fleet.clear('api');
    expect(stored()).toHaveLength(1001);
    expect(stored().some(({ partition }) => partition === 'gone')).toBe(false);
    if (isEmptied) lose(Infinity);
    await readAll();
    expect([limitOf(stale, 'gone'), limitOf(current, 'gone')]).toEqual([undefined, undefined]);
    expect([limitOf(stale, 'kept'), limitOf(current, 'kept')]).toEqual([1, 1]);
    await close();
  },
);
