// What compartments hold, and which calls fit. It shares no code with the library, and forgets a call once it is over.
import { Breaker } from './breaker.mjs';
import { Bucket } from './bucket.mjs';
import { PRIORITIES } from './options.mjs';
import { Tenants } from './tenants.mjs';

const CRITICAL = 0;
export const WHOLE = Symbol('the whole compartment');

/** One compartment. */
export class Level {
  children = [];
  reservingChildren = [];
  active = 0;
  /** Slots of the parent that it holds. A nested call may share the parent's slot and take only this one's. */
  heldInParent = 0;
  /** Its own, oldest first. */
  waiters = [];
  /** All that need a slot here: its own, and those of its descendants. */
  contenders = [];
  lastEmptyAt = 0;
  totals = { admitted: 0, rejected: 0, cancelled: 0 };
  tenants = undefined;
  bucket = undefined;
  breaker = undefined;
  pausedUntil = 0;
  /** When each tenant's pause ends, if `obeyRetryAfter` pauses tenants. */
  tenantPauses = undefined;
  /** Where an adaptive limit stands, and when a store counts as down, are the library's choices. */
  adaptiveLimit = Infinity;
  isStoreDown = false;
  highestWithoutStore = 0;
  /** The fleet's, by tenant. That of the whole compartment is under `WHOLE`. */
  overrides = new Map();
  /** While its hierarchy has an override: the same compartment with none. */
  withoutOverrides = undefined;
  hasKeptOut = false;
  hasHadAdaptiveOrder = false;

  constructor(name, options, parent, enabled, clock) {
    this.name = name;
    this.clock = clock;
    this.enforces = enabled && options.mode === 'enforce';
    this.path = [this, ...(parent?.path ?? [])];
    this.root = this.path.at(-1);
    /** Kept by the root: a compartment in this hierarchy has a cluster limit. */
    this.isClustered = false;
    parent?.children.push(this);
    /** `options` are these with the overrides on top. */
    this.configured = options;
    this.configure(options);
    if (this.cluster) this.root.isClustered = true;
  }

  configure(options) {
    const enforced = this.enforces ? options : {};
    const update = (part, Part, wanted) => {
      if (wanted) part?.configure(wanted);
      return wanted ? (part ?? new Part(wanted, this.clock)) : undefined;
    };
    this.options = options;
    this.hasHadAdaptiveOrder ||= options.queueOrder === 'adaptive';
    this.max = options.maxConcurrentCalls;
    this.reserved = options.reservedCalls;
    const parent = this.path[1];
    if (parent) parent.reservingChildren = parent.children.filter(({ reserved }) => reserved > 0);
    this.keptForCritical = options.reservedForCritical;
    this.cluster = enforced.cluster;
    this.partitions = enforced.partitions;
    this.isAdaptive = enforced.adaptive !== undefined;
    this.tenants = update(this.tenants, Tenants, enforced.partitions);
    const scope =
      enforced.obeyRetryAfter && (enforced.obeyRetryAfter.scope ?? (options.partitions && 'partition'));
    this.tenantPauses = scope === 'partition' ? (this.tenantPauses ?? new Map()) : undefined;
    this.bucket = update(this.bucket, Bucket, enforced.quota);
    this.breaker = update(this.breaker, Breaker, enforced.circuitBreaker);
  }

  tenantLimit(tenant, key = 'maxConcurrentCalls') {
    return this.tenants.get(tenant).limits[key];
  }

  msUntilOverrideEnds(tenant) {
    const endOf = (key) => this.overrides.get(key)?.expiresAt ?? Infinity;
    return Math.max(1, Math.min(endOf(WHOLE), endOf(tenant)) - this.clock.now);
  }

  get pausedForMs() {
    return this.enforces ? this.pausedUntil - this.clock.now : 0;
  }

  tenantPausedForMs(tenant) {
    return (this.tenantPauses?.get(tenant) ?? 0) - this.clock.now;
  }

  pause(ms) {
    this.pausedUntil = Math.max(this.pausedUntil, this.clock.now + ms);
  }

  resume() {
    this.pausedUntil = 0;
    this.tenantPauses?.clear();
  }

  /** A call of `tenant` here has been told to retry after `ms`. */
  obey(tenant, ms) {
    const owner = this.path.find(({ options }) => options.obeyRetryAfter);
    if (!owner?.enforces) return;
    const length = Math.min(ms, owner.options.obeyRetryAfter.max);
    if (!owner.tenantPauses) return owner.pause(length);
    owner.tenantPauses.set(tenant, this.clock.now + Math.max(length, owner.tenantPausedForMs(tenant)));
  }
}

