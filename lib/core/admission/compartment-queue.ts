import { asChecked, type Check, type CompartmentLimits } from '../limits/compartment-limits.js';
import type { Block } from '../limits/limit.js';
import { FULL, PARENT_FULL } from '../limits/slots.js';
import { TenantSlots } from '../limits/tenant-slots.js';
import { anyTenantHas, type TenantTable } from '../limits/tenant-table.js';
import { isBacklog, PRIORITIES, type Call } from '../model/call.js';
import type { RejectionReason } from '../model/exceptions.js';
import { FairQueue, type QueueHost, type TenantQueue } from '../queue/fair-queue.js';
import { BACKLOG, INNER, keyOf, QUEUES_PER_LEVEL, REQUESTS } from '../queue/keys.js';
import { policyFor, type QueuePolicy } from '../queue/policy.js';
import { itemsOf } from '../queue/rotation.js';
import { Shares } from '../queue/shares.js';
import { TenantTimers } from '../queue/tenant-timers.js';
import type { Settings } from '../config/settings.js';
import type { Saturation } from '../stats/saturation.js';
import { now } from '../util/clock.js';
import { Timer } from '../util/timer.js';
import type { Dispatchable, Scheduler } from './scheduler.js';
import { WaiterSet, type QueuedCall } from './waiter-set.js';

/** The limit that keeps a call from starting now, and whom it blocks: the call, or a waiter ahead of it. */
interface Blocker {
  check: Check;
  call: Call;
}

/** Decides which of the waiters that need one compartment starts next. */
export class CompartmentQueue implements QueueHost<QueuedCall>, Dispatchable {
  /** Waiters that need this compartment: its own, and those of its descendants. */
  waiting = 0;
  isScheduled = false;
  policy!: QueuePolicy;
  readonly shares = new Shares(() => this.queues.forEach((queue) => queue?.updateRotations()));
  /** Undefined without `partitions`. */
  tenants: TenantTable | undefined;
  readonly reservingChildren = new Set<CompartmentQueue>();
  readonly waiters: WaiterSet;
  maxQueuedCalls = 0;
  private parent: CompartmentQueue | undefined;
  private readonly children = new Set<CompartmentQueue>();
  /** This queue, then each ancestor's. */
  private lineage: CompartmentQueue[] = [];
  /** By `keyOf`. */
  queues: (FairQueue<QueuedCall> | undefined)[] = [];
  /** For a limit that time lifts, such as a quota. */
  private readonly timer = new Timer(() => this.dispatchNow());
  private readonly tenantTimers = new TenantTimers((time) =>
    this.scheduler.run(() => this.wakeDueTenants(time)),
  );
  /** Kept by the top of a hierarchy: the queues that are letting a tenant back in. */
  readonly waking = new Set<CompartmentQueue>();
  private backlogStartedLast = false;

  constructor(
    private readonly limits: CompartmentLimits,
    private readonly saturation: Saturation,
    private readonly scheduler: Scheduler,
  ) {
    this.waiters = new WaiterSet(limits, this);
  }

  configure(settings: Settings, parent: CompartmentQueue | undefined): void {
    this.parent?.children.delete(this);
    this.parent?.reservingChildren.delete(this);
    parent?.children.add(this);
    if (settings.reservedCalls > 0) parent!.reservingChildren.add(this);
    this.parent = parent;
    this.maxQueuedCalls = settings.maxQueuedCalls;
    const lineage = [this, ...(parent?.lineage ?? [])];
    // The queues are linked to those above. Ancestors change only while nothing waits.
    if (
      lineage.length !== this.lineage.length ||
      lineage.some((level, index) => level !== this.lineage[index])
    )
      this.queues = [];
    this.lineage = lineage;
    this.policy = policyFor(settings, this.waiters);
    const tenants = (this.tenants = this.limits.own.find((limit) => limit instanceof TenantSlots)?.table);
    const ofTenants = anyTenantHas('share', tenants?.settings) ? tenants!.shareOf.bind(tenants) : undefined;
    this.shares.configure(settings, ofTenants, parent?.shares);
    for (const queue of this.queues) queue?.wakeAll();
  }

  /** Its running calls must be reported to `hold`. */
  get countsTime(): boolean {
    return this.shares.countsTime;
  }

  /** With `countsTime`, for a call that has just taken its limits. Call the result when it gives them back. */
  hold(call: Call): (() => void) | undefined {
    if (call.sharedLevels > this.depth) return undefined;
    return this.queueAt(keyOf(call)).hold(call, {
      id: call.partition,
      share: this.shares.of(call.partition),
    });
  }

