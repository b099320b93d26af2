import * as v from 'valibot';
import { optionsObject, wholeNumber } from './schema.js';

const limitWhileUnavailable = optionsObject({ maxConcurrentCalls: wholeNumber(0) });
const rejectWhileUnavailable = v.literal('reject', "must be 'reject' or { maxConcurrentCalls }");

export const cluster = optionsObject({
  maxConcurrentCalls: wholeNumber(0),
  maxConcurrentCallsPerPartition: v.optional(wholeNumber(0)),
  onUnavailable: v.lazy((input) =>
    typeof input === 'object' ? limitWhileUnavailable : rejectWhileUnavailable,
  ),
});

export type ClusterSettings = v.InferOutput<typeof cluster>;

/** The most calls that a cluster limit could let one process run. */
export function highestLimitOf(settings: ClusterSettings | undefined): number {
  const { maxConcurrentCalls = 0, onUnavailable = 'reject' } = settings ?? {};
  return Math.max(maxConcurrentCalls, onUnavailable === 'reject' ? 0 : onUnavailable.maxConcurrentCalls);
}
