import { readFileSync } from 'node:fs';
import { performance } from 'node:perf_hooks';

let hasSchedulerStats = process.platform === 'linux';

/** Milliseconds that the event loop has spent waiting for something to do. */
export const idleMs = (): number => performance.nodeTiming.idleTime;

/** Milliseconds that this thread was ready to run but had no CPU, as in a throttled container. Only Linux tells. */
export function descheduledMs(): number {
  try {
    if (hasSchedulerStats)
      return Number(readFileSync('/proc/thread-self/schedstat', 'utf8').split(' ')[1]) / 1e6;
  } catch {
    hasSchedulerStats = false;
  }
  return 0;
}