  /** The tenant has other limits now. */
  reviewTenant(partition: string | undefined): void {
    for (const waiters of this.queuesOf(partition)) waiters.owner.updateShare(waiters);
    for (const waiter of this.waitersOf(partition)) waiter.checkSize();
    this.wakeTenant(partition);
  }

  /** Refuses the tenant's waiters that need this compartment, except for jobs. */
  refuseTenant(partition: string | undefined, block: Block): void {
    for (const waiter of this.waitersOf(partition)) if (waiter.call.waiting !== 'job') waiter.refuse(block);
  }

  waitersOf(partition: string | undefined): QueuedCall[] {
    return this.queuesOf(partition).flatMap(itemsOf);
  }

  /** The tenant's queues, here and below, that need the compartment at `depth`. */
  private queuesOf(partition: string | undefined, depth = this.depth): TenantQueue<QueuedCall>[] {
    if (this.waiting === 0) return [];
    return this.queues
      .slice(0, (depth + 1) * QUEUES_PER_LEVEL)
      .flatMap((queue) => PRIORITIES.flatMap((_, priority) => queue?.waitersOf(partition, priority) ?? []))
      .concat([...this.children].flatMap((child) => child.queuesOf(partition, depth)));
  }

  /** `inOrder` is for a waiter that was asking a store while later ones joined. */
  add(waiter: QueuedCall, inOrder: boolean): void {
    const { call } = waiter;
    this.waiters.add(waiter);
    this.count(call, 1);
    if (inOrder) this.queueAt(keyOf(call)).addInOrder(waiter, false);
    else this.queueAt(keyOf(call)).add(waiter);
    if (this.isFull) this.updateSaturation();
    else this.scheduler.dispatch(this);
  }

  /** The waiter has its turn. It still counts as waiting, and keeps its deadline, until `remove`. */
  serve(waiter: QueuedCall): void {
    waiter.tenantQueue!.owner.serve(waiter);
    // It may take the room of a nested call that holds others back at a level which has had its dispatch.
    if (this.parent !== undefined) this.scheduler.dispatch(this);
  }

  /** Gives a waiter back the turn that it could not use. */
  putBack(waiter: QueuedCall): void {
    this.queueAt(keyOf(waiter.call)).addInOrder(waiter, true);
  }

  /** The waiter gets no turn until `putBack`. It still counts as waiting, and keeps its deadline. */
  setAside(waiter: QueuedCall): void {
    this.endTurns(waiter);
    // The tenant's other calls may have been leaving tokens for it.
    for (const level of this.levelsOf(waiter.call)) level.wakeTenant(waiter.call.partition);
  }

  private endTurns(waiter: QueuedCall): void {
    if (waiter.tenantQueue === undefined) return;
    waiter.tenantQueue.owner.remove(waiter);
    this.scheduler.dispatch(this);
  }

  remove(waiter: QueuedCall): void {
    this.endTurns(waiter);
    if (!this.waiters.has(waiter)) return;
    this.waiters.remove(waiter);
    this.count(waiter.call, -1);
    if (this.waiters.size === 0) this.saturation.noteWaiters(false);
  }

  /** The waiter that a call which fits must still let go first, with the limit of both that it waits for. */
  private waiterAhead(call: Call, isQueued: boolean): Blocker | undefined {
    const key = keyOf(call);
    const ownQueue = this.queues[key]?.waitersOf(call.partition, call.priorityIndex);
    const sameTenant = ownQueue?.head.call;
    const own = sameTenant && this.limits.blockingCheck(sameTenant);
    if (own?.limit.perTenant && !own.limit.perFlow) return { check: own, call: sameTenant! };
    let child: CompartmentQueue | undefined;
    for (const level of this.levelsOf(call)) {
      const claimed =
        this.claimAhead(level, call, ownQueue) ??
        (sameTenant && this.claimAhead(level, sameTenant, ownQueue));
      if (claimed !== undefined) return claimed;
      // A newcomer within its reservation passes the queue. A waiter does only as its compartment's next.
      const passes = !isQueued && child?.fitsReservation(call.weight) === true;
      const turn = level.waiting > 0 && !passes ? level.queues[key]?.turn() : undefined;
      if (turn !== undefined && turn.call.priorityIndex <= call.priorityIndex) {
        const check = (turn.tenantQueue!.owner.host as CompartmentQueue).shortageAt(level.depth, turn.call);
        if (check !== undefined) return { check, call: turn.call };
      }
      child = level;
    }
    return undefined;
  }

