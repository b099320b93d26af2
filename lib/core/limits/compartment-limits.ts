import { DEFAULT_RETRY_AFTER_MS } from '../model/exceptions.js';
import { isBacklog, type Call } from '../model/call.js';
import type { Settings } from '../config/settings.js';
import { LIMIT_KINDS } from './kinds.js';
import type { Block, Limit, LimitHost, LimitKind } from './limit.js';
import { RequestShare } from './request-share.js';
import { ParentSlots, Slots } from './slots.js';
import { tenantTables } from './tenant-table.js';

const FORCED_KIND = -2;
const SLOTS_KIND = -1;

export const TOO_LARGE: Block = { reason: 'too-large', refuses: true };

/** One limit that a compartment's calls must pass. */
export interface Check {
  readonly limit: Limit;
  /** The compartment that it belongs to: the one that the call is made on, or an ancestor. */
  readonly owner: CompartmentLimits;
  /** Its place in the order of reasons. */
  readonly kind: number;
}

/** Whether the call takes this limit, and does not share it with a call around it. */
export const applies = ({ owner }: Check, call: Call): boolean => owner.depth >= call.sharedLevels;

/** A compartment's own limits, and every limit that its calls must pass. Nothing here knows of waiters. */
export class CompartmentLimits {
  readonly slots = new Slots();
  readonly requestShare: RequestShare;
  readonly host: LimitHost;
  /** Its limits beside the slots. */
  own: Limit[] = [];
  /** Its own and its ancestors', in the order of reasons. A new array after each change, since permits keep theirs. */
  checks: readonly Check[] = [];
  /** 0 for a compartment with no parent. */
  depth = 0;
  parentSlots: ParentSlots | undefined;
  /** A test's refusal. It applies in every mode and before every other limit, from the next `configure` on. */
  forced: Limit | undefined;
  /** The same limits without overrides, or undefined while there is none. */
  withoutOverrides: () => CompartmentLimits | undefined = () => undefined;
  msUntilOverrideEnds: (call: Call) => number = () => Infinity;
  isFailure: Settings['isFailure'];
  /** What any of `checks` does, so that calls skip what none does. */
  uses = { tenants: false, outcomes: false, cost: false, remote: false, pause: false };
  private readonly byKind = new Map<LimitKind, Limit[]>();
  private ownChecks: Check[] = [];
  private tenantChecks: Check[] = [];
  private sharedChecksAt: Check[][] = [];

  constructor(host: Omit<LimitHost, 'slots'>) {
    this.host = { ...host, slots: this.slots };
    this.requestShare = new RequestShare(this.host);
  }

  get name(): string {
    return this.host.name;
  }

  /** Changes limits in place, and returns those that are new. Call it on each descendant afterwards. */
  configure(settings: Settings, parent: CompartmentLimits | undefined, enforces: boolean): Limit[] {
    const before = this.own;
    this.isFailure = settings.isFailure;
    this.slots.enforces = enforces;
    this.slots.configure(settings);
    this.reserveIn(parent, settings);
    this.ownChecks = LIMIT_KINDS.flatMap((kind, index) =>
      this.limitsOf(kind, enforces && kind.appliesTo(settings, this.host), settings).map((limit) => ({
        limit,
        owner: this,
        kind: index,
      })),
    );
    this.own = this.ownChecks.map(({ limit }) => limit);
    this.flatten(parent);
    return this.own.filter((limit) => !before.includes(limit));
  }

  /** The first limit that keeps the call from starting now. */
  blockOf(call: Call): Block | undefined {
    for (const check of this.checks) {
      const block = applies(check, call) ? ask(check, call) : undefined;
      if (block !== undefined) return block;
    }
    return undefined;
  }

  blockingCheck(call: Call): Check | undefined {
    return this.checks.find((check) => applies(check, call) && ask(check, call) !== undefined);
  }

  /** A limit that makes waiting pointless. */
  refusalOf(call: Call): Block | undefined {
    if (this.checks.length === 1 || call.waiting === 'job') return undefined;
    for (const check of this.checks) {
      const block = applies(check, call) ? check.limit.check(call) : undefined;
      if (block?.refuses) return block;
    }
    return undefined;
  }

  /** What a limit of the call's tenant says in this very compartment. */
  tenantBlockOf(call: Call): Block | undefined {
    for (const check of this.tenantChecks) {
      const block = askForWaiter(check, call);
      if (block !== undefined) return block;
    }
    return undefined;
  }

  /** The limit that `tenantBlockOf` speaks for. */
  tenantCheckOf(call: Call): Check | undefined {
    return this.tenantChecks.find((check) => askForWaiter(check, call) !== undefined);
  }

  /** Which of the limits that all tenants share in the compartment at `depth` has no room for a waiter. */
  shortageAt(depth: number, call: Call): Check | undefined {
    for (const check of this.sharedChecksAt[depth]!)
      if (askForWaiter(check, call) !== undefined) return check;
    return undefined;
  }

  /** It, or an ancestor, starts no call for now. */
  get isPaused(): boolean {
    return this.uses.pause && this.checks.some(({ limit }) => limit.isPause && !limit.perTenant);
  }

  maxWeight(call: Call): number {
    return this.lowest(call, (limit) => limit.maxWeight?.(call));
  }

  canNeverFit(call: Call): boolean {
    if (call.weight > 1 && call.weight > this.maxWeight(call)) return true;
    return this.uses.cost && call.cost > this.lowest(call, (limit) => limit.maxCost?.(call));
  }

