import type { CircuitState } from './events.js';
import type { RejectionReason } from './exceptions.js';

/** A limit for the normal peak of a compartment's own traffic. */
export interface Advice {
  maxConcurrentCalls: number;
  /** Arrivals at that peak, refused ones included. */
  callsPerSecond: number;
  /** The mean time for which a call held its slot then. */
  holdMs: number;
}

export interface PartitionStatus {
  /** `null` is the partition that calls without a key share. */
  partition: string | null;
  active: number;
  queued: number;
}

/** A compartment at one moment. Plain JSON. */
export interface CompartmentStatus {
  /** `'saturated'`: calls wait for capacity, or one was refused for it in the last second. A tenant's own limit is not that. */
  state: 'available' | 'saturated' | 'circuit-open' | 'closed';
  /** The limit in force: `maxConcurrentCalls`, or less while `adaptive` holds it down. */
  limit: number;
  /** Slots in use, those of its children included. */
  active: number;
  /** `limit` less `active`, and never below 0. */
  available: number;
  queued: number;
  /** Each call counts once, in the compartment that it was made on. */
  totals: { admitted: number; rejected: number; cancelled: number };
  /** `totals.rejected` by reason. */
  rejectedBy: Partial<Record<RejectionReason, number>>;
  /** As configured, or as last resized. */
  maxConcurrentCalls: number;
  maxQueuedCalls: number;
  mode: 'enforce' | 'observe' | 'disabled';
  /** How long it has been saturated without a break; 0 when it is not. */
  saturatedForMs: number;
  /** The age of the oldest running call; 0 when none runs. */
  oldestCallMs: number;
  parent?: string;
  reservedCalls?: number;
  circuit?: CircuitState;
  /** Tokens left. Negative after `setCost` has overdrawn them. */
  quotaAvailable?: number;
  cluster?: { limit: number; store: 'up' | 'down' };
  /** In `'observe'` mode, the calls that `'enforce'` would have refused. */
  wouldReject?: number;
  /** Absent until the compartment has seen 100 calls and 10 s of traffic. */
  advice?: Advice;
  /** The five busiest tenants. Only on request, and only with the `partitions` option. */
  partitions?: PartitionStatus[];
}

export interface StatusOptions {
  /** Names the busiest tenants. Default false, since their keys are often private. */
  partitions?: boolean;
}