export function levelsOf(compartments, enabled, clock) {
  const levels = new Map();
  for (const [name, options] of Object.entries(compartments))
    levels.set(name, new Level(name, options, levels.get(options.parent), enabled, clock));
  return [...levels.values()];
}

/** A deadline that has not passed when its owner ends binds nobody from then on. */
function endDue(due, now) {
  if (due === undefined || due.hasEnded) return;
  due.hasEnded = true;
  if (now < due.at) due.at = Infinity;
}

/** What `runAs` gives the calls inside it, in place of the call around them. */
export class Identity {
  around = [];
  holdsSlots = false;

  constructor({ tenant, plan, rank, dueAt }) {
    this.tenant = tenant;
    this.plan = plan;
    this.rank = rank;
    this.dues = dueAt === undefined ? [] : [{ at: dueAt, hasEnded: false }];
    this.options = { partition: tenant, plan, priority: PRIORITIES[rank], deadline: dueAt };
  }

  end(now) {
    endDue(this.dues[0], now);
  }
}

export class Call {
  /** Then 'running', 'ended' while nested calls keep its slots taken, and 'over'. */
  state = 'waiting';
  /** Nested calls, running or waiting, that share its slots. */
  sharers = 0;
  /** What it took at each level when it started. */
  holds = [];
  /** The breakers that have yet to judge it. */
  probes = undefined;
  outcome = undefined;
  startedAt = undefined;

  /** `outer` is the call that it is made in, if any. */
  constructor(id, level, { tenant, plan, dueAt, rank, weight, cost, inherit }, outer, isJob = false) {
    const inherited = (inherit ?? level.options.inherit) ? outer : undefined;
    this.id = id;
    this.level = level;
    this.tenant = tenant ?? inherited?.tenant;
    this.plan = plan ?? (this.tenant === inherited?.tenant ? inherited?.plan : undefined);
    /** Its own `deadline`, and those of the calls around it, each of which counts until its call ends. */
    this.ownDue = dueAt === undefined ? undefined : { at: dueAt, hasEnded: false };
    this.dues = [...(inherited?.dues ?? []), this.ownDue].filter((due) => due && !due.hasEnded);
    this.changesPlan =
      level.path.filter(({ tenants }) => tenants?.setPlan(this.tenant, this.plan)).length > 0;
    this.rank = rank ?? inherited?.rank ?? 1;
    this.weight = weight;
    this.cost = cost;
    this.isJob = isJob;
    this.arrivedAt = level.clock.now;
    this.deadline = isJob ? Infinity : this.arrivedAt + level.options.maxWaitDuration;
    this.around = outer === undefined ? [] : [...outer.around, outer].filter((call) => call.holdsSlots);
    const holderOf = (shared) =>
      shared.options.reentrant || isJob ? this.around.find(({ path }) => path.includes(shared)) : undefined;
    const shared = this.around.length === 0 ? -1 : level.path.findIndex(holderOf);
    /** The levels of which it takes a slot, from its own compartment up. */
    this.path = shared < 0 ? level.path : level.path.slice(0, shared);
    this.sharedLevels = level.path.length - this.path.length;
    this.enclosing = shared < 0 ? undefined : holderOf(level.path[shared]);
    if (this.enclosing) this.enclosing.sharers++;
  }

  get dueAt() {
    if (this.dues.length === 0 || !this.level.path.some(({ enforces }) => enforces)) return Infinity;
    return Math.min(...this.dues.map(({ at }) => at));
  }

  get holdsSlots() {
    return this.state === 'running' || this.state === 'ended';
  }

  start() {
    this.state = 'running';
    this.startedAt = this.level.clock.now;
    for (const level of this.path) {
      const { tenants, bucket, breaker } = level;
      const tenant = tenants?.get(this.tenant);
      this.#probe(level, tenant?.breaker, true);
      this.#probe(level, breaker, false);
      this.holds.push({ level, tenant, bucket, spendsOwn: tenants?.haveQuotas });
      bucket?.spend(this.cost);
      tenant?.bucket?.spend(this.cost);
    }
    this.#count(this.weight);
  }

  setCost(cost) {
    for (const { bucket, tenant, spendsOwn } of this.holds) {
      bucket?.spend(cost - this.cost);
      if (spendsOwn) tenant.bucket?.spend(cost - this.cost);
    }
    this.cost = cost;
  }

