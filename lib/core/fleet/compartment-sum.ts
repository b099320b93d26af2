import type { FleetCompartmentStatus } from '../model/fleet.js';
import type { RejectionReason } from '../model/exceptions.js';
import type { CompartmentStatus, PartitionUsage } from '../model/status.js';
import { rankTenants } from '../stats/tenant-usage.js';

const BEST_TO_WORST: CompartmentStatus['state'][] = ['closed', 'available', 'saturated', 'circuit-open'];

/** One compartment over the processes that have answered so far. */
export class CompartmentSum {
  private readonly sum: Omit<FleetCompartmentStatus, 'topPartitions' | 'topPartitionsByTime'> = {
    processes: 0,
    state: 'closed',
    limit: 0,
    active: 0,
    queued: 0,
    totals: { admitted: 0, rejected: 0, cancelled: 0 },
    rejectedBy: {},
  };
  private readonly tenants = new Map<string, PartitionUsage & { lastProcess: number }>();

  get status(): FleetCompartmentStatus {
    return { ...this.sum, ...rankTenants([...this.tenants.values()]) };
  }

  add(status: CompartmentStatus): void {
    const { sum } = this;
    sum.processes++;
    if (BEST_TO_WORST.indexOf(status.state) > BEST_TO_WORST.indexOf(sum.state)) sum.state = status.state;
    sum.limit += status.limit;
    sum.active += status.active;
    sum.queued += status.queued;
    sum.totals.admitted += status.totals.admitted;
    sum.totals.rejected += status.totals.rejected;
    sum.totals.cancelled += status.totals.cancelled;
    for (const [reason, calls] of Object.entries(status.rejectedBy) as [RejectionReason, number][])
      sum.rejectedBy[reason] = (sum.rejectedBy[reason] ?? 0) + calls;
    for (const usage of status.topPartitions ?? []) this.addTenant(usage);
    for (const usage of status.topPartitionsByTime ?? []) this.addTenant(usage);
  }

  private addTenant({ partition, calls, rejected, slotMs }: PartitionUsage): void {
    let total = this.tenants.get(partition);
    if (total === undefined)
      this.tenants.set(partition, (total = { partition, calls: 0, rejected: 0, slotMs: 0, lastProcess: 0 }));
    // A tenant may be in both of a process's lists.
    if (total.lastProcess === this.sum.processes) return;
    total.lastProcess = this.sum.processes;
    total.calls += calls;
    total.rejected += rejected;
    total.slotMs += slotMs;
  }
}
