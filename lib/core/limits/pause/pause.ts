import { now } from '../../util/clock.js';
import { Timer } from '../../util/timer.js';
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
  /** Waiters have a timer of their own, which keeps the process alive. */
  private readonly timer: Timer = new Timer(
    (time) => (time < this.endsAt ? this.timer.fireBy(this.endsAt) : this.end()),
    false,
  );

  /** `onChange` gets the new length, or 0 at the end. */
  constructor(private readonly onChange: (durationMs: number) => void) {}

  get remainingMs(): number {
    return this.endsAt === -Infinity ? 0 : Math.max(0, this.endsAt - now());
  }

  /** A shorter pause never cuts a longer one. */
  extend(durationMs: number): void {
    if (durationMs <= this.remainingMs) return;
    this.endsAt = now() + durationMs;
    this.timer.stop();
    this.timer.fireBy(this.endsAt);
    this.onChange(durationMs);
  }

  end(): void {
    if (this.endsAt === -Infinity) return;
    this.timer.stop();
    this.endsAt = -Infinity;
    this.onChange(0);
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