  /** The tenant's quota at a level, if it has too few tokens for the call beside those that earlier waiters claim. */
  private claimAhead(
    { queues, limits }: CompartmentQueue,
    given: Call,
    ownQueue: TenantQueue<QueuedCall> | undefined,
  ): Blocker | undefined {
    const call = queues[keyOf(given)]?.claims.addTo(given, ownQueue) ?? given;
    const check = call === given ? undefined : limits.tenantCheckOf(call);
    return check && { check, call };
  }

  blockerOf(call: Call, isQueued: boolean): Blocker | undefined {
    const check = this.limits.blockingCheck(call);
    return check === undefined ? this.waiterAhead(call, isQueued) : { check, call };
  }

  blockOf(call: Call): Block | undefined {
    const block = this.limits.blockOf(call);
    const blocker = block === undefined && this.isWaitedFor ? this.blockerOf(call, false) : undefined;
    if (blocker === undefined) return block;
    const { check } = blocker;
    const itsBlock = check.limit.check(asChecked(check, blocker.call));
    if (itsBlock !== FULL && itsBlock !== PARENT_FULL) return itsBlock;
    return check.owner === this.limits ? FULL : PARENT_FULL;
  }

  /** Whether anybody waits here or for an ancestor. */
  get isWaitedFor(): boolean {
    return this.waiting > 0 || this.parent?.isWaitedFor === true;
  }

  /** On a busy event loop, newcomers would otherwise take each token before the waiters' timer fires. */
  catchUp(): void {
    if (this.isWaitedFor) this.startDueWaiters();
  }

  private startDueWaiters(): void {
    this.scheduler.flush();
    // An adaptive queue changes its order by the clock, which can also give the turn to a waiter that fits.
    if (this.parent !== undefined) for (const queue of this.queues) queue?.rejoinParent();
    const requests = this.queues[this.depth * QUEUES_PER_LEVEL + REQUESTS];
    const hasFittingTurn = !this.isFull && requests?.offer() !== undefined;
    if (this.timer.isOverdue || this.tenantTimers.isOverdue || hasFittingTurn) this.dispatchNow();
    for (const limit of this.limits.own) limit.catchUp?.();
    this.parent?.startDueWaiters();
  }

  dispatchNow(): void {
    this.scheduler.run(() => {
      this.wakeDueTenants(now());
      this.scheduler.dispatch(this);
    });
  }

  /** Those of the ancestors too, or a waiter whose timer fires first would take every token that they wait for. */
  private wakeDueTenants(time: number): void {
    for (const level of this.lineage)
      for (const partition of level.tenantTimers.takeDue(time)) level.wakeTenant(partition);
  }

  /** Starts every waiter that a change here has made room for. Only the scheduler calls it. */
  dispatch(): void {
    // Lower levels first: their queues hold nested calls, which keep a parent's slot taken for as long as they wait.
    for (const level of this.lineage) {
      if (level.waiting === 0) continue;
      if (level.parent !== undefined) for (const queue of level.queues) queue?.rejoinParent();
      for (let waiter = level.next(this); waiter !== undefined; waiter = level.next(this)) waiter.onTurn();
    }
    this.continueWaking();
    this.updateSaturation();
  }

  wakeTenant(partition: string | undefined, keepsTurn = false): void {
    for (const queue of this.queues) {
      queue?.wakeTenant(partition, keepsTurn);
      if (queue?.parked.isWaking) this.ancestorAt(0).waking.add(this);
    }
    this.scheduler.dispatch(this);
  }

  /** A waiter that its own tenant's limit blocks could not use more capacity. */
  updateSaturation(): void {
    if (this.waiters.size === 0) return;
    if (this.limits.isPaused) return this.saturation.noteWaiters(false);
    const hasTurn = (queue: FairQueue<QueuedCall> | undefined): boolean => queue?.turn() !== undefined;
    const { uses, host } = this.limits;
    const isPaced = host.cpu?.pace !== undefined;
    this.saturation.noteWaiters(!uses.tenants || isPaced || this.queues.some(hasTurn));
  }

  /** Tells the limits when the last waiter has gone. */
  noteIfEmpty(): void {
    if (this.waiting > 0) return;
    this.timer.stop();
    this.tenantTimers.clear();
    for (const limit of this.limits.own) limit.onQueueEmpty?.();
  }

