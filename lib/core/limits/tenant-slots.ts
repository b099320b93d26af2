import type { Call } from '../model/call.js';
import type { PartitionSettings, Settings } from '../config/settings.js';
import type { CompartmentStatus, BusyPartition, StatusOptions } from '../model/status.js';
import type { Block, Limit, LimitHost, LimitKind } from './limit.js';

export const PARTITION_FULL: Block = { reason: 'partition-full' };

const BUSIEST_SHOWN = 5;

interface Usage {
  active: number;
  queued: number;
  /** The waiters that count toward its share of the queue. */
  bounded: number;
}

export const tenantSlotsKind: LimitKind = {
  reasons: ['partition-full'],
  appliesTo: ({ partitions }) => partitions !== undefined,
  create: (settings, host) => new TenantSlots(settings, host),
};

/** `partitions`: what each tenant may hold of one compartment. A tenant with nothing running or waiting has no entry. */
class TenantSlots implements Limit {
  readonly perTenant = true;
  private readonly usage = new Map<string | undefined, Usage>();
  private settings!: PartitionSettings;
  private allSlots = 0;

  constructor(
    settings: Settings,
    private readonly host: LimitHost,
  ) {
    this.configure(settings);
  }

  configure({ partitions, maxConcurrentCalls }: Settings): void {
    this.settings = partitions!;
    this.allSlots = maxConcurrentCalls;
  }

  check({ partition, weight }: Call): Block | undefined {
    const active = this.usage.get(partition)?.active ?? 0;
    return active + weight <= this.limitOf(partition) ? undefined : PARTITION_FULL;
  }

  take({ partition, weight }: Call): void {
    const usage = this.usageOf(partition);
    usage.active += weight;
    if (usage.queued > 0) this.host.wakeTenant(partition);
  }

  release({ partition, weight }: Call): void {
    const usage = this.usageOf(partition);
    usage.active -= weight;
    if (usage.queued > 0) this.host.wakeTenant(partition);
    else if (usage.active === 0) this.usage.delete(partition);
  }

  maxWeight({ partition }: Call): number {
    return this.limitOf(partition) || Infinity;
  }

  countWaiter({ partition, waiting }: Call, change: 1 | -1): void {
    const usage = this.usageOf(partition);
    usage.queued += change;
    if (waiting === 'bounded') usage.bounded += change;
    if (usage.active === 0 && usage.queued === 0) this.usage.delete(partition);
  }

  queueShare({ partition }: Call, maxQueuedCalls: number): 'open' | 'full' | 'none' {
    const waiters = this.usage.get(partition)?.bounded ?? 0;
    if (waiters < this.queueLimitOf(partition, maxQueuedCalls)) return 'open';
    return waiters > 0 ? 'full' : 'none';
  }

  report(status: CompartmentStatus, { partitions }: StatusOptions): void {
    if (!partitions) return;
    const load = ({ active, queued }: { active: number; queued: number }): number => active + queued;
    const busiest: BusyPartition[] = (status.partitions = []);
    for (const [key, usage] of this.usage) {
      if (busiest.length === BUSIEST_SHOWN && load(usage) <= load(busiest.at(-1)!)) continue;
      busiest.push({ partition: key ?? null, active: usage.active, queued: usage.queued });
      busiest.sort((a, b) => load(b) - load(a)).splice(BUSIEST_SHOWN);
    }
  }

  private usageOf(key: string | undefined): Usage {
    let usage = this.usage.get(key);
    if (usage === undefined) this.usage.set(key, (usage = { active: 0, queued: 0, bounded: 0 }));
    return usage;
  }

  private limitOf(key: string | undefined): number {
    return (
      this.settings.overrides?.get(key!)?.maxConcurrentCalls ?? this.settings.maxConcurrentCalls ?? Infinity
    );
  }

  private queueLimitOf(key: string | undefined, maxQueuedCalls: number): number {
    const explicit = this.settings.overrides?.get(key!)?.maxQueuedCalls ?? this.settings.maxQueuedCalls;
    if (explicit !== undefined) return explicit;
    const limit = this.limitOf(key);
    if (limit === 0) return 0;
    return limit >= this.allSlots
      ? Infinity
      : Math.max(1, Math.floor((maxQueuedCalls * limit) / this.allSlots));
  }
}
