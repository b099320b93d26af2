import type { Duration } from './duration.js';
import type { CompartmentChanges, PartitionLimits } from './options.js';
import type { CompartmentReport } from './report.js';
import type { CompartmentStatus, EventLoopStatus, PartitionUsage } from './status.js';

export interface OverrideOptions {
  /** Overrides this tenant alone. Default: the whole compartment. */
  partition?: string;
  /** When it ends by itself. Default: it lasts until it is cleared. */
  ttl?: Duration;
  /** Why, for whoever looks next. It is never logged. */
  note?: string;
}

/** An override in force. Times are milliseconds since the epoch, on the store's clock. */
export interface Override {
  compartment: string;
  partition?: string;
  options: CompartmentChanges | PartitionLimits;
  note?: string;
  createdAt: number;
  expiresAt?: number;
}

/** An override that one process cannot apply. */
export interface SkippedOverride {
  compartment: string;
  partition?: string;
  reason: string;
}

/** What one process says of itself. */
export interface ProcessStatus {
  /** New at each start. */
  id: string;
  hostname: string;
  pid: number;
  /** Milliseconds since the epoch, on its own clock. */
  startedAt: number;
  eventLoop?: EventLoopStatus;
  skipped: SkippedOverride[];
  compartments: Record<string, CompartmentReport>;
}

/** One compartment, summed over the processes that have it. `state` is the worst of theirs. */
export interface FleetCompartmentStatus extends Pick<
  CompartmentStatus,
  'state' | 'limit' | 'active' | 'queued' | 'totals' | 'rejectedBy'
> {
  processes: number;
  /** From each process's own lists, so a tenant's figures may be too low. */
  topPartitions: PartitionUsage[];
  topPartitionsByTime: PartitionUsage[];
}

/** The fleet at one moment. Plain JSON. */
export interface FleetStatus {
  /** `'none'` without a `fleetStore`. While it is `'down'`, only this process is listed. */
  store: 'none' | 'up' | 'down';
  storeError?: string;
  /** The oldest first. */
  processes: ProcessStatus[];
  /** The ids of processes that were alive a moment ago, but did not answer in time. */
  unanswered: string[];
  compartments: Record<string, FleetCompartmentStatus>;
}
