import { isBacklog, type Call } from '../model/call.js';
import type { Settings } from '../config/settings.js';
import type { CompartmentStatus } from '../model/status.js';
import { now } from '../util/clock.js';
import type { Block, Limit, LimitKind } from './limit.js';

const QUOTA_EXHAUSTED: Block = { reason: 'quota-exhausted', saturates: true, isTimed: true };

export const quotaKind: LimitKind = {
  reasons: ['quota-exhausted'],
  appliesTo: ({ quota }) => quota !== undefined,
  create: (settings) => new Quota(settings),
};

/** A bucket of tokens that starts full and refills steadily. */
class Quota implements Limit {
  private capacity = 0;
  private perMs = 0;
  private tokens = 0;
  private refilledAt = now();
  /** What the waiters of each priority will spend. */
  private readonly demand = [0, 0, 0];

  constructor(settings: Settings) {
    this.configure(settings);
  }

  /** What was spent stays spent. */
  configure({ quota }: Settings): void {
    const { tokens, per } = quota!;
    this.tokens = tokens === this.capacity ? this.available : tokens - (this.capacity - this.available);
    this.capacity = tokens;
    this.perMs = tokens / per;
  }

  check(call: Call): Block | undefined {
    return this.msUntilRoom(call) > 0 ? QUOTA_EXHAUSTED : undefined;
  }

  take(call: Call): void {
    this.addCost(call, call.cost);
  }

  /** The balance may fall below zero, which later calls wait out. */
  addCost(_call: Call, tokens: number): void {
    this.tokens = Math.min(this.capacity, this.available - tokens);
  }

  maxCost(): number {
    return this.capacity;
  }

  /** A job that costs more than the bucket holds starts when it is full. */
  msUntilRoom({ cost }: Call): number {
    return this.msUntil(Math.min(cost, this.capacity));
  }

  /** Counts the waiters that the call would have to let go first. */
  retryAfterMs({ cost, priorityIndex }: Call): number {
    return this.msUntil(
      this.demand.slice(0, priorityIndex + 1).reduce((sum, waiting) => sum + waiting, cost),
    );
  }

  countWaiter(call: Call, change: 1 | -1): void {
    if (!isBacklog(call)) this.demand[call.priorityIndex]! += call.cost * change;
  }

  /** Clears what rounding has left. */
  onQueueEmpty(): void {
    this.demand.fill(0);
  }

  report(status: CompartmentStatus): void {
    status.quotaAvailable = Math.floor(this.available);
  }

  private get available(): number {
    const time = now();
    this.tokens = Math.min(this.capacity, this.tokens + Math.max(0, time - this.refilledAt) * this.perMs);
    this.refilledAt = time;
    return this.tokens;
  }

  private msUntil(cost: number): number {
    // Rounding must not refuse the tenth call of 0.1 on a quota of 1.
    const slack = this.capacity * 1e-12;
    // The balance only grows with time, so enough tokens at the last refill need no look at the clock.
    if (cost <= this.tokens + slack) return 0;
    return Math.max(0, (cost - this.available - slack) / this.perMs);
  }
}
