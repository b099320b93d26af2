import type { CompartmentStatus, PartitionStatus } from './status.js';

/** A compartment's last five minutes. In `'observe'` mode, calls that would have been refused count as rejected. */
export interface Recent {
  /** Over the last 5 to 10 s. */
  admittedPerSecond: number;
  rejectedPerSecond: number;
  /** The rejections of each 5 s, oldest first. The last step is still filling. The fleet leaves out leading zeros. */
  rejected: number[];
  rejectedBy: CompartmentStatus['rejectedBy'];
}

/** A stretch of saturation or refusals with no lull over a minute. Milliseconds since the epoch, exact to 5 s. */
export interface Trouble {
  since: number;
  until: number;
}

/** Tokens for each `per` milliseconds. */
interface Rate {
  tokens: number;
  per: number;
}

/** The limits in force that a status does not show. */
export interface ReportedLimits {
  reservedForCritical?: number;
  quota?: Rate;
  /** For a tenant with no plan and no override. */
  partitions?: { maxConcurrentCalls?: number; quota?: Rate };
  cluster?: { maxConcurrentCallsPerPartition?: number; quota?: Rate; quotaPerPartition?: Rate };
  /** The size of the connection pool that its calls use. */
  poolSize?: number;
}

/** What one process tells the fleet and the admin page of a compartment. It names tenants. */
export interface CompartmentReport extends CompartmentStatus {
  /** `maxConcurrentCalls` before any resize or override. */
  configuredCalls: number;
  /** What `resize` or `configure` has made of it in this process, also while an override hides that. */
  resizedTo?: number;
  limits: ReportedLimits;
  /** The limits of those of its heaviest tenants that have been refused. */
  refusedPartitions?: PartitionStatus[];
  /** Its own calls over the time that `topPartitions` covers, those without a tenant included. */
  callsIn15Minutes: number;
  recent: Recent;
  /** The latest, if there has been any. */
  trouble?: Trouble;
}
