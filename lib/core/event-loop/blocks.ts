import type { CpuAccount, Trace } from './account.js';

const BLOCK_MS = 100;
/** A stretch in which the thread had its CPU for less than this was a pause of the process, and nobody's fault. */
const MIN_OWN_MS = 15;

/** The synchronous blocks of one sample. */
export interface FoundBlocks {
  readonly owned: { account: CpuAccount; ms: number }[];
  /** The longest that no compartment is known to own. */
  readonly unownedMs: number | undefined;
}

/** Finds the times when the event loop stood still for long. */
export class BlockFinder {
  private longRuns: { trace: Trace; ms: number }[] = [];
  private longestGapMs = 0;

  noteRun(trace: Trace, ms: number): void {
    if (ms > BLOCK_MS) this.longRuns.push({ trace, ms });
  }

  /** For this long no timer ran and no call started, beyond what compartments were charged for. */
  noteGap(ms: number): void {
    this.longestGapMs = Math.max(this.longestGapMs, ms);
  }

  /** What was found since the last time, in which the thread waited this long for a CPU. */
  collect(descheduledMs: number): FoundBlocks {
    const { longRuns, longestGapMs } = this;
    this.longRuns = [];
    this.longestGapMs = 0;
    const isBlock = (ms: number): boolean => ms > BLOCK_MS && ms - descheduledMs > MIN_OWN_MS;
    const owned = longRuns.flatMap(({ trace: { account }, ms }) =>
      account !== undefined && isBlock(ms) ? [{ account, ms }] : [],
    );
    return { owned, unownedMs: owned.length === 0 && isBlock(longestGapMs) ? longestGapMs : undefined };
  }
}
