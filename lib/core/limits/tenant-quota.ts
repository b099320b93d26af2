import { isBacklog, type Call } from '../model/call.js';
import type { PartitionStatus } from '../model/status.js';
import type { Block, Limit, LimitHost, LimitKind } from './limit.js';
import { Demand } from './quota.js';
import { anyTenantHas, tenantTables, type Caller, type TenantTable } from './tenant-table.js';
import { TokenBucket } from './token-bucket.js';

export const PARTITION_QUOTA_EXHAUSTED: Block = { reason: 'partition-quota-exhausted', isTimed: true };

export const tenantQuotaKind: LimitKind = {
  reasons: ['partition-quota-exhausted'],
  appliesTo: ({ partitions }) => anyTenantHas('quota', partitions),
  create: (_settings, host) => new TenantQuota(tenantTables.get(host)!, host),
};

/** `partitions.quota`: a bucket for each tenant. One that has no bucket has spent nothing. */
export class TenantQuota implements Limit {
  readonly perTenant = true;
  /** Of the tenants that have waiters. */
  private readonly demands = new Map<string | undefined, Demand>();

  constructor(
    private readonly table: TenantTable,
    private readonly host: LimitHost,
  ) {}

  /** The table has the settings. */
  configure(): void {}

  check(call: Call): Block | undefined {
    if (this.msUntilRoom(call) === 0) return undefined;
    this.table.touch(this.table.get(call.partition)!);
    return PARTITION_QUOTA_EXHAUSTED;
  }

  take(call: Call): void {
    this.addCost(call, call.cost);
  }

  addCost(call: Call, tokens: number): void {
    const tenant = this.table.open(call);
    const { quota } = tenant.limits;
    if (quota !== undefined) (tenant.bucket ??= new TokenBucket(quota)).spend(tokens);
    if (tenant.usage.queued > 0) this.host.wakeTenant(call.partition);
    else this.table.close(tenant);
  }

  maxCost(call: Call): number {
    return this.table.limitsOf(call).quota?.tokens ?? Infinity;
  }

  /** It leaves the tokens that the tenant's more urgent waiters need, or cheap calls would starve those. */
  msUntilRoom({ partition, cost, priorityIndex }: Call): number {
    const tenant = this.table.get(partition);
    if (tenant?.limits.quota === undefined || tenant.bucket === undefined) return 0;
    return tenant.bucket.msUntilRoom(cost + (this.demands.get(partition)?.above(priorityIndex) ?? 0));
  }

  retryAfterMs(call: Call): number {
    return this.bucketOf(call)?.msUntil(this.demands.get(call.partition)?.upTo(call) ?? call.cost) ?? 0;
  }

  countWaiter(call: Call, change: 1 | -1): void {
    let unaffected = change < 0 ? 0 : Infinity;
    if (!isBacklog(call)) {
      const demand = this.demands.get(call.partition) ?? new Demand();
      demand.count(call, change);
      if (change > 0) unaffected = demand.waitersByPriority[call.priorityIndex]!;
      if (demand.waiters > 0) this.demands.set(call.partition, demand);
      else this.demands.delete(call.partition);
    }
    // Others leave tokens for it. So they may start when it goes, and when it comes they stop holding up other tenants.
    if (this.table.usageOf(call.partition).queued > unaffected) this.host.wakeTenant(call.partition);
  }

  /**
   * Waiters for a tenant's quota must not fill the queue, so a tenant that has spent it gets no more places than are
   * still free. A `maxQueuedCalls` of its own replaces this rule.
   */
  crowdsQueue(call: Call, freePlaces: number): boolean {
    if (this.table.usageOf(call.partition).bounded < Math.max(1, freePlaces)) return false;
    return this.table.limitsOf(call).maxQueuedCalls === undefined && this.retryAfterMs(call) > 0;
  }

  reportTenant(partition: string, status: PartitionStatus): void {
    const caller = { partition, plan: undefined };
    const bucket = this.bucketOf(caller);
    if (bucket === undefined) return;
    status.quota = { ...this.table.limitsOf(caller).quota! };
    status.quotaAvailable = Math.floor(bucket.available);
  }

  private bucketOf(caller: Caller): TokenBucket | undefined {
    const { quota } = this.table.limitsOf(caller);
    return quota && (this.table.get(caller.partition)?.bucket ?? new TokenBucket(quota));
  }
}
