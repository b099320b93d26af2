import { SampleWindow, type FinishedCall } from './sample-window.js';

/** Computes a limit, and knows nothing of how it is enforced. */
export interface LimitAlgorithm {
  next(limit: number, window: SampleWindow): number;
  /** Asked after each call: a lower limit that holds only until the next answer, or Infinity. */
  brake?(call: FinishedCall, active: number): number;
  /** Asked after each call while the limit is cut: a higher limit, if that need not wait for the window to end. */
  raise?(limit: number, call: FinishedCall, active: number): number;
}

/** Gathers finished calls into windows, and keeps the algorithm's answer within bounds. */
export class AdaptiveLimit {
  private estimate = Infinity;
  private brake = Infinity;
  private cutAt = -Infinity;
  private window = new SampleWindow();

  constructor(private readonly algorithm: LimitAlgorithm) {}

  within(floor: number, max: number): number {
    return Math.min(max, Math.max(floor, Math.floor(Math.min(this.estimate, this.brake))));
  }

  record(call: FinishedCall, active: number, floor: number, max: number): void {
    // After a cut the old queue drains first, which says nothing about the new limit.
    if (call.startedAt < this.cutAt) return;
    this.cutAt = -Infinity;
    this.window.add(call, active);
    if (this.window.isComplete) this.judgeWindow(call, floor, max);
    if (this.estimate < Infinity && call.startedAt >= this.cutAt) this.raise(call, active, floor);
    this.brake = this.algorithm.brake?.(call, active) ?? Infinity;
  }

  private raise(call: FinishedCall, active: number, floor: number): void {
    const limit = Math.max(floor, this.estimate);
    const raised = this.algorithm.raise?.(limit, call, active) ?? 0;
    if (raised <= limit) return;
    this.estimate = raised;
    // It may hold calls from the trouble that has just ended.
    this.window = new SampleWindow();
  }

  private judgeWindow(call: FinishedCall, floor: number, max: number): void {
    this.brake = Infinity;
    const limit = this.within(floor, max);
    const next = this.algorithm.next(limit, this.window);
    if (next < limit) this.cutAt = call.endedAt;
    this.estimate = next >= max ? Infinity : next;
    this.window = new SampleWindow();
  }
}
