import type { BreakerSettings, PartitionLimitSettings, PartitionSettings } from '../config/settings.js';
import type { Call } from '../model/call.js';
import { now } from '../util/clock.js';
import { List, type Linked } from '../util/list.js';
import { Ranking, type Ranked } from '../util/ranking.js';
import type { Circuit } from './breaker/circuit.js';
import type { LimitHost } from './limit.js';
import type { TokenBucket } from './token-bucket.js';

/** Who a call is for. */
export type Caller = Pick<Call, 'partition' | 'plan'>;

/** So that a call after a long calm does not pay for all that can be forgotten by then. */
const SETTLED_PER_CALL = 4;

/** What one compartment knows of one tenant. */
export class Tenant implements Linked<Tenant>, Ranked {
  active = 0;
  queued = 0;
  /** The waiters that count toward its share of the queue. */
  bounded = 0;
  bucket: TokenBucket | undefined = undefined;
  circuit: Circuit | undefined = undefined;
  list: List<Tenant> | undefined = undefined;
  previous: Tenant | undefined = undefined;
  next: Tenant | undefined = undefined;
  rank = 0;
  order = 0;
  index = -1;

  constructor(
    readonly partition: string | undefined,
    public plan: string | undefined,
    public limits: PartitionLimitSettings,
  ) {}
}

/** Key by key, the later wins: `partitions`, the plan, `overrides`. */
export function limitsIn(settings: PartitionSettings, { partition, plan }: Caller): PartitionLimitSettings {
  const ofPlan = settings.plans?.get(plan!);
  const own = settings.overrides?.get(partition!);
  if (ofPlan === undefined && own === undefined) return settings;
  return {
    maxConcurrentCalls: own?.maxConcurrentCalls ?? ofPlan?.maxConcurrentCalls ?? settings.maxConcurrentCalls,
    maxQueuedCalls: own?.maxQueuedCalls ?? ofPlan?.maxQueuedCalls ?? settings.maxQueuedCalls,
    share: own?.share ?? ofPlan?.share ?? settings.share,
    quota: own?.quota ?? ofPlan?.quota ?? settings.quota,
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
  readonly busy = new List<Tenant>();
  private busyCount = 0;
  private readonly tenants = new Map<string | undefined, Tenant>();
  /** Idle with spent quota or with failures, the longest idle first. */
  private readonly indebted = new List<Tenant>();
  /** Idle with only a plan or successes. These are forgotten first, since that frees nobody from a limit. */
  private readonly settled = new List<Tenant>();
  /** Those of `indebted` whose debt time will end, by when. */
  private readonly expiring = new Ranking<Tenant>();

  constructor(public settings: PartitionSettings) {}

  configure(settings: PartitionSettings): void {
    if (settings === this.settings) return;
    this.settings = settings;
    for (const tenant of this.tenants.values()) {
      this.updateLimits(tenant);
      if (settings.circuitBreaker) tenant.circuit?.configure(settings.circuitBreaker);
      else tenant.circuit = undefined;
      if (tenant.list === this.indebted) this.watchExpiry(tenant);
    }
    this.forgetExcess();
  }

  get(partition: string | undefined): Tenant | undefined {
    return this.tenants.get(partition);
  }

  limitsOf(caller: Caller): PartitionLimitSettings {
    return this.get(caller.partition)?.limits ?? limitsIn(this.settings, caller);
  }

  /** The tenant, which stays busy until `close`. */
  open(caller: Caller): Tenant {
    const { partition, plan } = caller;
    let tenant = this.get(partition);
    if (tenant === undefined) {
      tenant = new Tenant(partition, this.settings.plans && plan, limitsIn(this.settings, caller));
      this.tenants.set(partition, tenant);
    } else if (tenant.list === this.busy) return tenant;
    this.unlist(tenant);
    (tenant.list = this.busy).push(tenant);
    this.busyCount++;
    return tenant;
  }

  /** If it has no call left, it is idle from now on. */
  close(tenant: Tenant): void {
    if (tenant.active > 0 || tenant.queued > 0) return;
    this.busyCount--;
    this.file(tenant);
    for (let count = 0; count < SETTLED_PER_CALL && this.expiring.size > 0; count++) {
      const first = this.expiring.first!;
      if (first.rank > now()) break;
      this.file(first);
    }
    this.forgetExcess();
  }

  /** A call that its own limit refuses shows that the tenant is not idle. */
  touch(tenant: Tenant): void {
    const { list } = tenant;
    list?.remove(tenant);
    list?.push(tenant);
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
    const { quota } = (tenant.limits = limitsIn(this.settings, tenant));
    // With no quota the bucket stays as it is, so that a change of plan and back does not refill it.
    if (quota !== undefined) tenant.bucket?.configure(quota);
  }

  /** Remembers an idle tenant, or forgets it if there is nothing to remember. */
  private file(tenant: Tenant): void {
    const { bucket, circuit, plan } = tenant;
    this.unlist(tenant);
    if (bucket?.msUntilRoom(Infinity) === 0) tenant.bucket = undefined;
    if (tenant.bucket !== undefined || circuit?.isClean === false) tenant.list = this.indebted;
    else if (plan !== undefined || circuit !== undefined) tenant.list = this.settled;
    else return void this.tenants.delete(tenant.partition);
    tenant.list.push(tenant);
    if (tenant.list === this.indebted) this.watchExpiry(tenant);
  }

  private watchExpiry(tenant: Tenant): void {
    const { bucket, circuit } = tenant;
    let ms = bucket?.msUntilRoom(Infinity) ?? 0;
    if (circuit?.isClean === false) {
      const { slidingWindowType, slidingWindowSize } = this.settings.circuitBreaker as BreakerSettings;
      if (slidingWindowType !== 'time' || circuit.state !== 'closed') return this.expiring.remove(tenant);
      ms = Math.max(ms, slidingWindowSize * 1000);
    }
    this.expiring.set(tenant, now() + ms);
  }

  private forgetExcess(): void {
    while (this.tenants.size - this.busyCount > this.settings.maxRemembered) {
      const tenant = this.settled.first ?? this.indebted.first!;
      this.unlist(tenant);
      this.tenants.delete(tenant.partition);
    }
  }

  private unlist(tenant: Tenant): void {
    tenant.list?.remove(tenant);
    tenant.list = undefined;
    this.expiring.remove(tenant);
  }
}
