import { now } from '../../util/clock.js';
import { LONGEST_TIMER_MS } from '../../util/timer.js';
import type { Block, Limit, LimitHost, LimitKind } from '../limit.js';

const PAUSED: Block = { reason: 'paused', isTimed: true };

/** It is a limit only while it lasts, so that calls pay nothing for it otherwise. */
export const pauseKind: LimitKind = {
  reasons: ['paused'],
  appliesTo: (_settings, { pause }) => pause.remainingMs > 0,
  create: (_settings, { pause }) => new Paused(pause),
};

/** When a compartment's pause ends. */
export class Pause {
  private endsAt = -Infinity;
  private timer: NodeJS.Timeout | undefined;

  /** `onChange` gets the new length, or 0 at the end. */
  constructor(private readonly onChange: (durationMs: number) => void) {}

  get remainingMs(): number {
    return this.timer === undefined ? 0 : Math.max(0, this.endsAt - now());
  }

  /** A shorter pause never cuts a longer one. */
  extend(durationMs: number): void {
    if (durationMs <= this.remainingMs) return;
    this.endsAt = now() + durationMs;
    this.endOnTime();
    this.onChange(durationMs);
  }

  end(): void {
    if (this.timer === undefined) return;
    clearTimeout(this.timer);
    this.timer = undefined;
    this.onChange(0);
  }

  /** Waiters have a timer of their own, which keeps the process alive. */
  private endOnTime(): void {
    clearTimeout(this.timer);
    const ms = Math.min(Math.ceil(this.endsAt - now()), LONGEST_TIMER_MS);
    // Timers count whole milliseconds, so they may fire a moment early.
    const isEarly = (): boolean => ms === LONGEST_TIMER_MS || (this.remainingMs > 0 && this.remainingMs < 2);
    this.timer = setTimeout(() => (isEarly() ? this.endOnTime() : this.end()), ms).unref();
  }
}

class Paused implements Limit {
  readonly isPause = true;

  constructor(private readonly pause: LimitHost['pause']) {}

  configure(): void {}

  check(): Block | undefined {
    return this.pause.remainingMs > 0 ? PAUSED : undefined;
  }

  msUntilRoom(): number {
    return this.pause.remainingMs;
  }

  retryAfterMs(): number {
    return this.pause.remainingMs;
  }
}
