import type { Numeric } from './numbers.js';

/** Keeps the slots that `cluster` limits share between processes. `RedisLeaseStore` is one. */
export interface LeaseStore {
  /** Makes one atomic attempt. Rejects when the store cannot be reached. */
  acquire(request: LeaseRequest): Promise<LeaseResult>;
  /** Resolves when the store can grant this compartment's leases. Asked repeatedly while it is down. */
  ping(compartment: string): Promise<unknown>;
  /** Ends background work. The registry calls it once it has closed. */
  close?(): Promise<void>;
}

/** One call's request for slots. */
export interface LeaseRequest {
  compartment: string;
  /** Slots to take. */
  weight: number;
  /** Slots over all processes. */
  limit: number;
  /** The tenant. Calls without one share a partition. */
  partition: string | undefined;
  /** Slots for each tenant over all processes, if there is such a limit. */
  partitionLimit: number | undefined;
  /** The call started while the store was down. Grant it even above the limits, so that it is counted. */
  alreadyRunning: boolean;
  /** Set when the call can wait. After a refusal, call it when another attempt may succeed. */
  onRoom: (() => void) | undefined;
  /** Call it when the slots of a granted lease turn out to have gone to other calls. */
  onLost: () => void;
}

/** The store's answer to one attempt. */
export type LeaseResult =
  | { granted: true; release(): Promise<void> }
  | {
      granted: false;
      reason: 'cluster-full' | 'partition-full';
      /** Milliseconds until a waiter should ask again without `onRoom`. Default and at most 1,000. */
      retryAfterMs?: number;
      /** Called when nobody waits for this limit any more, unless a later refusal has replaced this one. */
      withdraw?(): Promise<void>;
    };

export interface ClusterOptions {
  /** Slots over all processes. */
  maxConcurrentCalls: Numeric;
  /** Slots for each tenant over all processes. Default: no limit of its own. */
  maxConcurrentCallsPerPartition?: Numeric;
  /** While the store is down or silent for 1 s: refuse every call, or keep this limit in each process. */
  onUnavailable: 'reject' | { maxConcurrentCalls: Numeric };
}

export interface ClusterStatus {
  limit: number;
  store: 'up' | 'down';
}
