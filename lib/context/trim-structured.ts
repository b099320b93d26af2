import type { OutputCapper } from './output-capper.js';
import { paced } from './pacing.js';
import { clip } from './text.js';
import { toText } from './to-text.js';
import type { Measure } from './token-meter.js';

/** A Standard Schema, such as one of zod or valibot. */
export interface OutputSchema {
  '~standard': { validate(value: unknown): { issues?: unknown } | Promise<{ issues?: unknown }> };
}

const CHARS_PER_ITEM = 64;
/** An object with more keys is likely a map, whose keys no schema requires. */
const MAP_KEYS = 50;

/** A shorter value of the same types that is within `maxTokens` and matches `schema`, if there is one. */
export async function trimStructured(
  whole: unknown,
  maxTokens: number,
  capper: OutputCapper,
  schema: OutputSchema | undefined,
): Promise<{ value: unknown; tokens: number } | undefined> {
  const measure = async (value: unknown): Promise<Measure> =>
    capper.measure(await paced(toText(value)), maxTokens);
  // Keys go only if nothing else helps, since the tool may have a schema that was not passed here.
  const cutsMaps = !(await measure(trim(whole, 1, false))).fits;
  for (let items = Math.min(256, maxTokens); items > 0; items = Math.floor(items * 0.7)) {
    const value = trim(whole, items, cutsMaps);
    const { tokens, fits } = await measure(value);
    if (fits && !(await schema?.['~standard'].validate(value))?.issues) return { value, tokens };
  }
  return undefined;
}

/** Adds no item or key that tells what was cut, so that the value has a chance to match its schema. */
function trim(value: unknown, items: number, cutsMaps: boolean): unknown {
  if (typeof value === 'string') return clip(value, items * CHARS_PER_ITEM);
  if (Array.isArray(value)) return value.slice(0, items).map((item) => trim(item, items, cutsMaps));
  // An instance of a class, such as an entity, is written by its fields, unless it has its own form as a date does.
  if (typeof value !== 'object' || value === null || 'toJSON' in value) return value;
  const keys = Object.keys(value);
  const kept = cutsMaps && keys.length > MAP_KEYS ? keys.slice(0, items) : keys;
  return Object.fromEntries(kept.map((key) => [key, trim(Reflect.get(value, key), items, cutsMaps)]));
}
