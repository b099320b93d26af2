import { openSync, readSync } from 'node:fs';
import { performance } from 'node:perf_hooks';

/** Kept open, since it is read hundreds of times a second. Null where there is none. */
let schedulerStats: number | null | undefined;
const line = Buffer.alloc(64);

/** Milliseconds that the event loop has spent waiting for something to do. */
export const idleMs = (): number => performance.nodeTiming.idleTime;

/** Milliseconds that this thread was ready to run but had no CPU, as in a throttled container. Only Linux tells. */
export function descheduledMs(): number {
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
