import * as v from 'valibot';
import { BulkheadConfigError } from '../model/config-error.js';
import { toMilliseconds, type Duration } from '../model/duration.js';
import { didYouMean } from './did-you-mean.js';
import { describeValue } from '../util/describe-value.js';
import { LONGEST_TIMER_MS } from '../util/timer.js';

const isObject = (input: unknown): boolean =>
  typeof input === 'object' && input !== null && !Array.isArray(input);

/** A Map has no keys of its own, so it would pass as an empty object. */
const isRecord = (input: unknown): boolean => isObject(input) && !(Symbol.iterator in (input as object));

/**
 * Checks `input` and returns it in its parsed form, or throws a `BulkheadConfigError`.
 * A schema's message continues the sentence that the option's path begins: "must be …".
 */
export function parseOptions<S extends v.GenericSchema>(
  schema: S,
  input: unknown,
  place: string,
): v.InferOutput<S> {
  const result = v.safeParse(schema, input, { abortPipeEarly: true });
  if (result.success) return result.output;
  // A misspelt key also makes the right one look missing; the misspelling is the cause.
  const issue = result.issues.find(isUnknownKey) ?? result.issues[0];
  const path = [place, ...(issue.path ?? []).map((step) => String(step.key))].filter(Boolean).join('.');
  const given =
    issue.path?.at(-1)?.origin === 'key'
      ? ''
      : `, but is ${describeValue(issue.path ? issue.path.at(-1)!.value : input)}.`;
  throw new BulkheadConfigError(`${path || 'The options'} ${issue.message}${given}`);
}

function isUnknownKey(issue: v.BaseIssue<unknown>): boolean {
  return issue.type === 'strict_object' && issue.expected === 'never';
}

/** An object with exactly these keys. An unknown key is answered with the nearest known one. */
export function optionsObject<E extends v.ObjectEntries>(
  entries: E,
): v.GenericSchema<unknown, v.InferOutput<v.StrictObjectSchema<E, undefined>>> {
  const explain = (issue: v.StrictObjectIssue): string =>
    isUnknownKey(issue)
      ? `is not an option.${didYouMean(String(issue.input), Object.keys(entries))}`
      : 'is required.';
  return v.pipe(
    v.custom<v.InferInput<v.StrictObjectSchema<E, undefined>>>(isRecord, 'must be an object'),
    v.strictObject(entries, explain),
  );
}

/** An object whose keys users choose, as a Map, so that `__proto__` and `constructor` are keys like any other. */
export function namedEntries<S extends v.GenericSchema>(
  value: S,
): v.GenericSchema<unknown, Map<string, v.InferOutput<S>>> {
  return v.pipe(
    v.custom<object>((input) => isRecord(input) || input instanceof Map, 'must be an object or a Map'),
    v.transform((record) => new Map(record instanceof Map ? record : Object.entries(record))),
    v.map(v.pipe(v.union([v.string(), v.number()], 'must be a string.'), v.transform(String)), value),
  );
}

/** A number that passes `accepts`. Numeric strings, as they come from the environment, are numbers too. */
export function numeric(
  accepts: (value: number) => boolean,
  message: string,
): v.GenericSchema<unknown, number> {
  return v.pipe(
    v.unknown(),
    v.transform((input) => (typeof input === 'string' && input.trim() !== '' ? Number(input) : input)),
    v.number(message),
    v.check(accepts, message),
  );
}

export function wholeNumber(min: number): v.GenericSchema<unknown, number> {
  return v.pipe(
    numeric((value) => Number.isInteger(value) && value >= min, `must be a whole number of ${min} or more`),
    v.maxValue(Number.MAX_SAFE_INTEGER, `is too large: it must be at most ${Number.MAX_SAFE_INTEGER}`),
  );
}

/** A `Duration`, parsed to milliseconds. */
export function duration(minMs = 0, maxMs = LONGEST_TIMER_MS): v.GenericSchema<unknown, number> {
  const message = `must be a duration such as 250, '250ms', '1.5s' or '2m', from ${minMs} to ${maxMs} ms`;
  return v.pipe(
    v.custom<Duration>((input) => typeof input === 'number' || typeof input === 'string', message),
    v.transform(toMilliseconds),
    v.check((ms) => ms >= minMs && ms <= maxMs, message),
  );
}

/** A boolean, or `'true'` or `'false'` from the environment. */
export const flag: v.GenericSchema<unknown, boolean> = v.pipe(
  v.custom((input) => /^(true|false)$/i.test(String(input)), 'must be true or false'),
  v.transform((input) => String(input).toLowerCase() === 'true'),
);

export const nonEmptyText: v.GenericSchema<unknown, string> = v.pipe(
  v.string('must be a string'),
  v.nonEmpty('must not be empty'),
);

export function oneOf<const T extends string>(...values: T[]): v.GenericSchema<unknown, T> {
  return v.picklist(values, `must be one of ${values.map((value) => `'${value}'`).join(', ')}`);
}

export function callback<F>(): v.GenericSchema<unknown, F> {
  return v.custom<F>((input) => typeof input === 'function', 'must be a function');
}

export const positive = numeric((value) => value > 0 && value < Infinity, 'must be a number above 0');

export const quota = optionsObject({ tokens: positive, per: duration(1, Number.MAX_SAFE_INTEGER) });