  /** `outcome` is 'success', 'ignored', or the error. */
  end(outcome) {
    this.state = 'ended';
    this.outcome = outcome;
    if (outcome.headers) this.level.obey(this.tenant, outcome.headers['retry-after'] * 1000);
    endDue(this.ownDue, this.level.clock.now);
    this.#freeIfUnshared();
  }

  /** It never ran. */
  drop() {
    this.state = 'over';
    endDue(this.ownDue, this.level.clock.now);
    this.#leaveEnclosing();
  }

  /** Tells each breaker, once. */
  judge(outcome) {
    const { probes } = this;
    this.probes = undefined;
    if (probes === undefined) return;
    for (const { level, breaker, phase, isTenants } of probes.sort((a, b) => b.isTenants - a.isTenants)) {
      const { isFailure = (error) => error.status === undefined } = level.options;
      const judged = typeof outcome === 'string' ? outcome : isFailure(outcome) ? 'failure' : 'success';
      const hasOpened = breaker.record(phase, judged, level.clock.now - this.startedAt);
      const isInForce = breaker === (isTenants ? level.tenants?.get(this.tenant) : level)?.breaker;
      if (!hasOpened || !isInForce || level.root.isClustered) continue;
      // Its waiters are refused at once, so the calls that they kept are judged before this one's other breakers.
      for (const waiter of level.contenders)
        if (!isTenants || (waiter.tenant === this.tenant && !isKeptOut(waiter))) waiter.#leaveEnclosing();
    }
  }

  #probe(level, breaker, isTenants) {
    if (breaker) (this.probes ??= []).push({ level, breaker, phase: breaker.admit(), isTenants });
  }

  #leaveEnclosing() {
    const { enclosing } = this;
    if (enclosing === undefined) return;
    this.enclosing = undefined;
    enclosing.sharers--;
    enclosing.#freeIfUnshared();
  }

  #freeIfUnshared() {
    if (this.state !== 'ended' || this.sharers > 0) return;
    this.judge(this.outcome);
    this.#count(-this.weight);
    this.drop();
  }

  #count(slots) {
    let child;
    for (const { level, tenant } of this.holds) {
      level.active += slots;
      if (child) child.heldInParent += slots;
      if (tenant) tenant.active += slots;
      child = level;
    }
  }
}

export function tenantHasSlots({ path, tenant, weight }) {
  for (const { tenants } of path) {
    const its = tenants?.get(tenant);
    if (its && its.active + weight > its.limits.maxConcurrentCalls) return false;
  }
  return true;
}

/** A call leaves the tokens that its tenant's more urgent waiters need. */
function ownTokensNeeded({ tenant, rank, cost }, level) {
  let tokens = cost;
  for (const other of level.contenders)
    if (other.tenant === tenant && other.rank < rank && !other.isAborted) tokens += other.cost;
  return tokens;
}

/** Whether its tenant's quota is too low for the call beside the costlier ones that may have claimed tokens. */
export function mayLeaveTokens(call) {
  const { tenant, rank, cost, sharedLevels } = call;
  const mayPassItsOwn = call.level.hasKeptOut || call.level.hasHadAdaptiveOrder;
  for (const level of call.path) {
    const its = level.tenants?.get(tenant);
    if (cost === 0 || !its?.bucket) continue;
    let claimed = 0;
    for (const other of level.contenders) {
      const isPeer = other.tenant === tenant && other.rank === rank && other.sharedLevels === sharedLevels;
      if (isPeer && (other.level !== call.level || mayPassItsOwn) && other.cost > cost) claimed += other.cost;
    }
    if (claimed > 0 && !hasTokens({ cost: ownTokensNeeded(call, level) + claimed }, its)) return true;
  }
  return false;
}

function tenantObstacleOf(call) {
  const { path, tenant } = call;
  for (const level of path)
    if (level.tenantPauses && level.tenantPausedForMs(tenant) > 0) return 'partition-paused';
  if (!tenantHasSlots(call)) return 'partition-full';
  for (const level of path) {
    const its = level.tenants?.get(tenant);
    if (its?.bucket && !hasTokens({ cost: ownTokensNeeded(call, level) }, its))
      return 'partition-quota-exhausted';
  }
  return undefined;
}

export const tenantHasRoom = (call) => tenantObstacleOf(call) === undefined;

/** The reason of a breaker that refuses the call. */
export function openCircuitOf({ path, tenant }) {
  if (path.some(({ tenants }) => tenants?.get(tenant).breaker?.refuses)) return 'partition-circuit-open';
  return path.some(({ breaker }) => breaker?.refuses) ? 'circuit-open' : undefined;
}

