import type { CallEvent } from '../model/events.js';
import type { RejectionReason } from '../model/exceptions.js';
import { PRIORITIES, type Call } from '../model/call.js';
import type { Priority } from '../model/options.js';
import { now } from '../util/clock.js';
import type { Observers } from './observers.js';
import { TenantUsage } from './tenant-usage.js';

/** Counts what became of each call, and tells the observers. */
export class CallCounters {
  readonly totals = { admitted: 0, rejected: 0, cancelled: 0 };
  readonly tenants = new TenantUsage();
  readonly rejectedBy: Partial<Record<RejectionReason, number>> = {};

  constructor(
    private readonly compartment: string,
    private readonly observers: Observers,
  ) {}

  /** `arrivedAt` is given for a call that waited. */
  admitted(call: Call, arrivedAt?: number): void {
    this.totals.admitted++;
    const { onSlowPathCall, onEveryCall } = this.observers;
    if (arrivedAt !== undefined)
      onSlowPathCall?.({ type: 'admitted', waitedMs: now() - arrivedAt, ...this.about(call) });
    else onEveryCall?.({ type: 'admitted', waitedMs: 0, ...this.about(call) });
  }

  cancelled(call: Call, arrivedAt?: number): void {
    this.totals.cancelled++;
    if (call.partition !== undefined) this.tenants.leave(call.partition, false);
    const waitedMs = arrivedAt === undefined ? 0 : now() - arrivedAt;
    this.observers.onSlowPathCall?.({ type: 'cancelled', waitedMs, ...this.about(call) });
  }

  rejected(call: Call, reason: RejectionReason, waitedMs: number): void {
    this.totals.rejected++;
    if (call.partition !== undefined) this.tenants.leave(call.partition, true);
    this.rejectedBy[reason] = (this.rejectedBy[reason] ?? 0) + 1;
    this.observers.onSlowPathCall?.({ type: 'rejected', reason, waitedMs, ...this.about(call) });
  }

  wouldReject(call: Call, reason: RejectionReason): void {
    this.observers.onSlowPathCall?.({ type: 'would-reject', reason, ...this.about(call) });
  }

  timedOut(call: Call): void {
    this.observers.onSlowPathCall?.({ type: 'timed-out', ...this.about(call) });
  }

  failedAfterTimeout(call: Call, error: unknown): void {
    this.observers.onSlowPathCall?.({ type: 'failed-after-timeout', error, ...this.about(call) });
  }

  released(call: Call, heldMs: number): void {
    this.observers.onEveryCall?.({ type: 'released', heldMs, ...this.about(call) });
  }

  private about({
    partition,
    priorityIndex,
  }: Call): Pick<CallEvent, 'compartment' | 'partition' | 'priority'> {
    return { compartment: this.compartment, partition, priority: PRIORITIES[priorityIndex] as Priority };
  }
}
