import type { CompartmentStatus, PartitionUsage } from '../model/status.js';
import { now } from '../util/clock.js';

const WINDOW_MS = 15 * 60_000;
const PERIOD_MS = 60_000;
const SHOWN = 10;
/** Tenants kept by each measure. A tenant's figure is then too low by at most 1/200 of the total. */
const KEPT = 200;

class Entry implements PartitionUsage {
  calls = 0;
  rejected = 0;
  slotMs = 0;
  /** What pruning has discounted, when tenants are ranked to be kept. */
  callsDiscount = 0;
  timeDiscount = 0;
  slots = 0;

  constructor(
    readonly partition: string,
    private accruedAt: number,
  ) {}

  accrue(time: number): void {
    if (time <= this.accruedAt) return;
    this.slotMs += this.slots * (time - this.accruedAt);
    this.accruedAt = time;
  }
}

/**
 * The heaviest tenants of one compartment, in fixed memory: a Misra-Gries summary for each minute. A tenant is kept
 * while it holds a slot, so that calls which hang are seen.
 */
export class TenantUsage {
  private entries = new Map<string, Entry>();
  private startedAt = -Infinity;
  private lastUsedAt = -Infinity;
  private pruneAt = 3 * KEPT;
  private past: { entries: Entry[]; lastUsedAt: number }[] = [];

  start(partition: string, slots: number, time: number): void {
    const entry = this.entryOf(partition, time);
    entry.calls++;
    entry.slots += slots;
  }

  end(partition: string, slots: number, time: number): void {
    this.entryOf(partition, time).slots -= slots;
  }

  /** A call that never started. */
  leave(partition: string, isRejected: boolean): void {
    const entry = this.entryOf(partition, now());
    entry.calls++;
    if (isRejected) entry.rejected++;
  }

  /** Takes back the call that `start` counted, since `leave` has counted it again. */
  uncount(partition: string): void {
    const entry = this.entries.get(partition);
    if (entry !== undefined && entry.calls > 0) entry.calls--;
  }

  slotsOf(partition: string): number {
    return this.entries.get(partition)?.slots ?? 0;
  }

  /** One list for each minute that had tenants. */
  recent(): PartitionUsage[][] {
    if (this.entries.size === 0 && this.past.length === 0) return [];
    const time = now();
    while (time - this.startedAt >= PERIOD_MS) this.endPeriod(time);
    const lists = this.past
      .filter(({ lastUsedAt }) => time - lastUsedAt < WINDOW_MS)
      .map(({ entries }) => entries);
    const current = [...this.entries.values()];
    for (const entry of current) entry.accrue(time);
    if (current.length > 0) lists.push(current);
    return lists;
  }

  private entryOf(partition: string, time: number): Entry {
    while (time - this.startedAt >= PERIOD_MS) this.endPeriod(time);
    this.lastUsedAt = time;
    let entry = this.entries.get(partition);
    if (entry === undefined) {
      if (this.entries.size >= this.pruneAt) this.prune(time);
      this.entries.set(partition, (entry = new Entry(partition, time)));
    }
    entry.accrue(time);
    return entry;
  }

  /** Running calls go on into the next minute, which may be over too. */
  private endPeriod(time: number): void {
    const endedAt = this.startedAt + PERIOD_MS;
    const running = [...this.entries.values()].filter(({ slots }) => slots > 0);
    if (running.length > 0) this.lastUsedAt = endedAt;
    this.prune(endedAt);
    this.startedAt = running.length > 0 ? Math.max(endedAt, time - WINDOW_MS) : time;
    const entries = [...this.entries.values()].filter(isRanked);
    this.past = [...this.past, { entries, lastUsedAt: this.lastUsedAt }].filter(
      ({ entries, lastUsedAt }) => entries.length > 0 && time - lastUsedAt < WINDOW_MS,
    );
    this.entries = new Map(
      running.map(({ partition, slots }) => [
        partition,
        Object.assign(new Entry(partition, this.startedAt), { slots }),
      ]),
    );
  }

  /** Discounts every tenant by the same amount, which brings all but the heaviest to zero, and drops those. */
  private prune(time: number): void {
    const entries = [...this.entries.values()];
    for (const entry of entries) entry.accrue(time);
    const calls = cutoff(entries, (entry) => entry.calls - entry.callsDiscount);
    const slotMs = cutoff(entries, (entry) => entry.slotMs - entry.timeDiscount);
    for (const entry of entries) {
      entry.callsDiscount = Math.min(entry.calls, entry.callsDiscount + calls);
      entry.timeDiscount = Math.min(entry.slotMs, entry.timeDiscount + slotMs);
      if (entry.slots === 0 && !isRanked(entry)) this.entries.delete(entry.partition);
    }
    this.pruneAt = Math.max(3 * KEPT, Math.ceil(this.entries.size * 1.5));
  }
}

function isRanked({ calls, callsDiscount, slotMs, timeDiscount }: Entry): boolean {
  return calls > callsDiscount || slotMs > timeDiscount;
}

/** The highest value below those that are kept. */
function cutoff(entries: Entry[], valueOf: (entry: Entry) => number): number {
  return new Float64Array(entries.map(valueOf)).sort().at(-KEPT - 1) ?? 0;
}

/** Adds up the figures of each tenant. A list names no tenant twice. */
export function sumByTenant(lists: PartitionUsage[][]): PartitionUsage[] {
  if (lists.length <= 1) return lists[0] ?? [];
  const totals = new Map<string, PartitionUsage>();
  for (const list of lists) {
    for (const { partition, calls, rejected, slotMs } of list) {
      let total = totals.get(partition);
      if (total === undefined)
        totals.set(partition, (total = { partition, calls: 0, rejected: 0, slotMs: 0 }));
      total.calls += calls;
      total.rejected += rejected;
      total.slotMs += slotMs;
    }
  }
  return [...totals.values()];
}

/** The heaviest tenants by each measure. */
export function rankTenants(
  totals: PartitionUsage[],
): Required<Pick<CompartmentStatus, 'topPartitions' | 'topPartitionsByTime'>> {
  return {
    topPartitions: heaviest(totals, (a, b) => a.calls > b.calls),
    topPartitionsByTime: heaviest(totals, (a, b) => a.slotMs > b.slotMs),
  };
}

/** By insertion, since sorting them all would be most of what a status costs. */
function heaviest(
  totals: PartitionUsage[],
  isHeavier: (a: PartitionUsage, b: PartitionUsage) => boolean,
): PartitionUsage[] {
  const top: PartitionUsage[] = [];
  for (const total of totals) {
    let place = top.length;
    for (; place > 0 && isHeavier(total, top[place - 1]!); place--)
      if (place < SHOWN) top[place] = top[place - 1]!;
    if (place < SHOWN) top[place] = total;
  }
  return top.map(({ partition, calls, rejected, slotMs }) => ({
    partition,
    calls,
    rejected,
    slotMs: Math.round(slotMs),
  }));
}
