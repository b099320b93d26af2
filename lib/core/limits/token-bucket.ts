import type { QuotaSettings } from '../config/settings.js';
import { now } from '../util/clock.js';

/** A bucket of tokens that starts full and refills steadily. It has no timer. */
export class TokenBucket {
  private tokens: number;
  private refilledAt = now();
  /** What was spent under a higher quota and is too much for this one. It refills at the higher quota's rate. */
  private uncounted: TokenBucket | undefined = undefined;

  constructor(private quota: QuotaSettings) {
    this.tokens = quota.tokens;
  }

  get capacity(): number {
    return this.quota.tokens;
  }

  /** Below zero after more was spent than there was. */
  get available(): number {
    const time = now();
    this.tokens = Math.min(this.capacity, this.tokens + Math.max(0, time - this.refilledAt) * this.perMs);
    this.refilledAt = time;
    return this.tokens;
  }

  /** What has not refilled yet, with what a lower quota does not count. */
  get spent(): number {
    return this.capacity - this.available + (this.uncounted?.spent ?? 0);
  }

  /**
   * What was spent stays spent, but a change neither puts the bucket into debt nor makes a debt last longer. The rest
   * counts again under a higher quota, so that a change and back refills nothing.
   */
  configure(quota: QuotaSettings): void {
    const { quota: before, perMs } = this;
    if (quota.tokens === before.tokens && quota.per === before.per) return;
    const { spent, available, uncounted } = this;
    this.quota = quota;
    this.tokens = Math.max(quota.tokens - spent, Math.min(0, available) * Math.min(1, this.perMs / perMs));
    const rest = this.tokens - (quota.tokens - spent);
    this.uncounted = rest > 0 ? new TokenBucket(uncounted?.spent ? uncounted.quota : before) : undefined;
    this.uncounted?.spend(rest);
  }

  /** Never refuses. A negative amount gives tokens back. */
  spend(tokens: number): void {
    this.tokens = Math.min(this.capacity, this.available - tokens);
  }

  /** How long until this many tokens have come in. */
  msUntil(tokens: number): number {
    // Rounding must not refuse the tenth call of 0.1 on a quota of 1.
    const slack = this.capacity * 1e-12;
    // The balance only grows with time, so enough tokens at the last refill need no look at the clock.
    if (tokens <= this.tokens + slack) return 0;
    return Math.max(0, (tokens - this.available - slack) / this.perMs);
  }

  /** How long until a call of this cost may start. One that costs more than the bucket holds starts when it is full. */
  msUntilRoom(cost: number): number {
    return this.msUntil(Math.min(cost, this.capacity));
  }

  private get perMs(): number {
    return this.quota.tokens / this.quota.per;
  }
}
