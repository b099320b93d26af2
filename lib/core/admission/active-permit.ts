import { checkCost } from '../config/call-options.js';
import type { Trace } from '../event-loop/account.js';
import { BulkheadTimeoutException } from '../model/exceptions.js';
import { applies, type Check } from '../limits/compartment-limits.js';
import { isBacklog } from '../model/call.js';
import { isCausedByAbort, judge, statusOfResponse, type Failure } from '../model/outcome.js';
import type { Permit } from '../model/permit.js';
import type { StartBucket } from '../stats/running-calls.js';
import { either, type Cancellation } from '../util/cancellation.js';
import { now } from '../util/clock.js';
import { discardResult } from '../util/discard-result.js';
import { PLAIN_CALL } from './build-call.js';
import {
  contextOf,
  currentContext,
  runInContext,
  type EnclosingCall,
  type NestedCall,
} from './call-context.js';
import { enforcedDeadline } from './deadline.js';
import type { CompartmentNode, ShadowCall } from './node.js';
import { explainOwnRefusal } from './own-refusal.js';
import { obeyRetryAfter } from './pausing.js';
import { noteAbort } from './timeout-signals.js';

/** What only some calls need, kept apart so that the others allocate less. */
class Extras {
  controller?: AbortController;
  abortedWith?: { reason: unknown };
  stopListening?: () => void;
  timer?: NodeJS.Timeout;
  timeout?: BulkheadTimeoutException;
  onTimeout?: (error: BulkheadTimeoutException) => void;
  failure?: Failure;
  /** What each limit's `take` returned. Undefined once the outcome is recorded. */
  holds?: unknown[];
  cost?: number;
  leases?: { release: () => void; addCost: ((tokens: number) => void) | undefined }[];
  shadowCall?: ShadowCall;
  trace?: Trace;
  /** Nested calls and open responses that keep the slot taken. */
  sharers = 0;
}

/** Stands for the limits of a permit from the fast path. */
const ONLY_A_SLOT: readonly Check[] = [];

const NO_OUTCOME: Failure = { error: undefined, cancelled: true };

/** A permit from the inside. Its life is `take`, `begin`, the work, and `release`. */
export class ActivePermit implements Permit, EnclosingCall {
  // Declared and then assigned, because class fields make the constructor too large to inline.
  declare readonly node: CompartmentNode;
  declare readonly call: NestedCall;
  /** The limits as they were when it took them. */
  declare private readonly checks: readonly Check[];
  declare private readonly bucket: StartBucket;
  declare private released: boolean;
  declare private maybeExtras: Extras | undefined;

  private constructor(node: CompartmentNode, call: NestedCall, time: number, checks: readonly Check[]) {
    this.node = node;
    this.call = call;
    this.checks = checks;
    this.bucket = node.running.join(time);
    this.released = false;
    this.maybeExtras = undefined;
  }

  /** Takes every limit, with no check. */
  static take(node: CompartmentNode, call: NestedCall, time: number): ActivePermit {
    const permit = new ActivePermit(node, call, time, node.limits.checks);
    const holds = node.limits.uses.outcomes ? (permit.extras.holds = [] as unknown[]) : undefined;
    for (const check of permit.checks) {
      const hold = applies(check, call) ? check.limit.take?.(call) : undefined;
      holds?.push(hold);
    }
    const stopCounting = node.queue.countsTime ? node.queue.hold(call) : undefined;
    if (stopCounting !== undefined) permit.addLease(stopCounting);
    if (isBacklog(call)) permit.countBacklog(call.weight);
    call.enclosing?.retain();
    call.group?.onTake?.(permit);
    return permit;
  }

  /** All that `take` and `begin` come to on the fast path. */
  static takeSlot(node: CompartmentNode, call: NestedCall): ActivePermit {
    const time = node.timeOnFastPath();
    node.traffic.noteArrival(time);
    node.slots.active += call.weight;
    node.counters.totals.admitted++;
    if (call.partition !== undefined) node.counters.tenants.start(call.partition, call.weight, time);
    return new ActivePermit(node, call, time, ONLY_A_SLOT);
  }

  /** The work is about to start. `arrivedAt` is given for a call that waited. */
  begin(arrivedAt?: number): void {
    const { node, call } = this;
    const { maxCallDuration } = node.settings;
    if (node.shadow !== undefined) this.extras.shadowCall = node.shadow.follow(node, call);
    if (maxCallDuration !== undefined && node.slots.enforces)
      this.extras.timer = setTimeout(() => this.timeOut(maxCallDuration), maxCallDuration);
    call.group?.onStart?.(node);
    if (call.partition !== undefined)
      node.counters.tenants.start(call.partition, this.ownSlots, this.bucket.startedAt);
    node.counters.admitted(call, arrivedAt);
  }

  /** Runs the work so that calls made inside it take its tenant and priority, and can share its slots. */
  enclose<T>(work: (permit: ActivePermit) => T): T {
    return this.call === PLAIN_CALL && !this.node.enclosesEveryCall ? work(this) : this.enter(work);
  }

