import type { CpuAccount, Trace } from './account.js';
import type { LoopSample } from './controller.js';
import { thread } from './thread.js';

const BLOCK_MS = 100;
/** A stretch in which the thread had its CPU for less than this was a pause of the process, and nobody's fault. */
const MIN_OWN_MS = 15;
const WATCH_MS = 61_000;
/** A loop this busy, with this many callbacks, would lose throughput to the watch, which is then suspended. */
const BUSY_UTILIZATION = 0.7;
const MANY_CALLBACKS_PER_MS = 100;
const SUSPENDED_MS = 3000;

/** Why no compartment is named for a block. */
export type UnownedCause = 'not-measured' | 'other-work' | 'garbage-collection';

interface Stall {
  readonly account: CpuAccount | undefined;
  readonly ms: number;
}

/** Finds the times when the event loop stood still for long, and reports whose they were. */
export class BlockFinder {
  private watchesUntil = -Infinity;
  private suspendedUntil = -Infinity;
  private longRuns: { trace: Trace; ms: number }[] = [];
  private longestGapMs = 0;
  private readonly collections = thread.watchCollections();

  constructor(private readonly onUnowned: (blockedMs: number, cause: UnownedCause) => void) {}

  /** Whether the loop must be measured, so that the next block can be named. */
  isWatching(time: number): boolean {
    return time < this.watchesUntil && time >= this.suspendedUntil;
  }

  noteRun(trace: Trace, ms: number): void {
    if (ms > BLOCK_MS) this.longRuns.push({ trace, ms });
  }

  /** For this long no timer ran and no call or request came, beyond what compartments were charged for. */
  noteGap(ms: number): void {
    this.longestGapMs = Math.max(this.longestGapMs, ms);
  }

  endSample(sample: LoopSample, wasMeasured: boolean, callbacks: number): void {
    if (sample.utilization > BUSY_UTILIZATION && callbacks > sample.elapsedMs * MANY_CALLBACKS_PER_MS)
      this.suspendedUntil = sample.endedAt + SUSPENDED_MS;
    const isBlock = ({ ms }: Stall): boolean => ms > BLOCK_MS && ms - sample.descheduledMs > MIN_OWN_MS;
    const owned = this.longRuns
      .map(({ trace: { account }, ms }) => ({ account, ms }))
      .filter((stall) => stall.account !== undefined && isBlock(stall));
    const stalls = owned.length > 0 ? owned : [{ account: undefined, ms: this.longestGapMs }].filter(isBlock);
    this.longRuns = [];
    this.longestGapMs = 0;
    if (stalls.length === 0) return;
    // The next block may come before this one is reported.
    this.watchesUntil = Math.max(this.watchesUntil, sample.endedAt + 1);
    // Only then does Node tell of collections. A logger is also users' code, and this may be inside an admission.
    thread.setImmediate(() => stalls.forEach((stall) => this.report(stall, sample, wasMeasured)));
  }

  stop(): void {
    this.collections.stop();
  }

  private report({ account, ms }: Stall, { endedAt, elapsedMs }: LoopSample, wasMeasured: boolean): void {
    // A full collection is as long as the heap is large, whichever code it interrupts.
    const ownMs = ms - this.collections.msBetween(endedAt - elapsedMs, endedAt);
    if (ownMs <= BLOCK_MS) return this.onUnowned(Math.round(ms), 'garbage-collection');
    if (account !== undefined || !wasMeasured) this.watchesUntil = endedAt + WATCH_MS;
    if (account !== undefined) account.host.onBlocked(Math.round(ms));
    else this.onUnowned(Math.round(ms), wasMeasured ? 'other-work' : 'not-measured');
  }
}
