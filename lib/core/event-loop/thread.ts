import { openSync, readSync } from 'node:fs';
import {
  constants,
  performance,
  PerformanceObserver,
  type NodeGCPerformanceDetail,
  type PerformanceEntry,
} from 'node:perf_hooks';
import { clearTimeout, setImmediate, setTimeout } from 'node:timers';

const COLLECTIONS_KEPT = 8;

/** Kept open, since it is read hundreds of times a second. Null where there is none. */
let schedulerStats: number | null | undefined;
const line = Buffer.alloc(64);

/** All that is read from the real thread. A simulated event loop replaces these. */
export const thread = {
  // Taken now, since a test's fake timers would never run out, and its fake clock would show blocks.
  now: performance.now.bind(performance),
  setTimeout,
  clearTimeout,
  setImmediate,
  /** Milliseconds that the event loop has spent waiting for something to do. */
  idleMs: (): number => performance.nodeTiming.idleTime,
  descheduledMs,
  watchCollections: (): FullCollections => new FullCollections(),
};

/** Milliseconds that this thread was ready to run but had no CPU, as in a throttled container. Only Linux tells. */
function descheduledMs(): number {
  if (schedulerStats === null) return 0;
  try {
    schedulerStats ??= openSync('/proc/thread-self/schedstat', 'r');
    const length = readSync(schedulerStats, line, 0, line.length, 0);
    return Number(line.toString('latin1', 0, length).split(' ')[1]) / 1e6;
  } catch {
    schedulerStats = null;
    return 0;
  }
}

/** The latest pauses of this thread for collecting the whole heap. Each is known once immediates have run after it. */
class FullCollections {
  private readonly pauses: PerformanceEntry[] = [];
  private readonly observer = new PerformanceObserver((list) => this.add(list.getEntries()));

  constructor() {
    this.observer.observe({ type: 'gc' });
  }

  msBetween(from: number, to: number): number {
    this.add(this.observer.takeRecords());
    return this.pauses
      .filter(({ startTime }) => startTime >= from && startTime < to)
      .reduce((sum, { duration }) => sum + duration, 0);
  }

  stop(): void {
    this.observer.disconnect();
  }

  private add(entries: PerformanceEntry[]): void {
    const isFull = (entry: PerformanceEntry & { detail?: NodeGCPerformanceDetail }): boolean =>
      entry.detail?.kind === constants.NODE_PERFORMANCE_GC_MAJOR;
    for (const entry of entries)
      if (isFull(entry) && this.pauses.push(entry) > COLLECTIONS_KEPT) this.pauses.shift();
  }
}
