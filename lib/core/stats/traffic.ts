import { adviseLimit } from '../model/sizing.js';
import type { Advice } from '../model/status.js';

/** A window lasts until it has both, so that chance in a quiet one does not look like a peak. */
const WINDOW_MS = 10_000;
const WINDOW_CALLS = 100;
/** An hour of windows is kept whole; of each earlier hour, for a day, only its peak. */
const RECENT_WINDOWS = 360;
const EARLIER_PEAKS = 24;
const WINDOWS_IN_PEAK = 3;
/** A window whose calls took this many times longer than usual is an outage. */
const OUTAGE_FACTOR = 3;

interface Window {
  callsPerSecond: number;
  holdMs: number;
  /** Slots in use on average, had every call been admitted. */
  load: number;
}

/** Measures arrivals and hold times, and advises a limit from them by Little's Law. */
export class Traffic {
  /** The size of the connection pool that the calls use. No advice is above it. */
  poolSize: number | undefined;
  private openedAt = 0;
  private arrivals = 0;
  private completions = 0;
  private heldMs = 0;
  private slotMs = 0;
  private closedWindows = 0;
  private readonly recent: Window[] = [];
  private readonly earlierPeaks: Window[] = [];
  private advised: Advice | undefined;

  noteArrival(time: number): void {
    if (this.arrivals >= WINDOW_CALLS && time - this.openedAt >= WINDOW_MS) this.closeWindow(time);
    if (this.arrivals++ === 0) this.openedAt = time;
  }

  noteCompletion(heldMs: number, weight: number): void {
    this.completions++;
    this.heldMs += heldMs;
    this.slotMs += heldMs * weight;
  }

  get advice(): Advice | undefined {
    if (this.advised !== undefined || this.recent.length === 0) return this.advised;
    const { callsPerSecond, holdMs, load } = this.normalPeak([...this.recent, ...this.earlierPeaks]);
    const rounded = (value: number): number => Number(value.toPrecision(3));
    this.advised = {
      maxConcurrentCalls: adviseLimit(load),
      callsPerSecond: rounded(callsPerSecond),
      holdMs: rounded(holdMs),
    };
    return this.advised;
  }

  private closeWindow(time: number): void {
    const { completions } = this;
    if (completions > 0) {
      const perMs = this.arrivals / (time - this.openedAt);
      this.keep({
        callsPerSecond: perMs * 1000,
        holdMs: this.heldMs / completions,
        load: (perMs * this.slotMs) / completions,
      });
    }
    this.arrivals = this.completions = this.heldMs = this.slotMs = 0;
  }

  private keep(window: Window): void {
    if (this.recent.push(window) > RECENT_WINDOWS) this.recent.shift();
    if (++this.closedWindows % RECENT_WINDOWS === 0) {
      // Several copies, so that it stands as a whole peak and is not averaged with quieter windows.
      this.earlierPeaks.push(...Array<Window>(WINDOWS_IN_PEAK).fill(this.normalPeak(this.recent)));
      this.earlierPeaks.splice(0, this.earlierPeaks.length - EARLIER_PEAKS * WINDOWS_IN_PEAK);
    }
    this.advised = undefined;
  }

  private normalPeak(windows: Window[]): Window {
    const usualMs = Math.min(medianHold(this.recent), medianHold(this.earlierPeaks));
    const normal = windows.filter(({ holdMs }) => holdMs <= usualMs * OUTAGE_FACTOR);
    const busiest = (normal.length > 0 ? normal : this.earlierPeaks)
      .toSorted((a, b) => b.callsPerSecond - a.callsPerSecond)
      .slice(0, WINDOWS_IN_PEAK);
    const mean = (key: keyof Window): number =>
      busiest.reduce((sum, window) => sum + window[key], 0) / busiest.length;
    return { callsPerSecond: mean('callsPerSecond'), holdMs: mean('holdMs'), load: mean('load') };
  }
}

function medianHold(windows: Window[]): number {
  return windows.map(({ holdMs }) => holdMs).sort((a, b) => a - b)[(windows.length - 1) >> 1] ?? Infinity;
}
