import { BulkheadConfigError } from '../model/config-error.js';
import { parseOptions } from './schema.js';
import { compartmentSchema, type PartitionLimitSettings, type Settings } from './settings.js';

/** A copy of valid options, as a store keeps them. It throws for what JSON would lose. */
export function toPlainData(options: unknown, optionPath: string): unknown {
  const check = (key: string, value: unknown): unknown => {
    if (typeof value !== 'function' && !(value instanceof Map)) return value;
    throw new BulkheadConfigError(
      `${optionPath} takes only plain data, which every process can read, but ${key} is a ` +
        (value instanceof Map ? 'Map. Use an object.' : 'function. Set it with configure.'),
    );
  };
  return JSON.parse(JSON.stringify(options, check));
}

/** Puts tenants' overrides on top of `partitions.overrides`, key by key. Nothing changes for other tenants. */
export function withTenants(settings: Settings, tenants: Map<string, PartitionLimitSettings>): Settings {
  if (tenants.size === 0) return settings;
  const { partitions = parseOptions(compartmentSchema, { partitions: {} }, '').partitions! } = settings;
  const overrides = new Map(partitions.overrides);
  for (const [key, limits] of tenants) overrides.set(key, { ...overrides.get(key), ...limits });
  const result = { ...settings, partitions: { ...partitions, overrides } };
  const { obeyRetryAfter } = settings;
  // With `partitions`, the default scope would be one tenant.
  if (obeyRetryAfter && settings.partitions === undefined)
    result.obeyRetryAfter = { ...obeyRetryAfter, scope: obeyRetryAfter.scope ?? 'compartment' };
  return result;
}
