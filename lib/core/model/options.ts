import type { Duration } from './duration.js';
import type { LeaseStore } from './lease-store.js';

/** A number, or a numeric string as it comes from the environment. */
type Numeric = number | string;

/** What one tenant may take. */
export interface PartitionLimits {
  /** Slots for the tenant. Default: no limit of its own. */
  maxConcurrentCalls?: Numeric;
  /** Waiters for the tenant. Default: the same share of the queue as it has of the slots. */
  maxQueuedCalls?: Numeric;
}

export interface CircuitBreakerOptions {
  /** The percentage of failures at which the circuit opens. Default 50. */
  failureRateThreshold?: Numeric;
  /** Calls to see before judging. Default 20, and never more than the window. */
  minimumNumberOfCalls?: Numeric;
  /** How many of the latest calls are judged. Default 100. */
  slidingWindowSize?: Numeric;
  /** How long the circuit stays open before it tries again. Default 10 s. */
  waitDurationInOpenState?: Duration;
  /** Trial calls that decide whether it closes. Default 3. */
  permittedNumberOfCallsInHalfOpenState?: Numeric;
}

export interface ClusterOptions {
  /** Slots over all processes. */
  maxConcurrentCalls: Numeric;
  /** Slots for each tenant over all processes. Default: no limit of its own. */
  maxConcurrentCallsPerPartition?: Numeric;
  /** While the store is down or silent for 1 s: refuse every call, or keep this limit in each process. */
  onUnavailable: 'reject' | { maxConcurrentCalls: Numeric };
}

/** The limits of one compartment. */
export interface CompartmentOptions {
  /** Slots. Default 25, or the cluster limit if that is higher. */
  maxConcurrentCalls?: Numeric;
  /** How long a call may wait for a slot. Default 0: it is refused at once. */
  maxWaitDuration?: Duration;
  /** How many calls may wait. Default 1000. */
  maxQueuedCalls?: Numeric;
  /** `'adaptive'` starts a tenant's newest waiter first, once the queue has stood for 100 ms. Default `'fifo'`. */
  queueOrder?: 'fifo' | 'adaptive';
  /** Its weight against other compartments when the event loop is overloaded: a number above 0. Default 1. */
  share?: Numeric;
  /** After this the caller gets a 504 and the signal aborts. The slot is kept until the work ends. Default: none. */
  maxCallDuration?: Duration;
  /** A compartment of which each call also takes a slot. Default: none. */
  parent?: string;
  /** Slots of the parent that siblings can never take. Default 0. */
  reservedCalls?: Numeric;
  /** The last slots, which only `critical` calls may take. Default 0. */
  reservedForCritical?: Numeric;
  /** Limits for each tenant, with `overrides` for named ones. Default: none. */
  partitions?: PartitionLimits & {
    overrides?: Record<string, PartitionLimits> | ReadonlyMap<string, PartitionLimits>;
  };
  /** An allowance of `tokens` that starts full and refills steadily over `per`. Default: none. */
  quota?: { tokens: Numeric; per: Duration };
  /** Refuses calls for a while after too many failures. Default false. */
  circuitBreaker?: boolean | CircuitBreakerOptions;
  /** What the breaker and the adaptive limit count. Default: any error but a 4xx, a cancel or a rejection. */
  isFailure?: (error: unknown) => boolean;
  /** Lets the limit follow latency, from `minConcurrentCalls` (1) up to `maxConcurrentCalls`. Default false. */
  adaptive?: boolean | { minConcurrentCalls?: Numeric };
  /** One limit over all processes. Needs a `leaseStore`. Default: none. */
  cluster?: ClusterOptions;
  /** `'observe'` admits everything and counts what it would have refused. Default `'enforce'`. */
  mode?: 'enforce' | 'observe';
  /** A call made inside a call of this compartment shares its slot. Default false. */
  reentrant?: boolean;
  /** Whether its calls take the tenant and priority of the call that they are made in. Default true. */
  inherit?: boolean;
}

type Removable<Value> = Value extends Duration | boolean | ReadonlyMap<string, unknown> | Function
  ? Value
  : { [Key in keyof Value]?: Value[Key] | null };

/** What `configure` takes. An object such as `partitions` merges one level down, and `null` removes a key. */
export type CompartmentChanges = {
  [Key in keyof CompartmentOptions]?: Removable<CompartmentOptions[Key]> | null;
};

export type Priority = 'critical' | 'normal' | 'low';

/** What sets one call apart from the others. */
export interface CallOptions {
  /** The tenant, in at most 256 characters. Default: that of the call around it, or else one shared partition. */
  partition?: string;
  /** Default: that of the call around it, or else `'normal'`. */
  priority?: Priority;
  /** Slots taken and given back: a positive integer. Default 1. */
  weight?: number;
  /** Quota tokens spent: finite and not negative. Default 1. */
  cost?: number;
  /** Cancels the wait, and aborts the permit's signal once the call runs. */
  signal?: AbortSignal;
  /** `false` takes neither tenant nor priority from the call around it. Default: as the compartment says. */
  inherit?: boolean;
}

export interface BulkheadRegistryOptions {
  /** Options that every compartment starts from. */
  defaults?: CompartmentOptions;
  /** Compartments by name. */
  compartments?: Record<string, CompartmentOptions>;
  /** Where `cluster` limits are kept. */
  leaseStore?: LeaseStore;
  /** Paces the compartments that overload the event loop, to keep its delay near `maxDelay` (20 ms). Default false. */
  eventLoop?: boolean | string | { maxDelay?: Duration };
  /** How long `close()` waits for running calls. Default 10 s. */
  shutdownTimeout?: Duration;
  /** `false` validates the options, then admits everything. Default true. */
  enabled?: boolean | string;
}
