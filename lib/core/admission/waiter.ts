import { AsyncResource } from 'node:async_hooks';
import { either, type Cancellation } from '../util/cancellation.js';
import { isInBurst } from '../event-loop/bursts.js';
import { TOO_LARGE } from '../limits/compartment-limits.js';
import type { Block } from '../limits/limit.js';
import { EVENT_LOOP_BUSY } from '../limits/pacer.js';
import { FULL, PARENT_FULL } from '../limits/slots.js';
import { isBacklog, type Waiting } from '../model/call.js';
import type { BulkheadFullException } from '../model/exceptions.js';
import type { TenantQueue } from '../queue/fair-queue.js';
import { now } from '../util/clock.js';
import { rejecting } from '../util/promises.js';
import { ActivePermit } from './active-permit.js';
import { cutToFit } from './build-call.js';
import type { NestedCall } from './call-context.js';
import type { QueuedCall } from './waiter-set.js';
import { DEADLINE_EXCEEDED, enforcedDeadline, isLate } from './deadline.js';
import { deadlocksOf, type InnerWaiter } from './deadlocks.js';
import { CLOSED, type CompartmentNode } from './node.js';
import { takeRemoteLimits } from './remote.js';
import { run, type Start } from './run.js';
import { noteAbort } from './timeout-signals.js';

/** How long past its wait a store may take to grant a waiter's slots. */
const LAST_ANSWER_MS = 100;

/** Counts a call whose caller gave up before it was admitted, and returns `reason`. */
export function noteCancel(
  node: CompartmentNode,
  call: NestedCall,
  reason: unknown,
  arrivedAt?: number,
): unknown {
  noteAbort(node.name, reason);
  node.counters.cancelled(call, arrivedAt);
  return reason;
}

/** For a call that has its slots and has not started. Counts and gives its refusal, if its deadline has passed. */
export function refuseIfLate({ node, call }: ActivePermit, waitedMs = 0): BulkheadFullException | undefined {
  if (!isLate(node, call)) return undefined;
  node.counters.rejected(call, DEADLINE_EXCEEDED.reason, waitedMs);
  return node.rejection(call, DEADLINE_EXCEEDED, waitedMs);
}

/**
 * The limit that an override has made too small for a waiter. Meanwhile it has no turn, and so holds back nobody. It is
 * no field, since every waiter would pay for that.
 */
const keptOutBy = new WeakMap<Waiter, Block>();

/**
 * A call that could not start at once. It is an `AsyncResource`, so that it starts in its caller's async context.
 * Its methods run within `scheduler.run`, unless they say otherwise.
 */
export class Waiter extends AsyncResource implements QueuedCall, InnerWaiter {
  previous: QueuedCall | undefined = undefined;
  next: QueuedCall | undefined = undefined;
  tenantQueue: TenantQueue<QueuedCall> | undefined = undefined;
  hasDeadline = false;
  readonly arrivedAt = now();
  readonly maxWaitMs: number;
  private stopListening: (() => void) | undefined = undefined;
  /** What it came to wait for, or last asked a store for. */
  private lastBlock = FULL;

  constructor(
    readonly node: CompartmentNode,
    public call: NestedCall,
    private readonly start: Start,
    readonly releasesItself: boolean,
    /** Undefined once the call is settled. A refusal resolves with `rejecting`, which saves a closure. */
    private resolve: ((result: unknown) => void) | undefined,
  ) {
    super('Bulkhead');
    this.maxWaitMs = node.queue.policy.maxWaitMs(call);
  }

  /** It has taken its local limits and must ask a store, or something blocks it. */
  arrive(attempt: ActivePermit | Block): void {
    const { call } = this;
    const cancellation = this.endsBeforeDeadline ? call.cancellation : this.cancellation;
    // The call that it runs inside may end first, and the slots that they share must outlast it.
    call.enclosing?.retain();
    if (attempt instanceof ActivePermit) this.proceed(attempt);
    else {
      this.lastBlock = attempt;
      this.enqueue(false);
    }
    if (cancellation !== undefined) this.listenTo(cancellation);
  }

  onTurn(): void {
    const { node, call } = this;
    const refusal = isLate(node, call) ? DEADLINE_EXCEEDED : node.limits.refusalOf(call);
    if (refusal === undefined) this.takeLimits(false);
    else this.refuse(refusal);
  }

