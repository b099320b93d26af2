import type { SampleWindow } from './sample-window.js';

/** The baseline is the median of this many windows. The lowest would be luck, and a mean would keep a stall at start-up. */
const WINDOWS_KEPT = 31;
/** The first calls to end are the quick ones, so the mean is trusted only after this long. */
const SETTLES_AFTER_MS = 10_000;
/** So that the jitter of very quick calls does not count. */
const JITTER_MS = 5;

/** How a dependency answers when nothing queues. Once settled, it only improves, so that overload never becomes usual. */
export class Baseline {
  /** The slots in use lately. Unlike the rest, it follows the load up as well as down. */
  peakActive = Infinity;
  private readonly windows: SampleWindow[] = [];
  private watchedMs = 0;
  private readonly best = { fastestMs: 0, meanMs: 0, failureShare: 0 };

  get meanMs(): number {
    return this.best.meanMs + JITTER_MS;
  }

  get failureShare(): number {
    return this.best.failureShare;
  }

  /** The standard deviation of latency, as a share of its mean. */
  get variation(): number {
    return this.isKnown ? this.medianOf('deviationMs') / this.meanMs : 0;
  }

  get isKnown(): boolean {
    return this.windows.length > 0;
  }

  /** How much worse than usual the window was, where 1 is too much. */
  overloadOf(window: SampleWindow): number {
    if (window.successes === 0) return Infinity;
    const failing = (window.failureShare - this.best.failureShare) / (0.1 + 1.2 / Math.sqrt(window.calls));
    if (!this.isKnown) return failing;
    // Cache hits may pass the queue, and a shared CPU hardly delays short calls: twice the usual mean is too much.
    const slowing = this.isSettled ? window.certainMeanMs / this.meanMs - 1 : 0;
    return Math.max(failing, this.queueingOf(window), slowing);
  }

  /** A queue delays even the fastest call, which noise does not. 1 is a delay of half the usual latency. */
  queueingOf(window: SampleWindow): number {
    if (!this.isKnown) return 0;
    const delayMs = Math.min(window.fastestMs - this.best.fastestMs, window.meanMs - this.best.meanMs);
    return delayMs / (0.5 * this.meanMs);
  }

  learn(window: SampleWindow): void {
    const { windows, best, isSettled } = this;
    const isFirst = windows.length === 0;
    // A queue that builds slowly would otherwise be learnt step by step.
    if (!isFirst && window.fastestMs - best.fastestMs > 0.2 * this.meanMs) return;
    if (windows.push(window) > WINDOWS_KEPT) windows.shift();
    this.peakActive = this.medianOf('peakActive');
    this.watchedMs += window.durationMs;
    for (const key of ['fastestMs', 'meanMs', 'failureShare'] as const) {
      const median = this.medianOf(key);
      // The fastest calls are known from the first window on, which keeps an overload at start-up out.
      const isFinal = key === 'fastestMs' ? !isFirst : isSettled;
      best[key] = isFinal ? Math.min(best[key], median) : median;
    }
  }

  private medianOf(key: 'fastestMs' | 'meanMs' | 'deviationMs' | 'failureShare' | 'peakActive'): number {
    return this.windows.map((window) => window[key]).sort((a, b) => a - b)[(this.windows.length - 1) >> 1]!;
  }

  private get isSettled(): boolean {
    return this.windows.length === WINDOWS_KEPT && this.watchedMs >= SETTLES_AFTER_MS;
  }
}