  /** The work has returned `value`. Call it before `release`. */
  succeed(value: unknown): void {
    if (this.maybeExtras !== undefined || this.node.obeysRetryAfter) this.judgeResult(value);
  }

  fail(error: unknown): void {
    const { node, call, extras } = this;
    if (extras.failure !== undefined) return;
    explainOwnRefusal(this, error);
    this.obey(error);
    const cancelled = this.isCancel(error);
    extras.failure = { error, cancelled };
    if (!extras.timeout || cancelled) return;
    node.context.log.write(
      'error',
      `A call in '${node.name}' failed after its caller was told that it timed out.`,
      error,
    );
    node.counters.failedAfterTimeout(call, error);
  }

  release(): void {
    if (this.released) return;
    this.released = true;
    this.call.deadline?.end();
    if (this.checks === ONLY_A_SLOT && this.maybeExtras === undefined && this.node.canUseFastPath)
      this.releaseSlot();
    else if (!this.holdsSlots) this.end();
    // Its own work has ended in time, although a nested call keeps the slot.
    else clearTimeout(this.extras.timer);
  }

  [Symbol.dispose](): void {
    this.release();
  }

  get signal(): AbortSignal {
    const { extras } = this;
    if (extras.controller === undefined) {
      extras.controller = new AbortController();
      const { cancellation } = this;
      if (extras.abortedWith) extras.controller.abort(extras.abortedWith.reason);
      else if (cancellation?.aborted) this.abort(cancellation.reason);
      else if (this.holdsSlots)
        extras.stopListening = cancellation?.onAbort(() => this.abort(cancellation.reason));
    }
    return extras.controller.signal;
  }

  get cancellation(): Cancellation | undefined {
    return either(this.call.cancellation, enforcedDeadline(this.node, this.call));
  }

  get holdsSlots(): boolean {
    return !this.released || (this.maybeExtras !== undefined && this.maybeExtras.sharers > 0);
  }

  get hasTimeout(): boolean {
    return this.maybeExtras?.timer !== undefined;
  }

  /** Set once `maxCallDuration` has passed. */
  get timeout(): BulkheadTimeoutException | undefined {
    return this.maybeExtras?.timeout;
  }

  setCost(cost: number): void {
    checkCost(cost);
    const { node, extras } = this;
    const change = cost - (extras.cost ?? this.call.cost);
    extras.cost = cost;
    extras.shadowCall?.setCost(cost);
    node.context.scheduler.run(() => {
      this.addCost(change);
      node.context.scheduler.dispatch(node.queue);
    });
  }

  /** The caller lost interest before the work had an outcome. */
  abandon(): void {
    this.extras.failure ??= NO_OUTCOME;
  }

  /** It had begun, and has just been counted as refused or cancelled. For its tenant that is still one call. */
  noteNeverRan(): void {
    const { partition } = this.call;
    if (partition !== undefined) this.node.counters.tenants.uncount(partition);
  }

  retain(): void {
    this.extras.sharers++;
  }

  unref(): void {
    this.extras.sharers--;
    if (!this.holdsSlots) this.end();
  }

  abort(reason: unknown): void {
    const { deadline } = this.call;
    if (deadline?.aborted && reason === deadline.reason) noteAbort(this.node.name, reason);
    this.extras.abortedWith ??= { reason };
    this.extras.controller?.abort(reason);
  }

  onTimeout(listener: (error: BulkheadTimeoutException) => void): void {
    const earlier = this.extras.onTimeout;
    this.extras.onTimeout = (error) => {
      earlier?.(error);
      listener(error);
    };
  }

  addLease(release: () => void, addCost?: (tokens: number) => void): void {
    (this.extras.leases ??= []).push({ release, addCost });
  }

  /** Gives back everything, quota too, for a call that never began. */
  undo(): void {
    this.released = true;
    this.node.context.scheduler.run(() => {
      this.addCost(-this.call.cost);
      this.recordOutcome(NO_OUTCOME, 0);
      this.giveBack();
    });
  }

  private get extras(): Extras {
    return (this.maybeExtras ??= new Extras());
  }

  /** A caller who leaves must not hide a real failure, so only the abort itself is a cancel. */
  private isCancel(error: unknown): boolean {
    const { cancellation, deadline } = this.call;
    const aborts = [cancellation, deadline].filter((source) => source?.aborted);
    return [...aborts, this.extras.abortedWith].some(
      (abort) => abort && isCausedByAbort(error, abort.reason),
    );
  }

  private judgeResult(value: unknown): void {
    const status = statusOfResponse(value);
    if (status >= 500 && !this.extras.timeout) return this.fail(value);
    if (status >= 400) this.obey(value);
    if (this.extras.timeout) discardResult(value);
  }

  private obey(answer: unknown): void {
    const { node, call, bucket } = this;
    if (!node.obeysRetryAfter) return;
    obeyRetryAfter(node, call.partition, bucket.startedAt, answer);
    if (node.shadow !== undefined) obeyRetryAfter(node.shadow.node, call.partition, bucket.startedAt, answer);
  }

  private get ownSlots(): number {
    return this.call.sharedLevels > this.node.limits.depth ? 0 : this.call.weight;
  }

