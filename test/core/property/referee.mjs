import {
  hasSlots,
  isKeptOut,
  isTooLarge,
  obstacleOf,
  openCircuitOf,
  outlasting,
  tenantHasSlots,
} from './model.mjs';
import {
  mayBeHeldBack,
  mayCrowdQueue,
  mayBeNext,
  mayBeReversed,
  mustGiveWay,
  roomInQueue,
  waiterAhead,
} from './queue-rules.mjs';
import { remove } from './remove.mjs';

/** The longest that one store is waited for. */
const SILENCE_MS = 1000;
/** The longest that a waiter is kept past its wait for a store's answer. */
const LAST_ANSWER_MS = 100;

/**
 * Is told what the library does with each request, and checks it against the model.
 * A call that is asking the store holds its local limits unseen, so some rules wait until the store has answered.
 */
export class Referee {
  waiters = [];
  running = [];
  isClosed = false;
  /** Events end then, so it would hear no more. */
  hasClosed = false;
  /** The limits changed while calls that had already taken theirs were asking the store. */
  changedWhileAsking = false;
  #refused = [];
  /** Of waiters in or behind a queue whose order goes by the clock. */
  #reversedStarts = 0;

  constructor({ clock, seen, require }, registry, levels, store) {
    Object.assign(this, { clock, seen, require, registry, levels, store });
    this.readFromLibrary();
  }

  statusOf({ name }) {
    return this.registry.get(name).status();
  }

  /** Call it just before the call is made. */
  arrives(call, canPredict) {
    call.expected = canPredict && !call.level.root.isClustered ? this.#predict(call) : undefined;
    if (!call.level.waiters.some(({ deadline }) => deadline < Infinity))
      call.level.lastEmptyAt = this.clock.now;
    call.reversedStartsBefore = this.#reversedStarts;
    call.level.waiters.push(call);
    for (const { contenders } of call.path) contenders.push(call);
    this.waiters.push(call);
  }

