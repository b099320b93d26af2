import { addTally, emptyTally, type Series, type Tally, type Timeline } from './timeline.js';

/** An endpoint at its busiest, outages aside. */
export interface Peak {
  calls: number;
  callsPerSecond: number;
  holdMs: number;
  /** When the busiest window began, in milliseconds since 1970. */
  at: number;
  /** The calls that were left out, and when the first of them came. */
  outage: { calls: number; at: number } | undefined;
}

interface Slice {
  number: number;
  tally: Tally;
}

/** Neighbouring slices, with enough calls between them to be judged. */
interface Period {
  slices: Slice[];
  total: Tally;
}

/** A period is an outage when it is this many times slower than usual, or this much more of it fails. */
const OUTAGE_SLOWDOWN = 3;
const OUTAGE_FAILURES = 0.25;
/** Fewer would let a few slow calls, or their absence, decide the mean. */
const CALLS_FOR_HOLD_TIME = 2000;

/** `windowMs` is a multiple of the timeline's resolution. */
export function findNormalPeak(
  series: Series,
  timeline: Timeline,
  windowMs: number,
  keepOutages = false,
): Peak {
  const slices = Array.from(series, ([number, tally]) => ({ number, tally })).sort(
    (a, b) => a.number - b.number,
  );
  const { calls } = sum(slices);
  const outage = keepOutages ? new Set<Slice>() : findOutages(slices, calls);

  // The outages' time is cut out, so that a window across one is not diluted by it.
  const slicesPerStep = timeline.resolutionMs / timeline.sliceMs;
  const normal: (Slice & { at: number })[] = [];
  let cut = 0;
  for (const [index, slice] of slices.entries()) {
    const previous = slices[index - 1];
    if (!outage.has(slice))
      normal.push({ ...slice, number: slice.number - cut, at: slice.number * timeline.sliceMs });
    else cut += previous && outage.has(previous) ? slice.number - previous.number : slicesPerStep;
  }

  const normalMs =
    cut === 0 ? timeline.spanMs : Math.max(timeline.spanMs - cut * timeline.sliceMs, timeline.resolutionMs);
  const [from, to] = normalMs <= windowMs ? [0, normal.length] : busiest(normal, windowMs / timeline.sliceMs);
  const [firstOutage] = outage;
  return {
    calls,
    callsPerSecond: (sum(normal.slice(from, to)).calls * 1000) / Math.min(normalMs, windowMs),
    holdMs: meanHoldAround(normal, from, to),
    at: normal[from]!.at,
    outage: firstOutage && { calls: sum([...outage]).calls, at: firstOutage.number * timeline.sliceMs },
  };
}

/** The slices in or next to an outage, in order of time. Never all of them. */
function findOutages(slices: Slice[], calls: number): Set<Slice> {
  const periods = toPeriods(slices, Math.min(200, Math.max(40, calls / 20)));
  const slownessOf = ({ total }: Period): number => (total.totalSlowness / total.calls) ** 2;
  const failuresOf = ({ total }: Period): number => total.failures / total.calls;
  const mostFailures = baseline(periods, failuresOf) + OUTAGE_FAILURES;
  // Failures are often quick, and would make healthy calls look slow.
  const working = periods.filter((period) => failuresOf(period) <= mostFailures);
  const slowest = baseline(working, slownessOf) * OUTAGE_SLOWDOWN;
  const isBad = periods.map((period) => slownessOf(period) > slowest || failuresOf(period) > mostFailures);

  // An outage begins and ends in the middle of a period, which it skews too little to be detected, so neighbours go too.
  let bad = periods.filter((_, at) => isBad[at - 1] || isBad[at] || isBad[at + 1]);
  if (bad.length === periods.length) bad = periods.filter((_, at) => isBad[at]);
  return new Set(bad.length === periods.length ? [] : bad.flatMap((period) => period.slices));
}

function toPeriods(slices: Slice[], callsInEach: number): Period[] {
  const periods: Period[] = [];
  let remaining = sum(slices).calls;
  for (const slice of slices) {
    let period = periods.at(-1);
    if (!period || (period.total.calls >= callsInEach && remaining >= callsInEach))
      periods.push((period = { slices: [], total: emptyTally() }));
    period.slices.push(slice);
    addTally(period.total, slice.tally);
    remaining -= slice.tally.calls;
  }
  return periods;
}

/** The lower quartile, weighted by time and not by calls: retries can put most of a log's calls inside its outage. */
function baseline(periods: Period[], measure: (period: Period) => number): number {
  let remaining = periods.reduce((count, { slices }) => count + slices.length, 0) / 4;
  const sorted = periods.toSorted((a, b) => measure(a) - measure(b));
  return measure(sorted.find(({ slices }) => (remaining -= slices.length) <= 0)!);
}

/** The range of `slices` with the most calls that fits in `width` slices of time. */
function busiest(slices: Slice[], width: number): [from: number, to: number] {
  let best: [number, number] = [0, 0];
  for (let from = 0, to = 0, calls = 0, most = 0; to < slices.length; to++) {
    calls += slices[to]!.tally.calls;
    while (slices[to]!.number - slices[from]!.number >= width) calls -= slices[from++]!.tally.calls;
    if (calls > most) [most, best] = [calls, [from, to + 1]];
  }
  return best;
}

/** Calls are often slower at the peak than at night, so the hold time comes from as near the peak as it can. */
function meanHoldAround(slices: Slice[], from: number, to: number): number {
  const total = sum(slices.slice(from, to));
  while (total.calls < CALLS_FOR_HOLD_TIME && (from > 0 || to < slices.length)) {
    if (from > 0) addTally(total, slices[--from]!.tally);
    if (to < slices.length) addTally(total, slices[to++]!.tally);
  }
  return total.totalMs / total.calls;
}

function sum(slices: Slice[]): Tally {
  return slices.reduce((total, { tally }) => addTally(total, tally), emptyTally());
}
