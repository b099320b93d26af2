const MIN_CALLS = 20;
const MIN_MS = 100;

export interface FinishedCall {
  startedAt: number;
  endedAt: number;
  weight: number;
  failed: boolean;
}

/** Calls that ended one after another under one limit. Latency is that of successes: a quick failure shows nothing. */
export class SampleWindow {
  calls = 0;
  successes = 0;
  /** Slots that the successes gave back. */
  slotsServed = 0;
  /** The most slots that were in use. */
  peakActive = 0;
  fastestMs = Infinity;
  totalMs = 0;
  endedAt = 0;
  openedAt = 0;
  private activeAtOpen = 0;
  private slotsFreed = 0;
  /** The calls of one batch end in the order of their latency, which would look like a growing queue. */
  private isDraining = false;
  private squaredMs = 0;

  add({ startedAt, endedAt, weight, failed }: FinishedCall, active: number): void {
    if (this.calls++ === 0) {
      this.openedAt = endedAt;
      this.activeAtOpen = active;
    }
    this.slotsFreed += weight;
    this.isDraining = this.activeAtOpen - active > this.slotsFreed / 2;
    this.endedAt = endedAt;
    this.peakActive = Math.max(this.peakActive, active);
    if (failed) return;
    const latencyMs = endedAt - startedAt;
    this.successes++;
    this.slotsServed += weight;
    this.fastestMs = Math.min(this.fastestMs, latencyMs);
    this.totalMs += latencyMs;
    this.squaredMs += latencyMs ** 2;
  }

  get isComplete(): boolean {
    return this.calls >= MIN_CALLS && this.durationMs >= MIN_MS && !this.isDraining;
  }

  get durationMs(): number {
    return this.endedAt - this.openedAt;
  }

  get meanMs(): number {
    return this.totalMs / this.successes;
  }

  /** The mean, less two standard errors: what a few slow calls cannot explain. */
  get certainMeanMs(): number {
    return this.meanMs - (2 * this.deviationMs) / Math.sqrt(this.successes);
  }

  get deviationMs(): number {
    return Math.sqrt(Math.max(0, this.squaredMs / this.successes - this.meanMs ** 2));
  }

  get failureShare(): number {
    return 1 - this.successes / this.calls;
  }
}
