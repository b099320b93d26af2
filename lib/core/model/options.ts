import type { Duration } from './duration.js';
import type { FleetStore } from './fleet-store.js';
import type { ClusterOptions, LeaseStore } from './lease-store.js';
import type { Numeric, QuotaOptions } from './numbers.js';

/** What one tenant may take. */
export interface PartitionLimits {
  /** Slots for the tenant. Default: no limit of its own. */
  maxConcurrentCalls?: Numeric;
  /** Waiters for the tenant. Default: the same share of the queue as it has of the slots. */
  maxQueuedCalls?: Numeric;
  /** Its weight when tenants compete: a number above 0. Default 1. */
  share?: Numeric;
  /** An allowance of its own. Default: none. */
  quota?: QuotaOptions;
}

type LimitsByName = Record<string, PartitionLimits> | ReadonlyMap<string, PartitionLimits>;

/** What each tenant may take. Key by key, its plan wins over these values, and `overrides` over its plan. */
export interface PartitionOptions extends PartitionLimits {
  /** Limits by the name of a plan, which a call gives as `plan`. */
  plans?: LimitsByName;
  /** Limits by tenant. */
  overrides?: LimitsByName;
  /** A breaker for each tenant. Default false. */
  circuitBreaker?: boolean | CircuitBreakerOptions;
  /** Idle tenants whose quota or breaker is remembered. The longest idle is forgotten first. Default 100,000. */
  maxRemembered?: Numeric;
}

export interface RetryAfterOptions {
  /** The longest pause. Default 60 s. */
  max?: Duration;
  /** Who is paused. Default `'partition'` with `partitions`, and otherwise `'compartment'`. */
  scope?: 'compartment' | 'partition';
}

export interface CircuitBreakerOptions {
  /** The percentage of failures at which the circuit opens. Default 50. */
  failureRateThreshold?: Numeric;
  /** The percentage of slow calls at which the circuit opens. Default: slow calls do not open it. */
  slowCallRateThreshold?: Numeric;
  /** A call that runs for longer is slow. Default 60 s. */
  slowCallDurationThreshold?: Duration;
  /** Calls to see before judging. Default 20, and never more than a window by count holds. */
  minimumNumberOfCalls?: Numeric;
  /** Whether `slidingWindowSize` counts calls or seconds. Default `'count'`. */
  slidingWindowType?: 'count' | 'time';
  /** How many of the latest calls, or seconds, are judged. Default 100. */
  slidingWindowSize?: Numeric;
  /** How long the circuit stays open before it tries again. Default 10 s. */
  waitDurationInOpenState?: Duration;
  /** Trial calls that decide whether it closes. Default 3. */
  permittedNumberOfCallsInHalfOpenState?: Numeric;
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
  /** Its weight against its siblings, and when the event loop is overloaded: a number above 0. Default 1. */
  share?: Numeric;
  /** What competing tenants and children get in proportion to `share`: starts, or slot time. Default: the parent's, or `'turns'`. */
  fairness?: 'turns' | 'time';
  /** Pauses calls when the work meets a 429 or 503 with `Retry-After`. Default false. */
  obeyRetryAfter?: boolean | RetryAfterOptions;
  /** After this the caller gets a 504 and the signal aborts. The slot is kept until the work ends. Default: none. */
  maxCallDuration?: Duration;
  /** A compartment of which each call also takes a slot. Default: none. */
  parent?: string;
  /** Slots of the parent that siblings can never take. Default 0. */
  reservedCalls?: Numeric;
  /** The last slots, which only `critical` calls may take. Default 0. */
  reservedForCritical?: Numeric;
  /** Limits for each tenant. Default: none. */
  partitions?: PartitionOptions;
  /** An allowance of `tokens` that starts full and refills steadily over `per`. Default: none. */
  quota?: QuotaOptions;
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
  /** Whether its calls take the tenant, plan, priority and deadline of the call around them. Default true. */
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
  /** The tenant's plan, a key of `partitions.plans`. Default: that of the call around it, if it takes its tenant too. */
  plan?: string | null;
  /** The call never waits past this time and never starts after it. A number is milliseconds since the epoch. */
  deadline?: Date | number | null;
  /** Default: that of the call around it, or else `'normal'`. */
  priority?: Priority;
  /** Slots taken and given back: a positive integer. Default 1. */
  weight?: number;
  /** Quota tokens spent: finite and not negative. Default 1. */
  cost?: number;
  /** Cancels the wait, and aborts the permit's signal once the call runs. */
  signal?: AbortSignal;
  /** `false` takes nothing from the call around it. Default: as the compartment says. */
  inherit?: boolean;
}

export interface BulkheadRegistryOptions {
  /** Options that every compartment starts from. */
  defaults?: CompartmentOptions;
  /** Compartments by name. */
  compartments?: Record<string, CompartmentOptions>;
  /** Where `cluster` limits are kept. */
  leaseStore?: LeaseStore;
  /** Shares overrides, pauses and status among processes. Default: none, so `fleet` is this process alone. */
  fleetStore?: FleetStore;
  /** Paces the compartments that overload the event loop, to keep its delay near `maxDelay` (20 ms). Default false. */
  eventLoop?: boolean | string | { maxDelay?: Duration };
  /** How long `close()` waits for running calls. Default 10 s. */
  shutdownTimeout?: Duration;
  /** `false` validates the options, then admits everything. Default true. */
  enabled?: boolean | string;
}

/** What the calls inside `runAs` inherit. */
export type RunAsOptions = Pick<CallOptions, 'partition' | 'plan' | 'priority' | 'deadline'>;
