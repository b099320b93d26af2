import type { LimitAlgorithm } from './adaptive-limit.js';
import { Recovery } from './recovery.js';
import type { FinishedCall, SampleWindow } from './sample-window.js';
import { Baseline } from './baseline.js';

/** A cut leaves this many times the slots that the dependency can keep busy. */
const HEADROOM = 1.1;
/** Above this overload a window is not taken as usual. Above half of it, the limit grows slowly. */
const CALM = 0.5;
/** A queue this long needs no second window to confirm it. */
const PLAIN_QUEUE = 2;
/** Overload that has lasted this long is the new normal. */
const PATIENCE_MS = 30_000;

/** This many slow calls in a row, while twice the usual number run, are a queue and not chance. */
const SLOW_CALLS_TO_BRAKE = 5;

/** Overloaded windows in a row. */
interface OverloadPeriod {
  since: number;
  cuts: number;
  windowsSinceCut: number;
  msAtCut: number;
}

/**
 * Under overload, cuts the limit in one step to throughput × usual latency: by Little's Law, the slots that serve as
 * many calls with no queue. Otherwise it grows. `npm run bench -- adaptive` compares it with AIMD and a gradient.
 */
export class ThroughputLimit implements LimitAlgorithm {
  private baseline = new Baseline();
  private period: OverloadPeriod | undefined;
  private recovery = new Recovery(0, 0);
  private slowInARow = 0;
  private isBraking = false;

  /** A verdict takes two windows, in which a limit far above what is in use would let a long queue build. */
  brake({ startedAt, endedAt }: FinishedCall, active: number): number {
    const { meanMs, peakActive } = this.baseline;
    const awaitsVerdict = !this.period?.cuts;
    this.slowInARow = awaitsVerdict && endedAt - startedAt > 1.5 * meanMs ? this.slowInARow + 1 : 0;
    this.isBraking = this.slowInARow >= SLOW_CALLS_TO_BRAKE && (this.isBraking || active > 2 * peakActive);
    // No lower, or the verdict would measure the brake's throughput and not the dependency's.
    return this.isBraking ? peakActive : Infinity;
  }

  raise(limit: number, call: FinishedCall, active: number): number {
    const justified = this.recovery.limitAfter(call, active, this.baseline);
    if (justified > limit) this.period = undefined;
    return justified;
  }

  next(limit: number, window: SampleWindow): number {
    const overload = this.baseline.overloadOf(window);
    if (overload > 1) return this.underOverload(limit, window);
    this.period = undefined;
    if (overload <= CALM) this.baseline.learn(window);
    const isNearCapacity = overload > CALM / 2 && window.peakActive >= limit / 2;
    // By each turnover of the slots, since only then do the calls show what the last step did.
    const turnovers = Math.min(1, window.slotsServed / window.peakActive);
    return limit + Math.max(1, limit * (isNearCapacity ? 0.04 : 0.2) * turnovers);
  }

  private underOverload(limit: number, window: SampleWindow): number {
    const period = (this.period ??= { since: window.endedAt, cuts: 0, windowsSinceCut: 0, msAtCut: 0 });
    period.windowsSinceCut++;
    const busySlots = (window.slotsServed / window.durationMs) * this.baseline.meanMs;
    // Only a queue shows the dependency's capacity. After failures, throughput may be that of our own limit.
    const isQueueing = window.meanMs > 1.25 * this.baseline.meanMs;
    this.recovery = new Recovery(isQueueing ? busySlots : 0, this.baseline.variation);
    if (isCutDue(period, window) || (period.cuts === 0 && this.baseline.queueingOf(window) > PLAIN_QUEUE)) {
      const inUse = Math.min(limit, window.peakActive);
      const enough = Math.ceil(busySlots * HEADROOM);
      period.windowsSinceCut = 0;
      period.msAtCut = window.meanMs;
      return Math.min(inUse, period.cuts++ === 0 ? enough : Math.max(enough, inUse / 2));
    }
    if (window.endedAt - period.since >= PATIENCE_MS && window.successes > 0) {
      this.baseline = new Baseline();
      this.baseline.learn(window);
    }
    return limit;
  }
}

function isCutDue({ cuts, windowsSinceCut, msAtCut }: OverloadPeriod, window: SampleWindow): boolean {
  // A pause for garbage collection can make one window look overloaded.
  if (windowsSinceCut < 2) return false;
  // If cuts do not help, the queue is not ours, and more would refuse calls for nothing.
  const lastCutHelped = windowsSinceCut === 2 && window.meanMs < 0.75 * msAtCut;
  return cuts < 2 || lastCutHelped || window.certainMeanMs > 1.5 * msAtCut;
}