  /** With `force`, it starts over the limit. */
  takeLimits(force: boolean): ActivePermit {
    const { node } = this;
    node.queue.serve(this);
    const permit = ActivePermit.take(node, this.call, node.timeOfCall());
    this.proceed(permit, force);
    return permit;
  }

  /** Called from a timer, outside `scheduler.run`. */
  onDeadline(time: number): void {
    const { node } = this;
    // Its tokens may have arrived in the same moment.
    if (node.limits.uses.cost || node.limits.uses.pause) node.queue.dispatchNow();
    if (node.cpu !== undefined) node.queue.catchUp();
    if (!this.hasDeadline) return;
    node.context.scheduler.run(() => {
      const isAsking = !this.tenantQueue && !keptOutBy.has(this);
      if (isAsking) return this.awaitLastAnswer();
      const waiting = this.tenantQueue && this.waitingPastDeadline;
      if (waiting === undefined) return this.refuse(undefined, time);
      node.queue.remove(this);
      this.call = { ...this.call, waiting, isInner: waiting === 'field' && this.call.holders.length > 0 };
      this.enqueue(false);
    });
  }

  checkSize(): void {
    const { node, call, tenantQueue } = this;
    const block = call.waiting === 'job' ? undefined : node.limits.sizeBlockOf(call);
    if (block === TOO_LARGE) return this.refuse(block);
    // One that is asking a store has taken its slots at its present weight.
    if (tenantQueue === undefined && !keptOutBy.has(this)) return;
    if (call.waiting === 'job') this.call = cutToFit(node, call);
    else if (block !== undefined) node.queue.setAside(this);
    else if (tenantQueue === undefined) node.queue.putBack(this);
    if (block === undefined) keptOutBy.delete(this);
    else keptOutBy.set(this, block);
  }

  refuse(given?: Block, time = now()): void {
    const { node, call } = this;
    const block = isLate(node, call) ? DEADLINE_EXCEEDED : (given ?? this.block);
    const waitedMs = Math.round(time - this.arrivedAt);
    // Before it leaves, so that saturation goes on without a break.
    node.noteRefusal(call, block);
    // Counted as waiting, it would be ahead of itself in the quota's estimate of when to retry.
    node.queue.remove(this);
    this.fail(node.rejection(call, block, waitedMs), () =>
      node.counters.rejected(call, block.reason, waitedMs),
    );
  }

  /** How it goes on waiting when its time is up, if it does. */
  private get waitingPastDeadline(): Waiting | undefined {
    const { node, call } = this;
    // Another field of its request has had a slot meanwhile.
    if (call.group?.waitingIn(node) === 'field') return 'field';
    // A job's worker, which only pacing has held for longer than was expected.
    const isWorker = isInBurst(call) && !call.isRequest && !node.cpu!.isFlooded;
    return isWorker && this.block === EVENT_LOOP_BUSY ? 'item' : undefined;
  }

  private get cancellation(): Cancellation | undefined {
    const { node, call } = this;
    return either(either(call.cancellation, call.group?.cancellation), enforcedDeadline(node, call));
  }

  /** Its deadline then needs no timer. A group, a store or pacing may keep it waiting past `maxWaitMs`. */
  private get endsBeforeDeadline(): boolean {
    const { deadline, waiting, group } = this.call;
    const isBounded =
      waiting === 'bounded' && group === undefined && !isInBurst(this.call) && !this.node.limits.uses.remote;
    return isBounded && (deadline === undefined || this.arrivedAt + this.maxWaitMs < deadline.at);
  }

  private get block(): Block {
    // Out of its tenant's queue, it is asking the store. In it, its tokens may have come in this very moment.
    return keptOutBy.get(this) ?? (this.tenantQueue && this.node.queue.blockOf(this.call)) ?? this.lastBlock;
  }

  private listenTo(cancellation: Cancellation): void {
    const { node, call } = this;
    const cancel = (reason: unknown): void => {
      if (!isLate(node, call)) this.fail(reason, () => noteCancel(node, call, reason, this.arrivedAt));
      else if (this.resolve !== undefined) this.refuse();
    };
    try {
      this.stopListening = cancellation.onAbort(() =>
        node.context.scheduler.run(() => cancel(cancellation.reason)),
      );
      if (cancellation.aborted) cancel(cancellation.reason);
    } catch (error) {
      cancel(error);
    }
  }

