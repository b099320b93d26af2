import type { Admission } from './admission.js';
import { checkCost, type Call } from './call.js';
import { now, recentNow } from './clock.js';
import type { Lease } from './cluster-gate.js';
import { dispatch } from './dispatch.js';
import { BulkheadTimeoutException } from './exceptions.js';
import type { Limits } from './limits.js';
import { isCausedByAbort, judge, type Failure } from './outcome.js';
import type { Understudy } from './rehearsal.js';
import type { Cohort } from './running-calls.js';

/** One admitted call. It should live exactly as long as the work does. */
export interface Permit extends Disposable {
  /** Aborts on the caller's cancel, after `maxCallDuration`, or when a cluster lease is lost. */
  readonly signal: AbortSignal;
  /** Gives the slot back. A second call does nothing. */
  release(): void;
  /** Settles the estimated `cost` against the real one. It may be called after `release`. */
  setCost(cost: number): void;
  /** Tells the breaker and the adaptive limit that the work failed, which `execute` does by itself. */
  fail(error: unknown): void;
}

/** What only some calls need, kept apart so that the others allocate less. */
class Extras {
  controller?: AbortController;
  abortedWith?: { reason: unknown };
  stopListening?: () => void;
  timer?: NodeJS.Timeout;
  onTimeout?: (error: BulkheadTimeoutException) => void;
  failure?: Failure;
  /** The period of each breaker on the way up. Undefined once the outcome is recorded. */
  periods?: (number | undefined)[];
  cost?: number;
  leases?: Lease[];
  understudy?: Understudy;
  /** Nested calls and open responses that keep the slot taken. */
  sharers = 0;
}

const NEVER_RAN: Failure = { error: undefined, cancelled: true };

/** A permit from the inside. Constructing it takes the slots. */
export class Grant implements Permit {
  // Declared and then assigned, because class fields make the constructor too large to inline.
  declare readonly admission: Admission;
  declare readonly call: Call;
  declare private released: boolean;
  declare private readonly cohort: Cohort;
  declare private extras: Extras | undefined;

  constructor(admission: Admission, call: Call, time: number) {
    this.admission = admission;
    this.call = call;
    this.released = false;
    this.cohort = admission.running.join(time);
    this.extras = undefined;
    if (admission.isPlain && call.ceiling === undefined) admission.limits.active += call.weight;
    else this.take();
  }

  get signal(): AbortSignal {
    const { more } = this;
    if (more.controller === undefined) {
      more.controller = new AbortController();
      const { cancellation } = this.call;
      if (more.abortedWith) more.controller.abort(more.abortedWith.reason);
      else if (cancellation?.aborted) this.abort(cancellation.reason);
      else if (this.holdsSlots)
        more.stopListening = cancellation?.onAbort(() => this.abort(cancellation.reason));
    }
    return more.controller.signal;
  }

  get holdsSlots(): boolean {
    return !this.released || (this.extras !== undefined && this.extras.sharers > 0);
  }

  get hasDeadline(): boolean {
    return this.extras?.timer !== undefined;
  }

  /** The work is about to start. */
  begin(arrivedAt?: number): void {
    const { settings, rehearsal, ledger, limits } = this.admission;
    if (rehearsal !== undefined) this.more.understudy = rehearsal.follow(this);
    if (settings.maxCallDuration !== undefined && limits.enforces)
      this.startDeadline(settings.maxCallDuration);
    ledger.admitted(this.call, arrivedAt);
  }

  release(): void {
    if (this.released) return;
    this.released = true;
    if (this.extras === undefined && this.admission.isQuiet && this.call.ceiling === undefined)
      this.endQuietly();
    else if (!this.holdsSlots) this.end();
  }

  [Symbol.dispose](): void {
    this.release();
  }

  setCost(cost: number): void {
    checkCost(cost);
    this.spend(cost - (this.more.cost ?? this.call.cost));
    this.more.cost = cost;
    this.more.understudy?.setCost(cost);
    dispatch(this.admission.limits);
  }

  fail(error: unknown): void {
    const { cancellation } = this.call;
    // A caller who leaves must not hide a real failure, so only the abort itself is a cancel.
    this.more.failure ??= {
      error,
      cancelled:
        cancellation !== undefined && cancellation.aborted && isCausedByAbort(error, cancellation.reason),
    };
  }

  /** The caller lost interest before the work had an outcome. */
  abandon(): void {
    this.more.failure ??= NEVER_RAN;
  }