  /** For a call that can never fit as things stand: `TOO_LARGE`, or the limit that an override has made too small. */
  sizeBlockOf(call: Call): Block | undefined {
    if (!this.canNeverFit(call)) return undefined;
    if (this.withoutOverrides()?.canNeverFit(this.withPlan(call)) ?? true) return TOO_LARGE;
    const limits = this.checks.filter((check) => applies(check, call)).map(({ limit }) => limit);
    const slots = limits.find((limit) => call.weight > (limit.maxWeight?.(call) ?? Infinity));
    // Only the store checks a cluster limit.
    if (slots) return slots.check(call) ?? { reason: slots.perTenant ? 'partition-full' : 'cluster-full' };
    const quota = limits.find((limit) => call.cost > (limit.maxCost?.(call) ?? Infinity))!;
    return { reason: quota.perTenant ? 'partition-quota-exhausted' : 'quota-exhausted' };
  }

  /** A limit that time alone will not lift within `ms`. */
  blockOutlasting(ms: number, call: Call): Block | undefined {
    return this.checks
      .find(
        (check) => applies(check, call) && cutToOverride(check, call, check.limit.msUntilRoom?.(call)) > ms,
      )
      ?.limit.check(call);
  }

  retryAfterMs(call: Call, { reason, isTimed }: Block): number {
    if (reason === 'too-large') return 0;
    let known = 0;
    for (const check of this.checks)
      if (applies(check, call))
        known = Math.max(known, cutToOverride(check, call, check.limit.retryAfterMs?.(call)));
    return Math.ceil(isTimed && known > 0 ? known : Math.max(known, DEFAULT_RETRY_AFTER_MS));
  }

  /** Whether the call's tenant has used up its share of the queue, here or above. */
  queueShare(call: Call, maxQueuedCalls: number): 'open' | 'full' | 'none' {
    for (const check of this.checks) {
      const share = applies(check, call) ? check.limit.queueShare?.(call, maxQueuedCalls) : undefined;
      if (share !== undefined && share !== 'open') return share;
    }
    return 'open';
  }

  /** The call with the plan that its tenant last named, which the limits without overrides do not remember. */
  private withPlan(call: Call): Call {
    const plans = this.checks.map(({ owner }) => tenantTables.get(owner.host)?.get(call.partition)?.plan);
    return { ...call, plan: call.plan ?? plans.find((plan) => plan !== undefined) };
  }

  private lowest(call: Call, read: (limit: Limit) => number | undefined): number {
    let lowest = Infinity;
    for (const check of this.checks)
      if (applies(check, call)) lowest = Math.min(lowest, read(check.limit) ?? Infinity);
    return lowest;
  }

  private limitsOf(kind: LimitKind, isWanted: boolean, settings: Settings): Limit[] {
    const existing = this.byKind.get(kind);
    if (!isWanted) this.byKind.delete(kind);
    else if (existing === undefined) this.byKind.set(kind, [kind.create(settings, this.host)].flat());
    else for (const limit of existing) limit.configure(settings);
    return this.byKind.get(kind) ?? [];
  }

  private reserveIn(parent: CompartmentLimits | undefined, settings: Settings): void {
    if (this.parentSlots?.parent !== parent?.slots) {
      this.parentSlots?.configure({ reservedCalls: 0 });
      this.parentSlots = parent && new ParentSlots(parent.slots);
    }
    this.parentSlots?.configure(settings);
  }

  private flatten(parent: CompartmentLimits | undefined): void {
    this.depth = parent === undefined ? 0 : parent.depth + 1;
    const above = (parent?.checks ?? []).map((check) =>
      check.limit === parent!.slots ? { ...check, limit: this.parentSlots! } : check,
    );
    const isShared = ({ limit }: Check): number => (limit.perTenant ? 0 : 1);
    const isReal = ({ kind }: Check): number => (kind === FORCED_KIND ? 0 : 1);
    const isCapacity = ({ limit }: Check): number => (limit.isPause ? 0 : 1);
    const checks = (this.checks = [
      ...(this.forced ? [{ limit: this.forced, owner: this, kind: FORCED_KIND }] : []),
      { limit: this.slots, owner: this, kind: SLOTS_KIND },
      ...this.ownChecks,
      ...above,
    ].sort(
      (a, b) =>
        isReal(a) - isReal(b) ||
        isCapacity(a) - isCapacity(b) ||
        isShared(a) - isShared(b) ||
        a.kind - b.kind,
    ));
    this.tenantChecks = this.ownChecks.filter(({ limit }) => limit.perTenant);
    this.sharedChecksAt = Array.from({ length: this.depth + 1 }, (_, depth) =>
      checks.filter((check) => isShared(check) && check.owner.depth === depth),
    );
    const any = (key: keyof Limit): boolean => this.checks.some(({ limit }) => Boolean(limit[key]));
    this.uses = {
      tenants: any('perTenant'),
      outcomes: any('record'),
      cost: any('addCost'),
      remote: any('beginRemote'),
      pause: any('isPause'),
    };
  }
}

/** The call as this limit should see it. */
export function asChecked({ limit, owner, kind }: Check, call: Call): Call {
  return isBacklog(call) ? owner.requestShare.withClaim(kind, limit, call) : call;
}

/** A quota's time until it has room holds only until an override ends, since that may lift it. */
function cutToOverride({ limit, owner }: Check, call: Call, ms = 0): number {
  return ms > 0 && limit.maxCost ? Math.min(ms, owner.msUntilOverrideEnds(call)) : ms;
}

function ask(check: Check, call: Call): Block | undefined {
  return check.limit.check(asChecked(check, call));
}

/** A waiter that a limit refuses outright is not kept waiting: it is refused when its turn comes. */
function askForWaiter(check: Check, call: Call): Block | undefined {
  const block = ask(check, call);
  return block?.refuses && call.waiting !== 'job' ? undefined : block;
}