  /** This compartment and each ancestor that the call takes a slot of. */
  levelsOf({ sharedLevels }: Call): CompartmentQueue[] {
    return sharedLevels === 0 ? this.lineage : this.lineage.slice(0, -sharedLevels);
  }

  get depth(): number {
    return this.limits.depth;
  }

  get hasTenantLimits(): boolean {
    return this.limits.uses.tenants;
  }

  get isFull(): boolean {
    return this.limits.slots.isFull;
  }

  /** It also sets the timer for a block that time will end. */
  blocksTenant(call: Call): RejectionReason | undefined {
    const { limits } = this;
    const block = limits.tenantBlockOf(call);
    if (block === undefined) return undefined;
    let ms = 0;
    for (const check of limits.checks) {
      const { limit, owner } = check;
      // Pacing wakes its own flows, the lightest first.
      if (owner === limits && limit.perTenant && !limit.perFlow)
        ms = Math.max(ms, limit.msUntilRoom?.(asChecked(check, call)) ?? 0);
    }
    if (ms > 0) this.tenantTimers.fireBy(call.partition, now() + ms);
    return block.reason;
  }

  fitsAt(depth: number, call: Call): boolean {
    return this.shortageAt(depth, call) === undefined;
  }

  /** It also sets the timer for a shortage that time will end. */
  private shortageAt(depth: number, call: Call): Check | undefined {
    const check = this.limits.shortageAt(depth, call);
    const ms = check?.limit.msUntilRoom?.(asChecked(check, call)) ?? 0;
    if (ms > 0) this.ancestorAt(depth).timer.fireBy(now() + ms);
    return check;
  }

  fitsReservation(weight: number): boolean {
    return this.limits.parentSlots!.fitsReservation(weight);
  }

  queueAt(key: number): FairQueue<QueuedCall> {
    const isTop = key >= this.depth * QUEUES_PER_LEVEL;
    return (this.queues[key] ??= new FairQueue(this, key, isTop ? undefined : this.parent!.queueAt(key)));
  }

  /** The next waiter that fits, of those that need nothing above this compartment. */
  next(origin: CompartmentQueue): QueuedCall | undefined {
    if (this.isFull) return undefined;
    const first = this.depth * QUEUES_PER_LEVEL;
    const { queues } = this;
    if (this.limits.requestShare.waiting === 0) return queues[first + REQUESTS]?.offer();
    // Inner calls come before the rest of the backlog, since they keep other slots taken while they wait.
    const order = origin.isBacklogsTurn ? [INNER, BACKLOG, REQUESTS] : [REQUESTS, INNER, BACKLOG];
    for (const offset of order) {
      const waiter = queues[first + offset]?.offer();
      if (waiter === undefined) continue;
      for (const level of origin.levelsOf(waiter.call)) level.backlogStartedLast = offset !== REQUESTS;
      return waiter;
    }
    return undefined;
  }

  /** Where both wait, the side that holds fewer slots goes first, and they alternate while they are level. */
  private get isBacklogsTurn(): boolean {
    const { requestShare, slots } = this.limits;
    const isContested = requestShare.waiting > 0 && this.waiting > requestShare.waiting;
    if (!isContested) return this.parent?.isBacklogsTurn ?? false;
    const lead = requestShare.held * 2 - slots.active;
    return lead < 0 || (lead === 0 && !this.backlogStartedLast);
  }

  /** Room may have appeared anywhere in the hierarchy, so its top keeps the compartments that are waking a tenant. */
  private continueWaking(): void {
    const waking = this.ancestorAt(0).waking;
    if (waking.size === 0) return;
    for (const level of waking) {
      for (const queue of level.queues) if (queue?.continueWaking()) this.scheduler.dispatch(level);
      if (!level.queues.some((queue) => queue?.parked.isWaking)) waking.delete(level);
    }
  }

  private ancestorAt(depth: number): CompartmentQueue {
    return this.lineage[this.depth - depth]!;
  }

  private count(call: Call, change: 1 | -1): void {
    this.waiting += change;
    if (isBacklog(call)) this.limits.requestShare.countWaiter(change);
    for (const limit of this.limits.own) limit.countWaiter?.(call, change);
    this.noteIfEmpty();
    if (this.depth > call.sharedLevels) this.parent!.count(call, change);
  }
}
