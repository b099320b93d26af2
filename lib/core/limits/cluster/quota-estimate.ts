import { isBacklog, type Call } from '../../model/call.js';
import type { Quota } from '../../model/lease-store.js';
import { now } from '../../util/clock.js';
import { Timer } from '../../util/timer.js';
import { Demand } from '../quota.js';
import { TokenBucket } from '../token-bucket.js';
import { RETRY_MS } from './retry-gate.js';

/**
 * After so many refusals within this time, the estimate refuses calls for the rest of it. The time is short, because
 * only the store knows of other processes' refunds.
 */
const FLOOD_REFUSALS = 10;
const FLOOD_MS = 20;

/** What this process knows of one bucket in the store. It only decides which calls ask; the store decides who starts. */
export class QuotaEstimate {
  readonly bucket: TokenBucket;
  readonly demand = new Demand();
  private readonly timer: Timer;
  private readonly asking = { calls: 0, cost: 0 };
  private waiters = 0;
  /** Set once the store has refused a waiter. It tells the store that nobody waits any more. */
  private withdraw: (() => void) | undefined;
  private expiresAt = 0;
  private refusals = { count: 0, until: 0 };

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

  /** For how long its refusals still count. */
  get msUntilStale(): number {
    return this.refusals.until - now();
  }

  /** The store has refused a waiter, or a flood of calls, so calls ask only when the estimate has room for them. */
  get isShort(): boolean {
    const { count, until } = this.refusals;
    return this.withdraw !== undefined || (count >= FLOOD_REFUSALS && now() < until);
  }

  /** Whether a call should not ask yet. If so, the waiters are woken when that changes. */
  holdsBack({ cost }: Call): boolean {
    if (!this.isShort) return false;
    const { bucket, asking } = this;
    if (this.withdraw === undefined)
      return cost > 0 && this.wakeIn(bucket.msUntilRoom(cost), this.refusals.until);
    const ms = bucket.msUntil(Math.min(cost, bucket.capacity) + asking.cost);
    if (ms > 0 && asking.calls > 0) return true;
    // One call asks whatever the estimate says, in case news of a refund was lost or the store has died.
    return this.wakeIn(ms, this.expiresAt);
  }

  retryAfterMs(call: Call): number {
    return this.bucket.msUntil(this.demand.upTo(call));
  }

  update(tokensLeft: number): void {
    this.bucket.spend(this.bucket.available - tokensLeft);
    this.expiresAt = now() + RETRY_MS;
  }

  countRefusal(): void {
    if (now() >= this.refusals.until) this.refusals = { count: 0, until: now() + FLOOD_MS };
    this.refusals.count++;
  }

  waitForRoom(withdraw: () => void): void {
    this.withdraw = withdraw;
  }

  addCost(tokens: number): void {
    this.bucket.spend(tokens);
    if (this.isShort) this.wake();
  }

  /** Has the next call ask at once. */
  expire(): void {
    this.expiresAt = this.refusals.count = 0;
    this.wake();
  }

  countAsking({ cost }: Call, change: 1 | -1): void {
    const { asking } = this;
    asking.calls += change;
    asking.cost = asking.calls === 0 ? 0 : asking.cost + cost * change;
    if (change < 0 && this.waiters > 0) this.wake();
  }

  countWaiter(call: Call, change: 1 | -1): void {
    this.waiters += change;
    if (!isBacklog(call)) this.demand.count(call, change);
  }

  /** Nobody waits for the store any more. */
  reset(): void {
    this.timer.stop();
    this.withdraw?.();
    this.withdraw = undefined;
  }

  /** False if there is nothing to wait for. */
  private wakeIn(ms: number, latest: number): boolean {
    if (ms === 0 || now() >= latest) return false;
    this.timer.fireBy(Math.min(now() + ms, latest));
    return true;
  }
}
