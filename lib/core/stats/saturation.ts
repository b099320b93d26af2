import { now } from '../util/clock.js';

const REFUSAL_COUNTS_FOR_MS = 1000;

/** Whether a compartment is saturated, and since when. It needs no timer. */
export class Saturation {
  private since = 0;
  private refusedAt = -Infinity;
  private hasWaiters = false;

  constructor(private readonly onSaturated: () => void) {}

  /** For how long it has been saturated, or undefined if it is not. */
  get durationMs(): number | undefined {
    const time = now();
    return this.holdsAt(time) ? time - this.since : undefined;
  }

  noteRefusal(time: number): void {
    this.begin(time);
    this.refusedAt = time;
  }

  noteWaiters(hasWaiters: boolean): void {
    if (hasWaiters && !this.hasWaiters) this.begin(now());
    this.hasWaiters = hasWaiters;
  }

  private holdsAt(time: number): boolean {
    return this.hasWaiters || time - this.refusedAt < REFUSAL_COUNTS_FOR_MS;
  }

  private begin(time: number): void {
    if (this.holdsAt(time)) return;
    this.since = time;
    this.onSaturated();
  }
}
