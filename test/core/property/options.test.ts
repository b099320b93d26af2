import type { BulkheadRegistryOptions } from 'nestjs-bulkhead';
import { expect, onTestFinished, test } from 'vitest';
import { registryEntries } from '../../../lib/core/config/settings.js';
import { thread } from '../../../lib/core/event-loop/thread.js';
import { check, install } from './run.mjs';

interface Schema {
  wrapped?: Schema;
  pipe?: Schema[];
  entries?: Record<string, Schema>;
  /** Of a map. */
  value?: Schema;
  getter?: (input: unknown) => Schema;
}

function schemasIn(schema: Schema | undefined): Schema[] {
  if (schema === undefined) return [];
  const inner = [schema.wrapped, schema.getter?.({ onUnavailable: {} }), ...(schema.pipe ?? [])];
  return [schema, ...inner.flatMap(schemasIn)];
}

/** The options of the schema by path, and whether any of `given` sets each. */
function optionsOf(schema: Schema, given: unknown[], path: string[]): [string, boolean][] {
  const objects = given.filter((value) => typeof value === 'object') as Record<string, unknown>[];
  return schemasIn(schema).flatMap(({ entries = {}, value: ofMap }) => {
    if (typeof ofMap === 'object') return optionsOf(ofMap, objects.flatMap(Object.values), [...path, '*']);
    return Object.entries(entries).flatMap(([key, inner]): [string, boolean][] => {
      const values = objects.map((object) => object[key]).filter((value) => value !== undefined);
      // They are a compartment's options again.
      const below = key === 'defaults' ? [] : optionsOf(inner, values, [...path, key]);
      return [[[...path, key].join('.'), values.length > 0], ...below];
    });
  });
}

test('every option is drawn', { timeout: 60_000 }, async () => {
  const drawn: BulkheadRegistryOptions[] = [];
  function Recorded(options: BulkheadRegistryOptions) {
    drawn.push(options);
    throw new Error('Only the options are needed.');
  }
  onTestFinished(install());
  for (const property of ['local', 'cluster', 'replicas', 'pacing'])
    await check({ BulkheadRegistry: Recorded, thread }, property, { firstSeed: 1, steps: 200 });

  const options = optionsOf({ entries: registryEntries as Record<string, Schema> }, drawn, []);
  const missing = options.filter(([, isDrawn]) => !isDrawn).map(([path]) => path);
  expect(missing).toEqual([]);
  expect(options).toContainEqual(['compartments.*.partitions.plans.*.quota.per', true]);
});