  private enqueue(inOrder: boolean): void {
    const { node, call } = this;
    const { group } = call;
    node.queue.add(this, inOrder);
    if (call.waiting !== 'job') this.checkSize();
    if (this.tenantQueue === undefined) return;
    node.claimRoom(call, true);
    if (group === undefined || !isBacklog(call)) return;
    const block = node.lineage.at(-1)!.slots.active === 0 ? node.limits.blockOf(call) : undefined;
    if (block === FULL || block === PARENT_FULL) {
      const message = `Events or jobs wait in '${node.name}', which has no slot for them: its limit is 0, or all are reserved.`;
      node.context.log.write('warn', message);
    }
    if (call.isInner || group.acquired.size > 0) deadlocksOf(node.context).watch(this);
    node.context.scheduler.defer(() => group.onWait?.(this.maxWaitMs, () => this.resolve !== undefined));
  }

  /** It has its local limits. */
  private proceed(permit: ActivePermit, force = false): void {
    if (!this.node.limits.uses.remote) return this.startSoon(permit);
    const options = {
      canWait: this.call.waiting !== 'bounded' || this.maxWaitMs > 0,
      force,
      isWanted: () => this.resolve !== undefined,
    };
    this.lastBlock = takeRemoteLimits(permit, options, (block) => this.afterRemote(permit, block));
  }

  /** Its turn came in time, so the answer still counts. In a long queue every turn comes this late. */
  private awaitLastAnswer(): void {
    const { queue, context } = this.node;
    queue.remove(this);
    // Tokens that nobody takes are lost, so a slow store would leave the quota unspent.
    if (this.lastBlock.isTimed) return;
    const giveUp = (): void => this.resolve && context.scheduler.run(() => this.refuse());
    setTimeout(giveUp, LAST_ANSWER_MS).unref();
  }

  private afterRemote(permit: ActivePermit, remoteBlock: Block | undefined): void {
    const { node, call } = this;
    const block = node.isClosedTo(call) ? CLOSED : remoteBlock;
    if (this.resolve !== undefined && block === undefined) return this.startSoon(permit);
    permit.undo();
    if (this.resolve !== undefined) this.afterRemoteRefusal(block!);
    for (const level of node.queue.levelsOf(call)) level.noteIfEmpty();
  }

  private afterRemoteRefusal(remoteBlock: Block): void {
    const { node, call } = this;
    if (node.queue.waiters.has(this)) {
      node.queue.putBack(this);
      return this.checkSize();
    }
    // Now that the store is known to be down, `onUnavailable` decides.
    const block = remoteBlock.reason === 'store-unavailable' ? node.blockOf(call) : remoteBlock;
    if (block === undefined) return this.proceed(ActivePermit.take(node, call, now()));
    const isOverdue = call.waiting === 'bounded' && now() >= this.arrivedAt + this.maxWaitMs;
    const refusal = isOverdue ? block : node.queue.waiters.refusalOf(call, block);
    if (refusal !== undefined) return this.refuse(refusal, this.maxWaitMs > 0 ? now() : this.arrivedAt);
    this.enqueue(true);
    if (call.waiting === 'job') this.checkSize();
  }

  private startSoon(permit: ActivePermit): void {
    const resolve = this.settle();
    this.node.context.scheduler.defer(() => resolve(this.runInAsyncScope(() => this.begin(permit))));
  }

  private begin(permit: ActivePermit): unknown {
    const { node, call, arrivedAt, cancellation } = this;
    try {
      this.stopListening?.();
      // An earlier waiter's work may have aborted it, or run past its deadline, since its turn came.
      if (cancellation?.aborted) throw cancellation.reason;
    } catch (reason) {
      permit.undo();
      const late = refuseIfLate(permit, Math.round(now() - arrivedAt));
      return Promise.reject(late ?? noteCancel(node, call, reason, arrivedAt));
    }
    permit.begin(arrivedAt);
    try {
      return this.releasesItself ? run(permit, this.start) : this.start(permit);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  private fail(error: unknown, record: () => void): void {
    if (this.resolve === undefined) return;
    const resolve = this.settle();
    this.node.context.scheduler.defer(() => {
      resolve(rejecting(error));
      this.runInAsyncScope(record);
      this.stopListening?.();
    });
  }

  /** Leaves the queue, and returns the function that settles the caller's promise. From here on nothing else can. */
  private settle(): (result: unknown) => void {
    const { node, call } = this;
    const resolve = this.resolve!;
    this.resolve = undefined;
    node.queue.remove(this);
    if (call.group !== undefined) deadlocksOf(node.context).unwatch(this);
    call.enclosing?.unref();
    return resolve;
  }
}
