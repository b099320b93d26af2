import { BulkheadConfigError } from '../model/config-error.js';
import { shapeOf } from './cluster.js';
import { parseOptions } from './schema.js';
import {
  compartmentEntries,
  compartmentSchema,
  toSettings,
  type PartialSettings,
  type Settings,
} from './settings.js';

const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !(Symbol.iterator in value);

/**
 * Parses what `configure` was given. An object is merged with the one in force, one level down. A key that `null`
 * removes is in the result as undefined.
 */
export function parseChanges(input: unknown, current: Settings, optionPath: string): PartialSettings {
  if (!isObject(input)) return parseOptions(compartmentSchema, input, optionPath);
  const merged = Object.entries(definedIn(input)).map(([key, value]): [string, unknown] => {
    const inForce = current[key as keyof Settings];
    if (value === null) return [key, key in compartmentEntries ? undefined : null];
    if (!isObject(value)) return [key, value];
    const entries = Object.entries({ ...(isObject(inForce) && inForce), ...definedIn(value) });
    return [key, Object.fromEntries(entries.filter(([, inner]) => inner !== null))];
  });
  const changes = parseOptions(compartmentSchema, Object.fromEntries(merged), optionPath);
  checkFixedOptions(current, toSettings({ ...current, ...changes }), optionPath);
  return changes;
}

function definedIn(object: Record<string, unknown>): Record<string, unknown> {
  return Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined));
}

/** Running calls and waiters were admitted under these, and could not be accounted for under others. */
function checkFixedOptions(before: Settings, after: Settings, optionPath: string): void {
  for (const key of ['parent', 'mode', 'reentrant'] as const) {
    if (before[key] === after[key]) continue;
    throw new BulkheadConfigError(
      `${optionPath}.${key} cannot change at run time. Set it where the compartment is defined.`,
    );
  }
  if (shapeOf(before.cluster) === shapeOf(after.cluster)) return;
  throw new BulkheadConfigError(
    `${optionPath}.cluster can change only in its numbers at run time. Set the rest where the compartment is defined.`,
  );
}