/** The first limit that time will not lift within `ms`. */
export function outlasting(call, ms) {
  const { path, tenant, cost } = call;
  const cut = (level, wait = 0) => Math.min(wait, level.msUntilOverrideEnds(tenant));
  const waits = {
    'partition-paused': (level) => level.tenantPausedForMs(tenant),
    paused: (level) => level.pausedForMs,
    'partition-quota-exhausted': (level) =>
      cut(level, level.tenants?.get(tenant).bucket?.msUntil(ownTokensNeeded(call, level))),
    'quota-exhausted': (level) => cut(level, level.bucket?.msUntil(cost)),
  };
  return Object.keys(waits).find((reason) => path.some((level) => waits[reason](level) > ms));
}

export function isWithinReservation({ path, weight }, level) {
  const index = path.indexOf(level);
  return index > 0 && path[index - 1].heldInParent + weight <= path[index - 1].reserved;
}

/** Rule 2 of docs/internals.md. */
export function hasSlots(call, level) {
  if (!level.enforces) return true;
  const limit = level.isAdaptive && level.active > 0 ? level.adaptiveLimit : level.max;
  let needed = level.active + call.weight;
  if (needed > limit) return false;
  if (isWithinReservation(call, level)) return true;
  for (const child of level.reservingChildren)
    if (child.reserved > child.heldInParent && !call.path.includes(child))
      needed += child.reserved - child.heldInParent;
  return needed + (call.rank === CRITICAL ? 0 : level.keptForCritical) <= limit;
}

/** A job that costs more than the bucket holds starts when it is full. */
export function hasTokens({ cost }, { bucket }) {
  return bucket === undefined || bucket.tokens >= Math.min(cost, bucket.options.tokens);
}

function fitsOutage({ weight }, { isStoreDown, cluster, active }) {
  return !isStoreDown || active + weight <= (cluster.onUnavailable.maxConcurrentCalls ?? Infinity);
}

export const fitsAt = (call, level) =>
  level.pausedForMs <= 0 && hasSlots(call, level) && hasTokens(call, level) && fitsOutage(call, level);

/** Rule 1: the first limit that keeps the call from starting, of those that it can wait for. */
export function obstacleOf(call) {
  const ofTenant = tenantObstacleOf(call);
  if (ofTenant !== 'partition-paused' && call.path.some(({ pausedForMs }) => pausedForMs > 0))
    return 'paused';
  if (ofTenant) return ofTenant;
  for (const level of call.path)
    if (!hasSlots(call, level)) return level === call.level ? 'full' : 'parent-full';
  for (const level of call.path) if (!hasTokens(call, level)) return 'quota-exhausted';
  for (const level of call.path) if (!fitsOutage(call, level)) return 'store-unavailable';
  return undefined;
}

/** The most slots that it could ever get. A limit of 0 is a pause, and one slot is never too much. */
export function largestWeight({ path, tenant, rank }) {
  let largest = Infinity;
  for (const [index, level] of path.entries()) {
    if (!level.enforces) continue;
    const reserved = level.reservingChildren.reduce((sum, child) => sum + child.reserved, 0);
    const unreserved = Math.max(0, level.max - reserved - (rank === CRITICAL ? 0 : level.keptForCritical));
    const slots = Math.min(level.max, unreserved + (path[index - 1]?.reserved ?? 0));
    largest = Math.min(
      largest,
      level.max === 0 ? Infinity : Math.max(1, slots),
      (level.partitions && level.tenantLimit(tenant)) || Infinity,
      level.cluster?.maxConcurrentCalls ?? Infinity,
      level.cluster?.maxConcurrentCallsPerPartition ?? Infinity,
    );
  }
  return largest;
}

export function isTooLarge(call) {
  if (!canNeverFit(call)) return false;
  const { level, path, tenant, rank, weight, cost } = call;
  if (level.withoutOverrides === undefined) return true;
  return canNeverFit({
    path: path.map(({ withoutOverrides }) => withoutOverrides),
    tenant,
    rank,
    weight,
    cost,
  });
}

/** Only an override makes it too large, so it may wait for that to end, and holds up nobody. */
export const isKeptOut = (call) => call.level.withoutOverrides !== undefined && canNeverFit(call);

function canNeverFit(call) {
  if (call.weight > 1 && call.weight > largestWeight(call)) return true;
  const isOver = (bucket) => bucket !== undefined && call.cost > bucket.options.tokens;
  return call.path.some(({ bucket, tenants }) => isOver(bucket) || isOver(tenants?.get(call.tenant).bucket));
}
