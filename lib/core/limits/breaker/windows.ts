import { now } from '../../util/clock.js';

export interface Counts {
  calls: number;
  failed: number;
  slow: number;
}

/** The latest calls that a circuit judges. */
export interface SlidingWindow extends Counts {
  add(isFailed: boolean, isSlow: boolean): void;
  /** Drops what a window of this size no longer holds. Call it before reading the counts. */
  slide(size: number): void;
}

const FAILED = 1;
const SLOW = 2;
const KINDS = 4;

/** It stores only the calls that failed or were slow, so that a healthy tenant costs no memory. */
export class CountWindow implements SlidingWindow {
  calls = 0;
  failed = 0;
  slow = 0;
  private seen = 0;
  /** For each, its place among all calls times `KINDS`, plus its flags. */
  private bad: number[] | undefined = undefined;

  add(isFailed: boolean, isSlow: boolean): void {
    const entry = this.seen++ * KINDS + (isFailed ? FAILED : 0) + (isSlow ? SLOW : 0);
    this.calls++;
    if (!isFailed && !isSlow) return;
    if (this.bad === undefined) this.bad = [entry];
    else this.bad.push(entry);
    this.count(entry, 1);
  }

  slide(size: number): void {
    this.calls = Math.min(this.calls, size);
    const oldest = (this.seen - this.calls) * KINDS;
    while ((this.bad?.[0] ?? oldest) < oldest) this.count(this.bad!.shift()!, -1);
  }

  private count(entry: number, change: 1 | -1): void {
    if ((entry % KINDS) & FAILED) this.failed += change;
    if ((entry % KINDS) & SLOW) this.slow += change;
  }
}

interface Second extends Counts {
  /** A whole number, which takes less memory. */
  readonly startedAt: number;
  next: Second | undefined;
}

/** Counts the calls that ended in each second. They are linked, since an array would cost each tenant more. */
export class TimeWindow implements SlidingWindow {
  calls = 0;
  failed = 0;
  slow = 0;
  private first: Second | undefined = undefined;
  private last: Second | undefined = undefined;

  add(isFailed: boolean, isSlow: boolean): void {
    const { first, last } = this;
    const startedAt = Math.floor(now());
    const counts = { calls: 1, failed: Number(isFailed), slow: Number(isSlow), startedAt, next: undefined };
    if (first === undefined) this.first = this.last = counts;
    else if (startedAt - last!.startedAt < 1000) addCounts(last!, counts, 1);
    else this.last = last!.next = counts;
    addCounts(this, counts, 1);
  }

  slide(size: number): void {
    const oldest = now() - size * 1000;
    for (; this.first !== undefined && this.first.startedAt <= oldest; this.first = this.first.next)
      addCounts(this, this.first, -1);
  }
}

function addCounts(total: Counts, { calls, failed, slow }: Counts, sign: 1 | -1): void {
  total.calls += calls * sign;
  total.failed += failed * sign;
  total.slow += slow * sign;
}
