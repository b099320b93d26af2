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
/** A window is calm up to the first share of unserved calls, and a flood above the second. */
const CALM_UNSERVED = 0.1;
const FLOOD_UNSERVED = 0.5;

/** What the compartment knows of overload. Read only when a window closes. */
export interface Pressure {
  /** The calls that have been refused, or have given up waiting, since the start. */
  unserved(): number;
  saturatedForMs(): number;
}

interface Peak {
  advice: Advice;
  /** There was no calm traffic to learn from. */
  isFromOverload: boolean;
}

interface Window {
  callsPerSecond: number;
  holdMs: number;
  /** Slots in use on average, had every call been admitted. */
  load: number;
  isFlood: boolean;
}

/** Measures arrivals and hold times, and advises a limit from them by Little's Law. */
export class Traffic {
  /** The size of the connection pool that the calls use. No advice is above it. */
  poolSize: number | undefined;
  private hasSeenCalm = false;
  private openedAt = 0;
  private unservedBefore = 0;
  private arrivals = 0;
  private completions = 0;
  private heldMs = 0;
  private slotMs = 0;
  private closedWindows = 0;
  private readonly recent: Window[] = [];
  private readonly earlierPeaks: Window[] = [];
  private advised: Peak | undefined;

  constructor(private readonly pressure: Pressure) {}

  noteArrival(time: number): void {
    if (this.arrivals >= WINDOW_CALLS && time - this.openedAt >= WINDOW_MS) this.closeWindow(time);
    if (this.arrivals++ === 0) this.openedAt = time;
  }

  noteCompletion(heldMs: number, weight: number): void {
    this.completions++;
    this.heldMs += heldMs;
    this.slotMs += heldMs * weight;
  }

  get peak(): Peak | undefined {
    if (this.advised !== undefined || this.recent.length === 0) return this.advised;
    const { callsPerSecond, holdMs, load, isFlood } = this.normalPeak([...this.recent, ...this.earlierPeaks]);
    const rounded = (value: number): number => Number(value.toPrecision(3));
    const advice = {
      maxConcurrentCalls: adviseLimit(load),
      callsPerSecond: rounded(callsPerSecond),
      holdMs: rounded(holdMs),
    };
    return (this.advised = { advice, isFromOverload: isFlood || !this.hasSeenCalm });
  }

  private closeWindow(time: number): void {
    const { completions, pressure } = this;
    const unserved = pressure.unserved() - this.unservedBefore;
    this.unservedBefore += unserved;
    if (completions > 0) {
      this.hasSeenCalm ||=
        unserved <= this.arrivals * CALM_UNSERVED && pressure.saturatedForMs() < WINDOW_MS / 2;
      const perMs = this.arrivals / (time - this.openedAt);
      this.keep({
        callsPerSecond: perMs * 1000,
        holdMs: this.heldMs / completions,
        load: (perMs * this.slotMs) / completions,
        isFlood: unserved > this.arrivals * FLOOD_UNSERVED,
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
    const served = normal.filter(({ isFlood }) => !isFlood);
    const busiest = ([served, normal].find(({ length }) => length > 0) ?? this.earlierPeaks)
      .toSorted((a, b) => b.callsPerSecond - a.callsPerSecond)
      .slice(0, WINDOWS_IN_PEAK);
    const mean = (key: 'callsPerSecond' | 'holdMs' | 'load'): number =>
      busiest.reduce((sum, window) => sum + window[key], 0) / busiest.length;
    const isFlood = busiest[0]!.isFlood;
    return { callsPerSecond: mean('callsPerSecond'), holdMs: mean('holdMs'), load: mean('load'), isFlood };
  }
}

function medianHold(windows: Window[]): number {
  return windows.map(({ holdMs }) => holdMs).sort((a, b) => a - b)[(windows.length - 1) >> 1] ?? Infinity;
}
