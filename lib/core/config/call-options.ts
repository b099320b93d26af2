// A call's options are checked by hand, because a schema would cost more than the admission itself.
import { types } from 'node:util';
import { BulkheadConfigError } from '../model/config-error.js';
import { invalidPartition } from '../model/exceptions.js';
import { PRIORITIES } from '../model/call.js';
import { didYouMean } from './did-you-mean.js';
import type { CallOptions } from '../model/options.js';
import { describeValue } from '../util/describe-value.js';

export const MAX_PARTITION_LENGTH = 256;

const KEYS = ['partition', 'plan', 'priority', 'weight', 'cost', 'deadline', 'signal', 'inherit'];

/** Throws `BulkheadConfigError` for anything wrong but the tenant key, which `toPartitionKey` checks. */
export function checkCallOptions(options: CallOptions): void {
  if (typeof options !== 'object') throw invalid('options', 'an object such as { partition }', options);
  for (const key in options) if (!KEYS.includes(key)) throw unknownOption(key);
  const { plan, priority, weight, cost, deadline, signal, inherit } = options;
  if (plan != null && typeof plan !== 'string') throw invalid('plan', 'the name of a plan', plan);
  if (deadline != null && !isTime(deadline))
    throw invalid('deadline', 'a Date or milliseconds since the epoch', deadline);
  if (priority !== undefined && !PRIORITIES.includes(priority))
    throw invalid('priority', "'critical', 'normal' or 'low'", priority);
  if (weight !== undefined && (!Number.isSafeInteger(weight) || weight < 1))
    throw invalid('weight', 'a whole number of 1 or more', weight);
  if (cost !== undefined) checkCost(cost);
  if (
    signal != null &&
    (typeof signal.addEventListener !== 'function' || typeof signal.removeEventListener !== 'function')
  )
    throw invalid('signal', 'an AbortSignal', signal);
  if (inherit !== undefined && typeof inherit !== 'boolean')
    throw invalid('inherit', 'true or false', inherit);
}

const isTime = (value: unknown): boolean =>
  (typeof value === 'number' || types.isDate(value)) && !Number.isNaN(Number(value));

export function checkCost(cost: number): void {
  if (!Number.isFinite(cost) || cost < 0) throw invalid('cost', 'a finite number of 0 or more', cost);
}

/** Throws a 400 for a key that is too long or not text, because keys usually come from the request. */
export function toPartitionKey(partition: unknown): string | undefined {
  if (partition == null) return undefined;
  // Database ids are often numbers, and 7 and '7' must be one tenant.
  const key = typeof partition === 'number' || typeof partition === 'bigint' ? String(partition) : partition;
  if (typeof key !== 'string')
    throw invalidPartition(`The tenant key must be a string, but its type is ${typeof key}.`);
  if (key.length > MAX_PARTITION_LENGTH) {
    throw invalidPartition(
      `The tenant key has ${key.length} characters. Use at most ${MAX_PARTITION_LENGTH}, or hash it.`,
    );
  }
  return key;
}

function unknownOption(key: string): BulkheadConfigError {
  const hint = didYouMean(/tenant|^(org|customer|user|account|key)/i.test(key) ? 'partition' : key, KEYS);
  return new BulkheadConfigError(`${key} is not an option of a call.${hint || ` Use ${KEYS.join(', ')}.`}`);
}

function invalid(option: string, expected: string, value: unknown): BulkheadConfigError {
  return new BulkheadConfigError(`A call's ${option} must be ${expected}, but is ${describeValue(value)}.`);
}
