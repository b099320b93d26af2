import type { Call } from '../model/call.js';
import { LONGEST_TIMER_MS } from '../util/timer.js';

/** How many waiters without a deadline one compartment holds. */
export const MAX_BACKLOG = 100_000;

type Partition = string | undefined;

/** One compartment's waiters that have no deadline. It knows in constant time which tenant has the most. */
export class Backlog<Waiter extends { readonly call: Call }> {
  private readonly waiters = new Set<Waiter>();
  private readonly counts = new Map<Partition, number>();
  /** The tenants that have each count. */
  private readonly tenantsByCount = new Map<number, Set<Partition>>();
  private highestCount = 0;
  /** What will let them start, such as the end of an override, may not keep the process alive itself. */
  private keepAlive: NodeJS.Timeout | undefined;

  get size(): number {
    return this.waiters.size;
  }

  has(waiter: Waiter): boolean {
    return this.waiters.has(waiter);
  }

  all(): Waiter[] {
    return [...this.waiters];
  }

  add(waiter: Waiter): void {
    if (this.size === 0) this.keepAlive = setTimeout(() => {}, LONGEST_TIMER_MS);
    this.waiters.add(waiter);
    this.count(waiter.call.partition, 1);
  }

  remove(waiter: Waiter): void {
    this.waiters.delete(waiter);
    if (this.size === 0) clearTimeout(this.keepAlive);
    this.count(waiter.call.partition, -1);
  }

  /** The tenant that would have the most waiters, if `newcomer` added one. */
  heaviestWith(newcomer: Partition): Partition {
    if ((this.counts.get(newcomer) ?? 0) + 1 >= this.highestCount) return newcomer;
    const [heaviest] = this.tenantsByCount.get(this.highestCount)!;
    return heaviest;
  }

  private count(partition: Partition, change: 1 | -1): void {
    const { counts, tenantsByCount } = this;
    const before = counts.get(partition) ?? 0;
    const after = before + change;
    const peers = tenantsByCount.get(before);
    if (peers?.delete(partition) && peers.size === 0) tenantsByCount.delete(before);
    if (after === 0) counts.delete(partition);
    else {
      counts.set(partition, after);
      tenantsByCount.set(after, (tenantsByCount.get(after) ?? new Set<Partition>()).add(partition));
    }
    if (after > this.highestCount || !tenantsByCount.has(this.highestCount)) this.highestCount = after;
  }
}
