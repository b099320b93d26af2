import { isBacklog, type Call } from '../model/call.js';
import type { Settings } from '../config/settings.js';
import type { CompartmentStatus } from '../model/status.js';
import type { Block, Limit, LimitKind } from './limit.js';
import { TokenBucket } from './token-bucket.js';

const QUOTA_EXHAUSTED: Block = { reason: 'quota-exhausted', saturates: true, isTimed: true };

export const quotaKind: LimitKind = {
  reasons: ['quota-exhausted'],
  appliesTo: ({ quota }) => quota !== undefined,
  create: (settings) => new Quota(settings),
};

/** `quota`: one bucket for all of a compartment's calls. */
class Quota implements Limit {
  private readonly bucket: TokenBucket;
  /** What the waiters of each priority will spend. */
  private readonly demand = [0, 0, 0];

  constructor({ quota }: Settings) {
    this.bucket = new TokenBucket(quota!);
  }

  configure({ quota }: Settings): void {
    this.bucket.configure(quota!);
  }

  check(call: Call): Block | undefined {
    return this.msUntilRoom(call) > 0 ? QUOTA_EXHAUSTED : undefined;
  }

  take({ cost }: Call): void {
    this.bucket.spend(cost);
  }

  addCost(_call: Call, tokens: number): void {
    this.bucket.spend(tokens);
  }

  maxCost(): number {
    return this.bucket.capacity;
  }

  msUntilRoom({ cost }: Call): number {
    return this.bucket.msUntilRoom(cost);
  }

  /** Counts the waiters that the call would have to let go first. */
  retryAfterMs({ cost, priorityIndex }: Call): number {
    return this.bucket.msUntil(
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
    status.quotaAvailable = Math.floor(this.bucket.available);
  }
}
