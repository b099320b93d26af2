import { now } from './clock.js';

/** Node fires a longer timer at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** One timer that fires at the earliest of the times asked for. */
export class Timer {
  private handle: NodeJS.Timeout | undefined;
  private dueAt = Infinity;

  constructor(
    private readonly onDue: (time: number) => void,
    private readonly keepsProcessAlive = true,
  ) {}

  /** Its time has come, but the event loop has not got to it yet. */
  get isOverdue(): boolean {
    return this.handle !== undefined && now() >= this.dueAt;
  }

  fireBy(time: number): void {
    if (time >= this.dueAt) return;
    clearTimeout(this.handle);
    const start = now();
    this.dueAt = Math.min(time, start + LONGEST_TIMER_MS);
    this.set(this.fire, Math.max(1, Math.ceil(Math.min(time - start, LONGEST_TIMER_MS))));
  }

  stop(): void {
    if (this.handle === undefined) return;
    clearTimeout(this.handle);
    this.handle = undefined;
    this.dueAt = Infinity;
  }

  private set(callback: () => void, ms: number): void {
    this.handle = setTimeout(callback, ms);
    if (!this.keepsProcessAlive) this.handle.unref();
  }

  private readonly fire = (): void => {
    // Timers count whole milliseconds, so they may fire a moment early.
    const earlyMs = this.dueAt - now();
    if (earlyMs > 0 && earlyMs < 2) this.set(this.finish, 2);
    else this.finish();
  };

  private readonly finish = (): void => {
    // A test may fake the timers and leave the clock alone.
    const time = Math.max(now(), this.dueAt);
    this.stop();
    this.onDue(time);
  };
}
