import type { Call } from '../model/call.js';
import type { Settings } from '../config/settings.js';
import type { BusyPartition, CompartmentStatus, PartitionStatus, StatusOptions } from '../model/status.js';
import type { Block, Limit, LimitHost, LimitKind } from './limit.js';
import { TenantTable, tenantTables } from './tenant-table.js';

export const PARTITION_FULL: Block = { reason: 'partition-full' };

const BUSIEST_SHOWN = 5;

export const tenantSlotsKind: LimitKind = {
  reasons: ['partition-full'],
  appliesTo: ({ partitions }) => partitions !== undefined,
  create: (settings, host) => new TenantSlots(settings, host),
};

/** `partitions`: what each tenant may hold of one compartment's slots and queue. */
export class TenantSlots implements Limit {
  readonly perTenant = true;
  readonly table: TenantTable;

  constructor(
    private settings: Settings,
    private readonly host: LimitHost,
  ) {
    this.table = new TenantTable(settings.partitions!);
    tenantTables.set(host, this.table);
  }

  configure(settings: Settings): void {
    this.settings = settings;
    this.table.configure(settings.partitions!);
  }

  check(call: Call): Block | undefined {
    const tenant = this.table.get(call.partition);
    const { maxConcurrentCalls = Infinity } = tenant?.limits ?? this.table.limitsOf(call);
    return (tenant?.usage.active ?? 0) + call.weight <= maxConcurrentCalls ? undefined : PARTITION_FULL;
  }

  take(call: Call): void {
    this.countSlots(call, call.weight);
  }

  release(call: Call): void {
    this.countSlots(call, -call.weight);
  }

  maxWeight(call: Call): number {
    return this.table.limitsOf(call).maxConcurrentCalls || Infinity;
  }

  countWaiter(call: Call, change: 1 | -1): void {
    const tenant = this.table.open(call);
    tenant.usage.queued += change;
    if (call.waiting === 'bounded') tenant.usage.bounded += change;
    this.table.close(tenant);
  }

  queueShare(call: Call, maxQueuedCalls: number): 'open' | 'full' | 'none' {
    const waiters = this.table.usageOf(call.partition).bounded;
    if (waiters < this.queueLimitOf(call, maxQueuedCalls)) return 'open';
    return waiters > 0 ? 'full' : 'none';
  }

  report(status: CompartmentStatus, { partitions }: StatusOptions): void {
    if (!partitions) return;
    const load = ({ active, queued }: { active: number; queued: number }): number => active + queued;
    const busiest: BusyPartition[] = (status.partitions = []);
    for (let tenant = this.table.busy.first; tenant !== undefined; tenant = tenant.next) {
      if (busiest.length === BUSIEST_SHOWN && load(tenant.usage) <= load(busiest.at(-1)!)) continue;
      const { active, queued } = tenant.usage;
      busiest.push({ partition: tenant.partition ?? null, active, queued });
      busiest.sort((a, b) => load(b) - load(a)).splice(BUSIEST_SHOWN);
    }
  }

  reportTenant(partition: string, status: PartitionStatus): void {
    const { active, queued } = this.table.usageOf(partition);
    const plan = this.table.get(partition)?.plan;
    const { maxConcurrentCalls, maxQueuedCalls, share = 1 } = this.table.limitsOf({ partition, plan });
    Object.assign(status, { active, queued, share });
    if (plan !== undefined) status.plan = plan;
    if (maxConcurrentCalls !== undefined) status.maxConcurrentCalls = maxConcurrentCalls;
    if (maxQueuedCalls !== undefined) status.maxQueuedCalls = maxQueuedCalls;
  }

  private countSlots(call: Call, slots: number): void {
    const tenant = this.table.open(call);
    tenant.usage.active += slots;
    if (tenant.usage.queued > 0) this.host.wakeTenant(call.partition);
    else this.table.close(tenant);
  }

  private queueLimitOf(call: Call, maxQueuedCalls: number): number {
    const { maxConcurrentCalls: slots = Infinity, maxQueuedCalls: explicit } = this.table.limitsOf(call);
    const allSlots = this.settings.maxConcurrentCalls;
    if (explicit !== undefined) return explicit;
    if (slots === 0) return 0;
    return slots >= allSlots ? Infinity : Math.max(1, Math.floor((maxQueuedCalls * slots) / allSlots));
  }
}
