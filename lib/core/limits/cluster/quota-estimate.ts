import { isBacklog, type Call } from '../../model/call.js';
import type { Quota } from '../../model/lease-store.js';
import { now } from '../../util/clock.js';
import { Timer } from '../../util/timer.js';
import { Demand } from '../quota.js';
import { TokenBucket } from '../token-bucket.js';
import { RETRY_MS } from './retry-gate.js';

/** What this process knows of one bucket in the store. It only decides when waiters ask; the store decides who starts. */
export class QuotaEstimate {
  readonly bucket: TokenBucket;
  readonly demand = new Demand();
  /** The store has refused a waiter, so calls ask only when the estimate has room for them. */
  isShort = false;
  /** Tells the store that nobody waits any more. */
  withdraw: (() => void) | undefined;
  private readonly timer: Timer;
  private readonly asking = { calls: 0, cost: 0 };
  private waiters = 0;
  private expiresAt = 0;

  constructor(
    quota: Quota,
    private readonly wake: () => void,
  ) {
    this.bucket = new TokenBucket(quota);
    this.timer = new Timer(wake);
  }

  get isInUse(): boolean {
    return this.waiters > 0 || this.asking.calls > 0;
  }

  /** Whether a call should not ask yet. If so, the waiters are woken when that changes. */
  holdsBack({ cost }: Call): boolean {
    if (!this.isShort) return false;
    const { bucket, asking } = this;
    const ms = bucket.msUntil(Math.min(cost, bucket.capacity) + asking.cost);
    if (ms === 0) return false;
    if (asking.calls > 0) return true;
    // One call asks whatever the estimate says, in case news of a refund was lost or the store has died.
    if (now() >= this.expiresAt) return false;
    this.timer.fireBy(Math.min(now() + ms, this.expiresAt));
    return true;
  }

  retryAfterMs(call: Call): number {
    return this.bucket.msUntil(this.demand.upTo(call));
  }

  update(tokensLeft: number): void {
    this.bucket.spend(this.bucket.available - tokensLeft);
    this.expiresAt = now() + RETRY_MS;
  }

  addCost(tokens: number): void {
    this.bucket.spend(tokens);
    if (this.isShort) this.wake();
  }

  /** Has the next waiter ask at once. */
  expire(): void {
    this.expiresAt = 0;
    this.wake();
  }

  countAsking({ cost }: Call, change: 1 | -1): void {
    const { asking } = this;
    asking.calls += change;
    asking.cost = asking.calls === 0 ? 0 : asking.cost + cost * change;
    if (change < 0 && this.isShort) this.wake();
  }

  countWaiter(call: Call, change: 1 | -1): void {
    this.waiters += change;
    if (!isBacklog(call)) this.demand.count(call, change);
  }

  /** From now on every call asks again. */
  reset(): void {
    this.isShort = false;
    this.timer.stop();
    this.withdraw?.();
    this.withdraw = undefined;
  }
}