  /** Keeps the slots taken, even past `release`, until `letGo`. */
  retain(): void {
    this.more.sharers++;
  }

  letGo(): void {
    this.more.sharers--;
    if (!this.holdsSlots) this.end();
  }

  abort(reason: unknown): void {
    this.more.abortedWith ??= { reason };
    this.more.controller?.abort(reason);
  }

  onTimeout(listener: (error: BulkheadTimeoutException) => void): void {
    const earlier = this.more.onTimeout;
    this.more.onTimeout = (error) => {
      earlier?.(error);
      listener(error);
    };
  }

  addLease(lease: Lease): void {
    (this.more.leases ??= []).push(lease);
  }

  /** Gives back everything, quota too, for a call that never ran. The caller dispatches afterwards. */
  undo(): void {
    this.released = true;
    this.spend(-this.call.cost);
    this.recordOutcome(NEVER_RAN, 0);
    this.giveBack();
    this.afterGivingBack();
  }

  /** The compartments of which this call holds slots, from its own upward. */
  chain(): readonly Limits[] {
    const { lineage } = this.admission.limits;
    const { ceiling } = this.call;
    return ceiling === undefined ? lineage : lineage.slice(0, lineage.indexOf(ceiling));
  }

  private get more(): Extras {
    return (this.extras ??= new Extras());
  }

  private take(): void {
    const { admission, call } = this;
    this.countSlots(call.weight);
    call.enclosing?.retain();
    if (admission.uses.quota) this.spend(call.cost);
    if (admission.uses.outcomes) this.more.periods = this.chain().map((limits) => limits.breaker?.admit());
  }

  /** All that `end` comes to in a quiet compartment. */
  private endQuietly(): void {
    const { limits, running, surroundings } = this.admission;
    const { onHeld } = surroundings;
    const { weight } = this.call;
    const heldMs = (onHeld === undefined ? recentNow() : now()) - this.cohort.startedAt;
    limits.traffic.noteCompletion(heldMs, weight);
    limits.active -= weight;
    running.leave(this.cohort);
    onHeld?.(limits.name, heldMs);
  }

  private end(): void {
    const { admission, call, extras } = this;
    const time = admission.timeOfCall();
    const heldMs = time - this.cohort.startedAt;
    if (extras !== undefined) {
      this.recordOutcome(extras.failure, time);
      extras.understudy?.end(extras.failure, heldMs);
    }
    for (let limits = admission.limits; limits !== call.ceiling; limits = limits.parent!) {
      limits.traffic.noteCompletion(heldMs, call.weight);
    }
    this.giveBack();
    admission.ledger.released(call, heldMs);
    dispatch(admission.limits);
    this.afterGivingBack();
  }

  private giveBack(): void {
    const { extras } = this;
    this.admission.running.leave(this.cohort);
    this.countSlots(-this.call.weight);
    if (extras === undefined) return;
    clearTimeout(extras.timer);
    extras.stopListening?.();
    extras.leases?.forEach((lease) => lease.release());
  }

  private afterGivingBack(): void {
    this.call.enclosing?.letGo();
    this.admission.surroundings.onDraining?.();
  }

  private countSlots(slots: number): void {
    const { call } = this;
    let child: Limits | undefined;
    for (
      let limits = this.admission.limits;
      limits !== call.ceiling;
      child = limits, limits = limits.parent!
    ) {
      limits.count(call, child, slots);
    }
  }

  private spend(tokens: number): void {
    for (const { quota } of this.chain()) quota?.spend(tokens);
  }

  private recordOutcome(failure: Failure | undefined, time: number): void {
    const periods = this.extras?.periods;
    if (periods === undefined) return;
    this.more.periods = undefined;
    this.chain().forEach((limits, level) => {
      if (limits.breaker === undefined && limits.adaptive === undefined) return;
      const outcome = judge(failure, limits.settings.isFailure);
      limits.breaker?.record(periods[level]!, outcome);
      limits.adapt(outcome, this.cohort.startedAt, time, this.call.weight);
    });
  }

  private startDeadline(timeoutMs: number): void {
    const { limits, ledger } = this.admission;
    this.more.timer = setTimeout(() => {
      const error = new BulkheadTimeoutException({ compartment: limits.name, timeoutMs });
      // Judged now, since work that hangs would otherwise never open the circuit.
      this.recordOutcome({ error, cancelled: false }, now());
      dispatch(limits);
      ledger.timedOut(this.call);
      this.more.onTimeout?.(error);
      this.abort(error);
    }, timeoutMs);
  }
}
