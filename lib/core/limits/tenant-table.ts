import type { PartitionLimitSettings, PartitionSettings } from '../config/settings.js';
import type { Call } from '../model/call.js';
import { List, type Linked } from '../util/list.js';
import type { Circuit } from './breaker/circuit.js';
import type { LimitHost } from './limit.js';
import type { TokenBucket } from './token-bucket.js';

/** Who a call is for. */
export type Caller = Pick<Call, 'partition' | 'plan'>;

/** More than one, so that idle tenants are looked at faster than they come. */
const SWEPT_PER_CALL = 3;

/** A tenant's calls in one compartment. */
class Usage {
  active = 0;
  queued = 0;
  /** The waiters that count toward its share of the queue. */
  bounded = 0;
}

const IDLE = new Usage();

/** What one compartment knows of one tenant. */
export class Tenant implements Linked<Tenant> {
  /** Change it only between `open` and `close`: idle tenants share one, to save memory. */
  usage: Usage = IDLE;
  bucket: TokenBucket | undefined = undefined;
  circuit: Circuit | undefined = undefined;
  list: List<Tenant> | undefined = undefined;
  previous: Tenant | undefined = undefined;
  next: Tenant | undefined = undefined;

  constructor(
    readonly partition: string | undefined,
    public plan: string | undefined,
    public limits: PartitionLimitSettings,
  ) {}

  /** To forget it would give it tokens, or clear its failures. */
  get isIndebted(): boolean {
    return this.circuit?.isClean === false || (this.bucket?.spent ?? 0) > 0;
  }
}

function merge(base: PartitionLimitSettings, top: PartitionLimitSettings): PartitionLimitSettings {
  return {
    maxConcurrentCalls: top.maxConcurrentCalls ?? base.maxConcurrentCalls,
    maxQueuedCalls: top.maxQueuedCalls ?? base.maxQueuedCalls,
    share: top.share ?? base.share,
    quota: top.quota ?? base.quota,
  };
}

export function anyTenantHas(
  key: keyof PartitionLimitSettings,
  settings: PartitionSettings | undefined,
): boolean {
  const all = [settings, ...(settings?.plans?.values() ?? []), ...(settings?.overrides?.values() ?? [])];
  return all.some((limits) => limits?.[key] !== undefined);
}

/** The table of each compartment that has `partitions`. Its slots make it, and its quota and breaker share it. */
export const tenantTables = new WeakMap<LimitHost, TenantTable>();

/** The tenants that have a call in one compartment, and up to `maxRemembered` idle ones. It has no timer. */
export class TenantTable {
  settings!: PartitionSettings;
  readonly busy = new List<Tenant>();
  private busyCount = 0;
  private readonly tenants = new Map<string | undefined, Tenant>();
  /** Idle with spent quota or with failures, the longest idle first. */
  private readonly indebted = new List<Tenant>();
  /** Idle with only a plan or successes. These are forgotten first, since that frees nobody from a limit. */
  private readonly settled = new List<Tenant>();
  /** The next of `indebted` to look at, in case time has cleared it. */
  private cursor: Tenant | undefined;
  /** Shared by a plan's tenants, so that each costs less memory. */
  private readonly limitsByPlan = new Map<string | undefined, PartitionLimitSettings>();

  constructor(settings: PartitionSettings) {
    this.configure(settings);
  }

  configure(settings: PartitionSettings): void {
    if (settings === this.settings) return;
    this.settings = settings;
    this.limitsByPlan.clear();
    for (const [plan, limits] of settings.plans ?? []) this.limitsByPlan.set(plan, merge(settings, limits));
    for (const tenant of this.tenants.values()) {
      this.updateLimits(tenant);
      if (settings.circuitBreaker) tenant.circuit?.configure(settings.circuitBreaker);
      else tenant.circuit = undefined;
    }
    this.forgetExcess();
  }

  get(partition: string | undefined): Tenant | undefined {
    return this.tenants.get(partition);
  }

  usageOf(partition: string | undefined): Readonly<Usage> {
    return this.get(partition)?.usage ?? IDLE;
  }

  limitsOf(caller: Caller): PartitionLimitSettings {
    return this.get(caller.partition)?.limits ?? this.resolve(caller);
  }

  shareOf(partition: string | undefined): number | undefined {
    return this.limitsOf({ partition, plan: undefined }).share;
  }

  /** The tenant, which stays busy until `close`. */
  open(caller: Caller): Tenant {
    const { partition, plan } = caller;
    let tenant = this.get(partition);
    if (tenant === undefined) {
      tenant = new Tenant(partition, this.settings.plans && plan, this.resolve(caller));
      this.tenants.set(partition, tenant);
    }
    if (tenant.usage !== IDLE) return tenant;
    tenant.usage = new Usage();
    this.moveTo(this.busy, tenant);
    return tenant;
  }

  /** If it has no call left, it is idle from now on. */
  close(tenant: Tenant): void {
    if (tenant.usage.active > 0 || tenant.usage.queued > 0) return;
    tenant.usage = IDLE;
    this.file(tenant);
    this.sweep();
    this.forgetExcess();
  }

  /** A call that its own limit refuses shows that the tenant is not idle. */
  touch(tenant: Tenant): void {
    this.moveTo(tenant.list, tenant);
  }

  /** Says whether the plan is new for the tenant. */
  setPlan(caller: Caller): boolean {
    const tenant = this.open(caller);
    const isNew = tenant.plan !== caller.plan;
    tenant.plan = caller.plan;
    if (isNew) this.updateLimits(tenant);
    this.close(tenant);
    return isNew;
  }

  private updateLimits(tenant: Tenant): void {
    const { quota } = (tenant.limits = this.resolve(tenant));
    // With no quota the bucket stays as it is, so that a change of plan and back does not refill it.
    if (quota !== undefined) tenant.bucket?.configure(quota);
  }

  /** Key by key, the later wins: `partitions`, the plan, `overrides`. */
  private resolve({ partition, plan }: Caller): PartitionLimitSettings {
    const limits = this.limitsByPlan.get(plan) ?? this.settings;
    const own = this.settings.overrides?.get(partition!);
    return own === undefined ? limits : merge(limits, own);
  }

  /** Remembers an idle tenant, or forgets it if there is nothing to remember. */
  private file(tenant: Tenant): void {
    if (tenant.isIndebted) return this.moveTo(this.indebted, tenant);
    tenant.bucket = undefined;
    if (tenant.plan !== undefined || tenant.circuit !== undefined) this.moveTo(this.settled, tenant);
    else this.forget(tenant);
  }

  private sweep(): void {
    for (let count = 0; count < SWEPT_PER_CALL; count++) {
      const tenant = this.cursor ?? this.indebted.first;
      if (tenant === undefined) return;
      this.cursor = tenant.next;
      if (!tenant.isIndebted) this.file(tenant);
    }
  }

  private forgetExcess(): void {
    while (this.tenants.size - this.busyCount > this.settings.maxRemembered)
      this.forget(this.settled.first ?? this.indebted.first!);
  }

  private forget(tenant: Tenant): void {
    this.moveTo(undefined, tenant);
    this.tenants.delete(tenant.partition);
  }

  private moveTo(list: List<Tenant> | undefined, tenant: Tenant): void {
    if (tenant === this.cursor) this.cursor = tenant.next;
    this.busyCount += Number(list === this.busy) - Number(tenant.list === this.busy);
    tenant.list?.remove(tenant);
    tenant.list = list;
    list?.push(tenant);
  }
}
