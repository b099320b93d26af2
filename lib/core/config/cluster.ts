import * as v from 'valibot';
import { BulkheadConfigError } from '../model/config-error.js';
import type { LeaseStore, Quota } from '../model/lease-store.js';
import { optionsObject, quota, wholeNumber } from './schema.js';

export interface ClusterSettings {
  maxConcurrentCalls?: number;
  maxConcurrentCallsPerPartition?: number;
  quota?: Quota;
  quotaPerPartition?: Quota;
  onUnavailable: 'reject' | { maxConcurrentCalls?: number; quota?: Quota };
}

type Given = Partial<Record<keyof ClusterSettings, unknown>>;

export const hasSlots = (given: Given): boolean =>
  (given.maxConcurrentCalls ?? given.maxConcurrentCallsPerPartition) !== undefined;

export const hasQuota = (given: Given): boolean => (given.quota ?? given.quotaPerPartition) !== undefined;

function requiredIf<T>(
  isRequired: boolean,
  schema: v.GenericSchema<unknown, T>,
): v.GenericSchema<unknown, T | undefined> {
  return isRequired ? schema : v.optional(schema);
}

/** Which keys are required depends on which limits are set. */
export const cluster: v.GenericSchema<unknown, ClusterSettings> = v.lazy((input) => {
  const given: Given = input ?? {};
  const limitsWhileUnavailable = optionsObject({
    maxConcurrentCalls: requiredIf(hasSlots(given), wholeNumber(0)),
    quota: requiredIf(hasQuota(given), quota),
  });
  return optionsObject({
    maxConcurrentCalls: requiredIf(!hasQuota(given), wholeNumber(0)),
    maxConcurrentCallsPerPartition: v.optional(wholeNumber(0)),
    quota: v.optional(quota),
    quotaPerPartition: v.optional(quota),
    onUnavailable:
      typeof given.onUnavailable === 'object'
        ? limitsWhileUnavailable
        : v.literal('reject', "must be 'reject' or { maxConcurrentCalls, quota }"),
  });
});

/** The most calls that a cluster limit could let one process run. */
export function highestLimitOf(settings: ClusterSettings | undefined): number {
  const { maxConcurrentCalls = 0, onUnavailable = 'reject' } = settings ?? {};
  const whileUnavailable = onUnavailable === 'reject' ? 0 : (onUnavailable.maxConcurrentCalls ?? 0);
  return Math.max(maxConcurrentCalls, whileUnavailable);
}

/** Equal for two settings that differ only in their numbers. */
export function shapeOf(settings: ClusterSettings | undefined): string {
  const { maxConcurrentCalls, quota, quotaPerPartition, onUnavailable } = settings ?? {};
  return [maxConcurrentCalls, quota, quotaPerPartition, onUnavailable].map((value) => typeof value).join();
}

/** Throws unless the store can keep these limits. */
export function checkLeaseStore(
  settings: ClusterSettings,
  store: LeaseStore | undefined,
  optionPath: string,
): void {
  const fix = "Set leaseStore to new RedisLeaseStore(client), from 'nestjs-bulkhead/redis'";
  if (store === undefined) throw new BulkheadConfigError(`${optionPath}.cluster needs a store. ${fix}.`);
  if (!hasQuota(settings) || store.keepsQuotas) return;
  throw new BulkheadConfigError(
    `${optionPath}.cluster.${settings.quota ? 'quota' : 'quotaPerPartition'} is set, but the leaseStore cannot keep a ` +
      `quota. ${fix}, or have yours spend each request's tokens and set its keepsQuotas to true.`,
  );
}