  private enter<T>(work: (permit: ActivePermit) => T): T {
    return this.node.context.loop?.isMeasuring ? this.measure(work) : this.passDown(work);
  }

  private measure<T>(work: (permit: ActivePermit) => T): T {
    const { node, call } = this;
    // A reentrant call is part of the one whose slot it shares.
    if (call.enclosing?.node === node) return this.passDown(work);
    const loop = node.context.loop!;
    // It is enclosed once more when an Observable that it returned is subscribed to.
    const trace = (this.extras.trace ??= loop.begin(node.cpu!, call, () => this.holdsSlots));
    return loop.run(trace, call, () => this.passDown(work));
  }

  private passDown<T>(work: (permit: ActivePermit) => T): T {
    const isShareable = this.call.group !== undefined || this.node.isReentrant;
    const permits = isShareable
      ? [...(currentContext()?.permits ?? []).filter(({ holdsSlots }) => holdsSlots), this]
      : undefined;
    return runInContext(contextOf(this.call, permits), () => work(this));
  }

  /** All that `end` comes to on the fast path. */
  private releaseSlot(): void {
    const { node, bucket } = this;
    const { weight, partition } = this.call;
    const time = node.timeOnFastPath();
    const heldMs = time - bucket.startedAt;
    if (partition !== undefined) node.counters.tenants.end(partition, weight, time);
    node.traffic.noteCompletion(heldMs, weight);
    node.slots.active -= weight;
    node.running.leave(bucket);
    node.context.loop?.poll(time);
    node.context.observers.onHeld?.(node.name, heldMs);
  }

  private end(): void {
    const { node, call, maybeExtras: extras } = this;
    const { scheduler, observers } = node.context;
    const time = node.timeOfCall();
    const heldMs = time - this.bucket.startedAt;
    node.context.loop?.poll(time);
    if (call.partition !== undefined) node.counters.tenants.end(call.partition, this.ownSlots, time);
    scheduler.run(() => {
      for (const level of node.lineage)
        if (level.limits.depth >= call.sharedLevels) level.traffic.noteCompletion(heldMs, call.weight);
      this.recordOutcome(extras?.failure, time);
      extras?.shadowCall?.end(extras.failure, heldMs);
      observers.onHeld?.(node.name, heldMs);
      // A listener that made a call now would get the freed slot ahead of the waiters.
      if (observers.onEveryCall !== undefined) scheduler.defer(() => node.counters.released(call, heldMs));
      this.giveBack();
    });
    call.group?.onEnd?.(extras?.failure !== undefined);
  }

  private giveBack(): void {
    const { node, call, maybeExtras: extras } = this;
    const { scheduler } = node.context;
    node.running.leave(this.bucket);
    if (this.checks === ONLY_A_SLOT) node.slots.release(call);
    for (const check of this.checks) if (applies(check, call)) check.limit.release?.(call);
    if (isBacklog(call)) this.countBacklog(-call.weight);
    // An ancestor that chose first would not know of the waiters that now fit here.
    if (node.queue.isWaitedFor) scheduler.dispatchFirst(node.queue);
    call.group?.acquired.delete(this);
    call.enclosing?.unref();
    if (extras === undefined) return;
    clearTimeout(extras.timer);
    if (extras.stopListening !== undefined) scheduler.defer(extras.stopListening);
    extras.leases?.forEach(({ release }) => release());
  }

  private countBacklog(slots: number): void {
    const { node, call } = this;
    for (const { limits } of node.lineage)
      if (limits.depth >= call.sharedLevels) limits.requestShare.countSlots(call, slots);
  }

  private addCost(tokens: number): void {
    for (const check of this.checks) if (applies(check, this.call)) check.limit.addCost?.(this.call, tokens);
    this.maybeExtras?.leases?.forEach(({ addCost }) => addCost?.(tokens));
  }

  private recordOutcome(failure: Failure | undefined, endedAt: number): void {
    const holds = this.maybeExtras?.holds;
    if (holds === undefined) return;
    this.extras.holds = undefined;
    const { call, checks } = this;
    const { startedAt } = this.bucket;
    for (let index = 0; index < checks.length; index++) {
      const check = checks[index]!;
      // A limit that `configure` has removed meanwhile must not act any more.
      if (check.limit.record === undefined || !applies(check, call) || !check.owner.own.includes(check.limit))
        continue;
      check.limit.record(call, holds[index], {
        outcome: judge(failure, check.owner.isFailure),
        startedAt,
        endedAt,
      });
    }
  }

  private timeOut(timeoutMs: number): void {
    const { node, extras } = this;
    const { scheduler } = node.context;
    const error = new BulkheadTimeoutException({ compartment: node.name, timeoutMs });
    extras.timeout = error;
    // Judged now, since work that hangs would otherwise never open the circuit.
    scheduler.run(() => {
      scheduler.defer(() => node.counters.timedOut(this.call));
      this.recordOutcome({ error, cancelled: false }, now());
      scheduler.dispatch(node.queue);
    });
    extras.abortedWith ??= { reason: error };
    extras.onTimeout?.(error);
    this.abort(error);
  }
}
