/** The calls to one endpoint in one slice of time. */
export interface Tally {
  calls: number;
  failures: number;
  totalMs: number;
  /** The sum of `slowness` over the calls. */
  totalSlowness: number;
}

/** Tallies by the number of their slice. Only slices with calls have one, so the order of lines does not matter. */
export type Series = Map<number, Tally>;

const MOST_TALLIES = 300_000;
/** Slices of 1 s become 5 s, 10 s, 30 s, 1 min, 5 min and so on, and then keep doubling. */
const WIDENINGS = [5, 2, 3, 2, 5, 3, 2, 2];
/** Keeps a step from 1 ms to 4 ms from looking like an outage. */
const NOISE_MS = 5;

/** The root of the hold time. Its mean moves when many calls are slow, but hardly for a rare very slow one. */
function slowness(holdMs: number): number {
  return Math.sqrt(holdMs + NOISE_MS);
}

export function emptyTally(): Tally {
  return { calls: 0, failures: 0, totalMs: 0, totalSlowness: 0 };
}

/** Adds `other` to `tally`, and returns `tally`. */
export function addTally(tally: Tally, other: Tally): Tally {
  tally.calls += other.calls;
  tally.failures += other.failures;
  tally.totalMs += other.totalMs;
  tally.totalSlowness += other.totalSlowness;
  return tally;
}

/** Every endpoint's calls over time, in bounded memory: when there are too many tallies, slices get wider. */
export class Timeline {
  sliceMs = 1000;
  calls = 0;
  first = Infinity;
  last = -Infinity;
  /** A minute or a second if no timestamp is finer, and otherwise 0. */
  private grainMs = 60_000;
  private readonly allSeries = new Set<Series>();
  private tallies = 0;
  private widenings = 0;

  /** The shortest time in which calls can be counted. */
  get resolutionMs(): number {
    return Math.max(this.sliceMs, this.grainMs);
  }

  /** The time that the log covers, which goes on after its last timestamp until the next would have come. */
  get spanMs(): number {
    return this.last - this.first + (this.grainMs || (this.last - this.first) / (this.calls - 1));
  }

  add(series: Series, at: number, holdMs: number, failed: boolean): void {
    this.calls++;
    this.first = Math.min(this.first, at);
    this.last = Math.max(this.last, at);
    if (this.grainMs > 0 && at % this.grainMs !== 0) this.grainMs = at % 1000 === 0 ? 1000 : 0;

    const tally = this.tallyAt(series, Math.floor(at / this.sliceMs));
    tally.calls++;
    tally.failures += Number(failed);
    tally.totalMs += holdMs;
    tally.totalSlowness += slowness(holdMs);
    while (this.tallies > MOST_TALLIES) this.widen();
  }

  /** Moves all of `from` into `into`, whose slices are `factor` times as wide. */
  merge(into: Series, from: Series, factor = 1): void {
    const moved = [...from];
    this.tallies -= from.size;
    this.allSeries.delete(from);
    from.clear();
    for (const [slice, tally] of moved) addTally(this.tallyAt(into, Math.floor(slice / factor)), tally);
  }

  private tallyAt(series: Series, slice: number): Tally {
    let tally = series.get(slice);
    if (!tally) {
      series.set(slice, (tally = emptyTally()));
      this.allSeries.add(series);
      this.tallies++;
    }
    return tally;
  }

  private widen(): void {
    const factor = WIDENINGS[this.widenings++] ?? 2;
    this.sliceMs *= factor;
    // Over a copy, as each series leaves the set and comes back.
    for (const series of Array.from(this.allSeries)) this.merge(series, series, factor);
  }
}
