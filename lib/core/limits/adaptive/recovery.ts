import type { Baseline } from './baseline.js';
import { SampleWindow, type FinishedCall } from './sample-window.js';

/** Quick calls are counted over this long, so that a burst of them does not pass for throughput. */
const MIN_SPAN_MS = 400;
/** The room to grow falls to nothing as latency rises by this share. */
const SLOWDOWN = 0.3;

/**
 * Lets a low limit double with each call duration while calls go as usual. Windows are too slow for that: twenty
 * calls at a limit of 1 take twenty durations. It follows throughput, so it stays within twice what the dependency serves.
 */
export class Recovery {
  private recent = new SampleWindow();
  /** Fewer busy slots than this may be chance, and doubling would bring the queue back. */
  private readonly clearGain: number;

  /** `capacity` is the number of slots that the dependency kept busy while it was overloaded. */
  constructor(capacity: number, variation: number) {
    this.clearGain = 1.2 * capacity + 3 * variation * Math.sqrt(capacity);
  }

  /** The limit that the calls of the last call duration justify. */
  limitAfter(call: FinishedCall, active: number, baseline: Baseline): number {
    const usualMs = baseline.isKnown ? baseline.meanMs : call.endedAt - call.startedAt;
    const spanMs = Math.max(usualMs, MIN_SPAN_MS);
    if (call.endedAt - this.recent.openedAt >= spanMs) this.recent = new SampleWindow();
    const { recent } = this;
    recent.add(call, active);
    if (call.failed || recent.failureShare > baseline.failureShare + 0.1) return 0;
    const room = Math.min(1, 1 - (recent.meanMs / usualMs - 1) / SLOWDOWN);
    const busySlots = (recent.slotsServed * usualMs) / spanMs;
    return room > 0 && busySlots > this.clearGain ? Math.ceil(busySlots + (busySlots + 1) * room) : 0;
  }
}
