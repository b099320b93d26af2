import { isBacklog, type Call } from '../model/call.js';
import type { Settings } from '../config/settings.js';
import type { CompartmentStatus } from '../model/status.js';
import type { Block, Limit, LimitKind } from './limit.js';
import { TokenBucket } from './token-bucket.js';

export const QUOTA_EXHAUSTED: Block = { reason: 'quota-exhausted', saturates: true, isTimed: true };

export const quotaKind: LimitKind = {
  reasons: ['quota-exhausted'],
  appliesTo: ({ quota }) => quota !== undefined,
  create: (settings) => new Quota(settings),
};

/** What the waiters for one bucket will spend. */
export class Demand {
  waiters = 0;
  readonly waitersByPriority = [0, 0, 0];
  private readonly byPriority = [0, 0, 0];

  count({ cost, priorityIndex }: Call, change: 1 | -1): void {
    this.waiters += change;
    this.waitersByPriority[priorityIndex]! += change;
    this.byPriority[priorityIndex]! += cost * change;
    // Clears what rounding has left.
    if (this.waiters === 0) this.byPriority.fill(0);
  }

  /** The call's own cost, and that of the waiters that it would have to let go first. */
  upTo({ cost, priorityIndex }: Call): number {
    return cost + this.above(priorityIndex + 1);
  }

  /** The cost of the waiters that have a higher priority. */
  above(priorityIndex: number): number {
    let sum = 0;
    for (let index = 0; index < priorityIndex; index++) sum += this.byPriority[index]!;
    return sum;
  }
}

/** `quota`: one bucket for all of a compartment's calls. */
class Quota implements Limit {
  private readonly bucket: TokenBucket;
  private readonly demand = new Demand();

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

  retryAfterMs(call: Call): number {
    return this.bucket.msUntil(this.demand.upTo(call));
  }

  countWaiter(call: Call, change: 1 | -1): void {
    if (!isBacklog(call)) this.demand.count(call, change);
  }

  report(status: CompartmentStatus): void {
    status.quotaAvailable = Math.floor(this.bucket.available);
  }
}
