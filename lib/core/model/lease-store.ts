import type { Duration } from './duration.js';
import type { Numeric } from './numbers.js';

/** Keeps the slots and quotas that `cluster` limits share between processes. `RedisLeaseStore` is one. */
export interface LeaseStore {
  /** True if `acquire` obeys a request's `tokens`. Without it, a cluster quota stops start-up. */
  readonly keepsQuotas?: boolean;
  /** Makes one atomic attempt, which takes everything or nothing. Rejects when the store cannot be reached. */
  acquire(request: LeaseRequest): Promise<LeaseResult>;
  /** Resolves when the store can grant this compartment's leases. Asked repeatedly while it is down. */
  ping(compartment: string): Promise<unknown>;
  /** Ends background work. The registry calls it once it has closed. */
  close?(): Promise<void>;
}

/** A bucket that starts with `tokens`, and refills at that many in `per` milliseconds. */
export interface Quota {
  tokens: number;
  per: number;
}

/** One call's request for slots and tokens. */
export interface LeaseRequest {
  compartment: string;
  /** Slots to take. */
  weight: number;
  /** Slots over all processes. `Infinity` for a cluster quota that has no such limit. */
  limit: number;
  /** The tenant. Calls without one share a partition. */
  partition: string | undefined;
  /** Slots for each tenant over all processes, if there is such a limit. */
  partitionLimit: number | undefined;
  /** With a cluster quota: spend `cost` from each quota that is set. A cost above one needs it to be full. */
  tokens?: { cost: number; quota?: Quota; quotaPerPartition?: Quota };
  /** The call runs whatever the answer. Grant it even above the limits, so that it is counted. */
  alreadyRunning: boolean;
  /** Set when the call can wait. After a refusal, call it when another attempt may succeed. */
  onRoom: (() => void) | undefined;
  /** Call it when the slots of a granted lease turn out to have gone to other calls. */
  onLost: () => void;
}

/** The store's answer to one attempt. */
export type LeaseResult = (
  | {
      granted: true;
      /** Not called if the request had no limit on slots. */
      release(): Promise<void>;
      /** With `tokens`: spends more, even below zero, or refunds a negative amount. It may follow `release`. */
      addCost?(tokens: number): Promise<void>;
    }
  | {
      granted: false;
      reason: 'cluster-full' | 'partition-full' | 'quota-exhausted' | 'partition-quota-exhausted';
      /** For slots: milliseconds until a waiter should ask again without `onRoom`. Default and at most 1,000. */
      retryAfterMs?: number;
      /** Called when nobody waits for this limit any more, unless a later refusal has replaced this one. */
      withdraw?(): Promise<void>;
    }
) & {
  /** With `tokens`: what this process could still spend of each quota. Waits are worked out from it. */
  tokensLeft?: { quota?: number; quotaPerPartition?: number };
};

export interface ClusterOptions {
  /** Slots over all processes. Required unless there is a quota. */
  maxConcurrentCalls?: Numeric;
  /** Slots for each tenant over all processes. Default: no limit of its own. */
  maxConcurrentCallsPerPartition?: Numeric;
  /** One allowance for all processes, which starts full and refills steadily. Default: none. */
  quota?: { tokens: Numeric; per: Duration };
  /** The same for each tenant. Default: none. */
  quotaPerPartition?: ClusterOptions['quota'];
  /**
   * While the store is down or silent for 1 s: refuse every call, or keep these limits in each process. It needs
   * `maxConcurrentCalls` if the cluster limits slots, and `quota` if it has a quota.
   */
  onUnavailable: 'reject' | { maxConcurrentCalls?: Numeric; quota?: ClusterOptions['quota'] };
}

export interface ClusterStatus {
  /** `cluster.maxConcurrentCalls`, if it is set. */
  limit?: number;
  /**
   * With `cluster.quota`: the tokens left at this process's last call, plus the refill since. While the store is down,
   * those of `onUnavailable`.
   */
  quotaAvailable?: number;
  store: 'up' | 'down';
}