  /** Call it when the call that was just made has had its first answer. */
  checkArrival(call) {
    const { expected, state, startedAt, reason } = call;
    if (expected === undefined) return;
    const actual = startedAt !== undefined ? 'starts' : state === 'waiting' ? 'waits' : reason;
    const isAllowed =
      expected.includes(actual) ||
      (expected.includes('refused') && reason !== undefined && reason !== 'too-large');
    // The waiter that it displaced may have been all that held it back.
    if (isAllowed || (call.victim !== undefined && call.victim.state === 'over')) return;
    // An adaptive queue may first have started a waiter whose turn the clock had brought.
    const lostItsRoom =
      actual === 'waits' || (reason !== undefined && (obstacleOf(call) ?? openCircuitOf(call)) !== undefined);
    if (this.#reversedStarts > call.reversedStartsBefore && lostItsRoom) return;
    this.require(false, `call ${call.id}: ${actual}, but should be ${expected.join(' or ')}`);
  }

  starts(call) {
    const { id, level, path } = call;
    if (call.state !== 'waiting') return this.require(false, `call ${id} started when it was ${call.state}`);
    this.#leaveQueue(call);
    // Waiters get their slots together and then start one by one, so the limit may have fallen in between.
    for (const above of path)
      if (above.isAdaptive) above.adaptiveLimit = Math.max(above.adaptiveLimit, this.statusOf(above).limit);
    if (level.root.isClustered) this.#checkClusteredStart(call);
    else {
      const obstacle = obstacleOf(call) ?? openCircuitOf(call) ?? (isKeptOut(call) && 'an override');
      if (obstacle) this.require(false, `call ${id} started in spite of ${obstacle}`);
      if (call.hasWaited && !mayBeNext(call))
        this.require(false, `call ${id} passed an earlier one of its tenant`);
      if (call.hasWaited && waiterAhead(call)) this.seen.add('newest-first');
    }
    // `isOnFirstAsk` lasts while any call is asking, so a call that has it may be on a later ask.
    call.isOnLastAsk ||= call.isOnFirstAsk;
    if (this.clock.now > this.#latestAnswer(call))
      this.require(false, `call ${id} started after its deadline`);
    if (this.clock.now >= call.dueAt) this.require(false, `call ${id} started when it was too late`);
    if (this.isClosed && path.length > 0) this.require(false, `call ${id} started after close`);
    if (this.clock.now > call.arrivedAt)
      this.seen.add(level.root.isClustered ? 'waited-for-store' : 'waited');
    if (call.enclosing) this.seen.add(path.length > 0 ? 'shared-a-parent' : 'shared-a-slot');
    const isReversed = (waiter) => waiter.hasWaited && mayBeReversed(waiter.level);
    if (call.hasWaited && (isReversed(call) || level.root.contenders.some(isReversed)))
      this.#reversedStarts++;
    call.start();
    level.totals.admitted++;
    this.running.push(call);
  }

  ends(call, outcome) {
    remove(this.running, call);
    call.end(outcome);
    if (call.state === 'ended') this.seen.add('outlived-by-nested');
  }

  /** `reason` is a refusal's, or 'cancelled'. */
  leaves(call, reason) {
    if (call.state !== 'waiting')
      return this.require(false, `call ${call.id} was ${reason} when it was ${call.state}`);
    this.#leaveQueue(call);
    call.reason = reason;
    call.drop();
    call.level.totals[reason === 'cancelled' ? reason : 'rejected']++;
    this.seen.add(reason);
    if (call.expected === undefined || call.hasWaited) this.#refused.push(call);
  }

  /** Call it when nothing more happens without a timer, and no timer is due. */
  checkAtRest() {
    const { store, clock, waiters } = this;
    this.readFromLibrary();
    for (let call = this.#refused.pop(); call !== undefined; call = this.#refused.pop())
      if (!this.#mayLeave(call))
        this.require(false, `call ${call.id} was turned away early, as ${call.reason}`);
    const isAsking = store.unanswered > 0;
    this.changedWhileAsking &&= isAsking;
    let heldByTenant = 0;
    let lastAsks = 0;
    for (const call of waiters) {
      const { isClustered } = call.level.root;
      call.hasWaited = true;
      call.level.hasKeptOut ||= isKeptOut(call);
      call.isOnFirstAsk &&= isAsking;
      call.isOnLastAsk = false;
      if (isClustered && clock.now >= this.#latestAnswer(call))
        call.isOnLastAsk = ++lastAsks <= store.unanswered;
      if (clock.now >= this.#latestAnswer(call)) this.require(false, `call ${call.id} is overdue`);
      if (clock.now >= call.dueAt) this.require(false, `call ${call.id} waits when it is too late`);
      if (call.isAborted) this.require(false, `call ${call.id} waits after its cancel`);
      if (this.isClosed && !call.isOnFirstAsk && !call.isOnLastAsk)
        this.require(false, `call ${call.id} waits after close`);
      if (isClustered && (isAsking || store.holdsBack)) continue;
      const obstacle = obstacleOf(call);
      if (obstacle === 'partition-full' && call.level.waiters[0] === call) heldByTenant++;
      if (obstacle !== undefined || isKeptOut(call)) continue;
      this.seen.add('held-back');
      if (!mayBeHeldBack(call, waiters) && !this.#isQuotaUnknown(call))
        this.require(false, `call ${call.id} waits beside a free slot`);
    }
    if (heldByTenant >= 8) this.seen.add('tenants-wait-in-many-children');
  }

  /** Not at every step, since reading a status does some of the library's pending work, which could hide a fault. */
  checkStatus(level) {
    if (level.root.isClustered && this.store.unanswered > 0) return;
    const status = this.statusOf(level);
    const compare = (what, actual, expected) =>
      actual === expected || this.require(false, `${level.name} has ${what} ${actual}, not ${expected}`);
    compare('active', status.active, level.active);
    compare('queued', status.queued, level.waiters.length);
    compare('limit', status.limit, level.isAdaptive ? Math.min(status.limit, level.max) : level.max);
    for (const total in level.totals) compare(total, status.totals[total], level.totals[total]);
    if (level.waiters.some(isTooLarge)) this.require(false, `${level.name} has a waiter that can never fit`);
    if (status.limit < level.max) this.seen.add('adapted');
    if (status.wouldReject > 0) this.seen.add('would-reject');
    if (level.active > level.max && !level.enforces) this.seen.add(`over-limit-when-${status.mode}`);
    if (level.root.isClustered) return;
    compare('quota', status.quotaAvailable, level.bucket && Math.floor(level.bucket.tokens));
    compare('circuit', status.circuit, level.breaker?.state);
    if (status.circuit === 'half-open') this.seen.add('half-open');
    for (const [key, { active, plan, bucket, breaker }] of level.tenants?.all ?? []) {
      const its = key === undefined ? undefined : this.registry.get(level.name).partitionStatus(key);
      if (its === undefined) continue;
      compare(`for ${key} active`, its.active, active);
      compare(`for ${key} plan`, its.plan, plan);
      compare(`for ${key} quota`, its.quotaAvailable, bucket && Math.floor(bucket.tokens));
      compare(`for ${key} circuit`, its.circuit, breaker?.state);
    }
  }

  readFromLibrary() {
    for (const level of this.levels) {
      if (!level.isAdaptive && level.cluster === undefined) continue;
      const { limit, cluster } = this.statusOf(level);
      level.adaptiveLimit = limit;
      level.isStoreDown = cluster?.store === 'down';
    }
  }

  /** What may become of a call that arrives now. */
  #predict(call) {
    const { path, deadline, arrivedAt } = call;
    if (arrivedAt >= call.dueAt) return ['deadline-exceeded'];
    if (call.isAborted) return ['cancelled'];
    if (this.isClosed && path.length > 0) return ['closed'];
    if (isTooLarge(call)) return ['too-large'];
    if (isKeptOut(call)) return this.#predictKeptOut(call);
    const open = openCircuitOf(call);
    const obstacle = obstacleOf(call);
    const canWait = deadline > arrivedAt;
    if (open) return canWait || !obstacle ? [open] : [open, obstacle];
    if (obstacle === undefined && !mayBeHeldBack(call, this.waiters)) return ['starts'];
    const mayStart = obstacle === undefined && !mustGiveWay(call) ? ['starts'] : [];
    if (!canWait) return [obstacle ?? 'refused', ...mayStart];
    const tooLong = outlasting(call, deadline - arrivedAt);
    if (tooLong) return [tooLong];
    const room = roomInQueue(call, this.waiters);
    if (room === 'full') return ['refused', ...mayStart];
    if (room !== 'free') (call.victim = room).displacedAt = arrivedAt;
    // One that an override kept out came back behind those of its millisecond.
    for (const other of call.victim && call.level.hasKeptOut ? call.level.waiters : [])
      if (other.arrivedAt === room.arrivedAt && other.rank === room.rank) other.displacedAt = arrivedAt;
    if (!mayCrowdQueue(call, this.waiters)) return ['waits', ...mayStart];
    for (const other of call.level.waiters)
      if (other.tenant === call.tenant && other.rank > call.rank) other.displacedAt = arrivedAt;
    return ['waits', 'refused', ...mayStart];
  }

  #predictKeptOut(call) {
    const { level, rank, deadline, arrivedAt } = call;
    this.seen.add('kept-out-by-override');
    if (deadline === arrivedAt || openCircuitOf(call) || outlasting(call, deadline - arrivedAt))
      return ['refused'];
    const isCrowded = roomInQueue(call, this.waiters) !== 'free' || mayCrowdQueue(call, this.waiters);
    if (!isCrowded) return ['waits'];
    for (const other of level.waiters) if (other.rank > rank) other.displacedAt = arrivedAt;
    return ['waits', 'refused'];
  }

  #mayLeave(call) {
    const { reason, path, level } = call;
    const { now } = this.clock;
    if (reason === 'cancelled') return call.isAborted || call.stream?.hasEnded;
    if (reason === 'closed') return this.isClosed;
    if (reason === 'too-large') return isTooLarge(call);
    if (reason === 'deadline-exceeded') return now >= call.dueAt;
    if (now >= call.deadline) return this.seen.add(level.root.isClustered ? 'expired-in-cluster' : 'expired');
    if (call.displacedAt === now) return this.seen.add('displaced');
    const hasTripped = ({ breaker } = {}) =>
      breaker && (level.root.isClustered || breaker.state !== 'closed' || breaker.trippedAt === now);
    if (reason === 'circuit-open') return path.some(hasTripped);
    if (reason === 'partition-circuit-open')
      return path.some(({ tenants }) => hasTripped(tenants?.get(call.tenant)));
    if (!level.root.isClustered) return false;
    if (reason === 'store-unavailable' && path.some(({ cluster }) => cluster?.onUnavailable === 'reject'))
      return this.store.hasFailed;
    // It found no room in the queue, or lost its place to a higher priority.
    return call.deadline < Infinity && (!call.hasWaited || call.isOnFirstAsk || call.rank > 0);
  }

  /** A call that is asking the store hears its first answer, however short its wait, and a prompt last one. */
  #latestAnswer({ isOnFirstAsk, isOnLastAsk, deadline, arrivedAt, path }) {
    // Each level that turns out to be down has the call start again, and ask the others once more.
    const asks = (path.length * (path.length + 1)) / 2;
    const end = isOnLastAsk ? deadline + LAST_ANSWER_MS : deadline;
    return isOnFirstAsk ? Math.max(end, arrivedAt + SILENCE_MS * asks) : end;
  }

  /** Tokens are taken when the store is asked, so the model's count is too low, and it cannot tell whose turn it is. */
  #isQuotaUnknown({ level: { root } }) {
    return (
      root.isClustered &&
      this.levels.some((level) => level.root === root && (level.bucket ?? level.tenants?.haveQuotas))
    );
  }

  #checkClusteredStart(call) {
    const { store } = this;
    const { id, weight } = call;
    if (!this.changedWhileAsking && !tenantHasSlots(call))
      this.require(false, `call ${id} passed its tenant's limit`);
    for (const level of call.path) {
      // Calls start in the order of the store's answers, so a later critical call may be running already.
      const fits =
        level.isAdaptive || level.children.length > 0
          ? level.active + weight <= level.max
          : hasSlots({ ...call, rank: 0 }, level);
      if (level.enforces && !fits && !this.changedWhileAsking)
        this.require(false, `call ${id} overfilled ${level.name}`);
      if (level.cluster === undefined) continue;
      const withoutLease = level.active + weight - store.leased(level.name);
      if (withoutLease <= 0) continue;
      this.seen.add('ran-without-store');
      level.highestWithoutStore = Math.max(
        level.highestWithoutStore,
        level.cluster.onUnavailable.maxConcurrentCalls ?? 0,
      );
      if (!store.hasFailed || (withoutLease > level.highestWithoutStore && !this.changedWhileAsking))
        this.require(false, `call ${id} started with no lease of ${level.name}`);
    }
  }

  #leaveQueue(call) {
    remove(this.waiters, call);
    remove(call.level.waiters, call);
    for (const { contenders } of call.path) remove(contenders, call);
  }
}
