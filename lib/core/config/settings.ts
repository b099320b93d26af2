import * as v from 'valibot';
import type { FleetStore } from '../model/fleet-store.js';
import type { LeaseStore } from '../model/lease-store.js';
import { cluster, highestLimitOf } from './cluster.js';
import {
  callback,
  duration,
  flag,
  namedEntries,
  nonEmptyText,
  numeric,
  oneOf,
  optionsObject,
  positive,
  quota,
  wholeNumber,
} from './schema.js';

/** `true` stands for the defaults, and `false` turns off what `defaults` turned on. */
function feature<S extends v.GenericSchema>(schema: S): v.GenericSchema<unknown, v.InferOutput<S> | false> {
  const shorthand = v.pipe(
    flag,
    v.transform((on) => on && v.parse(schema, {})),
  );
  return v.lazy((input) => (typeof input === 'object' ? schema : shorthand));
}

const percentage = numeric((rate) => rate >= 1 && rate <= 100, 'must be a percentage from 1 to 100');

const circuitBreaker = optionsObject({
  failureRateThreshold: v.optional(percentage, 50),
  slowCallRateThreshold: v.optional(percentage),
  slowCallDurationThreshold: v.optional(duration(1), 60_000),
  slidingWindowType: v.optional(oneOf('count', 'time'), 'count'),
  minimumNumberOfCalls: v.optional(wholeNumber(1), 20),
  slidingWindowSize: v.optional(wholeNumber(1), 100),
  waitDurationInOpenState: v.optional(duration(), 10_000),
  permittedNumberOfCallsInHalfOpenState: v.optional(wholeNumber(1), 3),
});

const partitionEntries = {
  maxConcurrentCalls: v.optional(wholeNumber(0)),
  maxQueuedCalls: v.optional(wholeNumber(0)),
  share: v.optional(positive),
  quota: v.optional(quota),
};

export const partitionLimits = optionsObject(partitionEntries);

const partitions = optionsObject({
  ...partitionEntries,
  plans: v.optional(namedEntries(partitionLimits)),
  overrides: v.optional(namedEntries(partitionLimits)),
  circuitBreaker: v.optional(feature(circuitBreaker)),
  maxRemembered: v.optional(wholeNumber(0), 100_000),
});

const obeyRetryAfter = optionsObject({
  max: v.optional(duration(1, Number.MAX_SAFE_INTEGER), 60_000),
  scope: v.optional(oneOf('compartment', 'partition')),
});

export const compartmentEntries = {
  maxConcurrentCalls: v.optional(wholeNumber(0)),
  maxWaitDuration: v.optional(duration()),
  maxQueuedCalls: v.optional(wholeNumber(0)),
  queueOrder: v.optional(oneOf('fifo', 'adaptive')),
  share: v.optional(positive),
  fairness: v.optional(oneOf('turns', 'time')),
  obeyRetryAfter: v.optional(feature(obeyRetryAfter)),
  maxCallDuration: v.optional(duration(1)),
  parent: v.optional(nonEmptyText),
  reservedCalls: v.optional(wholeNumber(0)),
  reservedForCritical: v.optional(wholeNumber(0)),
  partitions: v.optional(partitions),
  quota: v.optional(quota),
  circuitBreaker: v.optional(feature(circuitBreaker)),
  isFailure: v.optional(callback<(error: unknown) => boolean>()),
  adaptive: v.optional(feature(optionsObject({ minConcurrentCalls: v.optional(wholeNumber(1), 1) }))),
  cluster: v.optional(cluster),
  mode: v.optional(oneOf('enforce', 'observe')),
  reentrant: v.optional(flag),
  inherit: v.optional(flag),
};

export const compartmentSchema = optionsObject(compartmentEntries);

const isLeaseStore = (input: unknown): boolean => typeof (input as LeaseStore | null)?.acquire === 'function';
const isFleetStore = (input: unknown): boolean => typeof (input as FleetStore | null)?.join === 'function';

export const registryEntries = {
  defaults: v.optional(compartmentSchema, {}),
  compartments: v.optional(namedEntries(compartmentSchema), {}),
  leaseStore: v.optional(
    v.custom<LeaseStore>(isLeaseStore, 'must be a lease store, such as new RedisLeaseStore(client)'),
  ),
  fleetStore: v.optional(
    v.custom<FleetStore>(isFleetStore, 'must be a fleet store, such as new RedisFleetStore(client)'),
  ),
  eventLoop: v.optional(feature(optionsObject({ maxDelay: v.optional(duration(1), 20) })), false),
  shutdownTimeout: v.optional(duration(), 10_000),
  enabled: v.optional(flag, true),
};

/** One source's options, parsed. Keys that it does not set are left to other sources. */
export type PartialSettings = v.InferOutput<typeof compartmentSchema>;
export type PartitionSettings = v.InferOutput<typeof partitions>;
export type QuotaSettings = v.InferOutput<typeof quota>;
export type BreakerSettings = v.InferOutput<typeof circuitBreaker>;
export type PartitionLimitSettings = v.InferOutput<typeof partitionLimits>;

export const DEFAULT_LIMIT = 25;

const BUILT_IN = {
  maxConcurrentCalls: DEFAULT_LIMIT,
  maxWaitDuration: 0,
  maxQueuedCalls: 1000,
  queueOrder: 'fifo',
  share: 1,
  reservedCalls: 0,
  reservedForCritical: 0,
  mode: 'enforce',
  reentrant: false,
  inherit: true,
} satisfies PartialSettings;

/** A compartment's complete options, with durations in milliseconds. */
export type Settings = PartialSettings & Required<Pick<PartialSettings, keyof typeof BUILT_IN>>;

/** Later sources win, key by key. */
export function mergeSettings(...sources: (PartialSettings | undefined)[]): PartialSettings {
  const merged: Record<string, unknown> = {};
  for (const source of sources as (typeof merged | undefined)[])
    for (const key in source) if (source[key] !== undefined) merged[key] = source[key];
  return merged;
}

/** Fills in the built-in values. The built-in limit never undercuts a cluster limit. */
export function toSettings(options: PartialSettings): Settings {
  const limit = Math.max(DEFAULT_LIMIT, highestLimitOf(options.cluster));
  return mergeSettings(BUILT_IN, { maxConcurrentCalls: limit }, options) as Settings;
}
