import type { CircuitState } from './events.js';
import type { RejectionReason } from './exceptions.js';
import type { ClusterStatus } from './lease-store.js';

/** A limit for the normal peak of a compartment's own traffic. */
export interface Advice {
  maxConcurrentCalls: number;
  /** Arrivals at that peak, refused ones included. */
  callsPerSecond: number;
  /** The mean time for which a call held its slot then. */
  holdMs: number;
  /** With `eventLoop`: its calls are bound by CPU, so more slots will not help. The work belongs on workers. */
  cpuBound?: true;
  /** Its traffic needs more, but this parent, or its connection pool, gives it no more. */
  limitedBy?: { parent?: string; pool?: true };
}

/** What a compartment's own calls use of the event loop. */
export interface CpuStatus {
  /** From 0 to 1. While the loop is calm, it is estimated from the rate of calls. */
  utilization: number;
  /** The mean time on the loop of one call, as last measured. */
  msPerCall: number;
  /** Its calls are being held back, or in `'observe'` mode would be. */
  paced: boolean;
}

/** The process's event loop over about the last second. */
export interface EventLoopStatus {
  /** How late timers fire. */
  delayMs: number;
  /** From 0 to 1. */
  utilization: number;
  /** The part of `utilization` that no compartment was charged for. While the loop is calm, that is all of it. */
  unattributed: number;
}

export interface BusyPartition {
  /** `null` is the partition that calls without a key share. */
  partition: string | null;
  active: number;
  queued: number;
}

/** One tenant of one compartment, with the limits in force for it. A limit that it does not have is absent. */
export interface PartitionStatus {
  partition: string;
  plan?: string;
  maxConcurrentCalls?: number;
  maxQueuedCalls?: number;
  share?: number;
  quota?: { tokens: number; per: number };
  active: number;
  queued: number;
  quotaAvailable?: number;
  circuit?: CircuitState;
  pausedForMs?: number;
}

/** What one tenant asked of a compartment and its children in the last 15 minutes. Among many tenants it may be too low. */
export interface PartitionUsage {
  partition: string;
  /** Refused ones included. */
  calls: number;
  rejected: number;
  /** Slots times the time for which it held them, running calls included. */
  slotMs: number;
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
  cluster?: ClusterStatus;
  /** How much longer it, or a parent, is paused. Absent when it is not. */
  pausedForMs?: number;
  /** With `eventLoop`, once the compartment has been measured, which happens under pressure. */
  cpu?: CpuStatus;
  /** In `'observe'` mode, the calls that `'enforce'` would have refused. */
  wouldReject?: number;
  /** Absent until the compartment has seen 100 calls and 10 s of traffic that was no overload. */
  advice?: Advice;
  /** The five busiest tenants. Only on request, and only with the `partitions` option. */
  partitions?: BusyPartition[];
  /** The ten tenants with the most calls. Only on request. */
  topPartitions?: PartitionUsage[];
  /** The ten tenants with the most slot time. Only on request. */
  topPartitionsByTime?: PartitionUsage[];
}

export interface StatusOptions {
  /** Names the busiest tenants. Default false, since their keys are often private. */
  partitions?: boolean;
}
