import { adviseLimit, refusedShare } from '../../core/model/sizing.js';

/** The advice for one compartment in one process. This is what `--json` prints. */
export interface Advice {
  callsPerSecond: number;
  holdMs: number;
  /** In use on average at that rate. */
  slotsAtPeak: number;
  maxConcurrentCalls: number;
  /** Of random arrivals at that rate, from 0 to 1, if none may wait. */
  refusedShare: number;
  /** What calls would take, with no limit, if each one hung for `holdMs`. */
  hang: { holdMs: number; slots: number };
}

export function advise(callsPerSecond: number, holdMs: number, hangMs: number): Advice {
  const slotsFor = (ms: number): number => Number(((callsPerSecond * ms) / 1000).toPrecision(12));
  const slotsAtPeak = slotsFor(holdMs);
  const maxConcurrentCalls = adviseLimit(slotsAtPeak);
  return {
    callsPerSecond,
    holdMs,
    slotsAtPeak,
    maxConcurrentCalls,
    refusedShare: refusedShare(slotsAtPeak, maxConcurrentCalls),
    hang: { holdMs: hangMs, slots: slotsFor(hangMs) },
  };
}
