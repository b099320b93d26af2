import type { CpuAccount } from './account.js';

/** How the event loop fared over a short time. */
export interface LoopSample {
  readonly endedAt: number;
  readonly elapsedMs: number;
  /** The longest that a timer was late. */
  readonly delayMs: number;
  readonly utilization: number;
}

/** The time constant of recent usage. */
const MEMORY_MS = 500;
/** Compartments that together use less of the loop than this are never paced, whatever else fills it. */
const MIN_CAPACITY = 0.7;
const CAPACITY_STEP_UP = 0.01;
const CAPACITY_STEP_DOWN = 0.03;
const FULL_UTILIZATION = 0.9;
/** Overload must last this long, and over several samples, so that a burst or one pause of the process is none. */
const MIN_OVERLOAD_MS = 250;
const MIN_OVERLOAD_SAMPLES = 4;
/** Random arrivals at half a core almost never keep the loop busy for this many calls, or queue this many. */
const OVERLOAD_CALLS = 40;
const QUEUED_CALLS = 12;
const MAX_OVERLOAD_MS = 2000;
/** Pacing starts with those that use at least this much of what the heaviest does. */
const NEAR_HEAVIEST = 0.75;
/** To refuse a request that costs less than this saves too little. */
const MIN_REQUEST_MS = 1;
/** Refusals are paid from a compartment's part, but never leave its calls less of it than this. */
const MIN_SERVED = 0.6;
const REVIEW_EVERY_MS = 300;

/** What a paced compartment has asked for since its last review. */
interface Review {
  readonly startedAt: number;
  readonly arrivals: number;
  readonly holds: number;
  alwaysHadWaiters: boolean;
}

/** Decides which compartments are paced, and to what part of the loop. It reads no clock and measures nothing. */
export class Controller {
  /** The fraction of the loop that compartments share. It follows the delay. */
  private capacity = 1;
  private spanMs = 0;
  private overload = { ms: 0, samples: 0 };
  private readonly paced = new Map<CpuAccount, Review>();

  get isPacing(): boolean {
    return this.paced.size > 0;
  }

  /** `accounts` is undefined while nothing is measured. */
  update(sample: LoopSample, maxDelay: number, accounts: readonly CpuAccount[] | undefined): void {
    const { endedAt, elapsedMs, delayMs, utilization } = sample;
    const { ms, samples } = this.overload;
    const isOverloaded = delayMs > maxDelay && utilization > FULL_UTILIZATION;
    this.overload = isOverloaded ? { ms: ms + elapsedMs, samples: samples + 1 } : { ms: 0, samples: 0 };
    if (accounts === undefined) return void (this.spanMs = 0);

    const kept = Math.exp(-elapsedMs / MEMORY_MS);
    this.spanMs += elapsedMs;
    for (const account of accounts) account.age(endedAt, this.spanMs, kept);
    this.spanMs *= kept;

    for (const [account, review] of this.paced) this.review(account, review, endedAt);
    this.adjustCapacity(delayMs, maxDelay);
    for (const account of this.findHeavy(accounts, delayMs)) this.beginReview(account, endedAt);
    const level = fairLevel(this.capacity, accounts, (account) =>
      this.paced.has(account) ? Infinity : account.utilization,
    );
    for (const account of this.paced.keys()) {
      const part = level * account.host.share();
      account.pace = Math.max(part - account.overhead, part * MIN_SERVED);
    }
  }

  private findHeavy(accounts: readonly CpuAccount[], delayMs: number): CpuAccount[] {
    const { ms, samples } = this.overload;
    if (ms < MIN_OVERLOAD_MS || samples < MIN_OVERLOAD_SAMPLES) return [];
    const usage = ({ utilization, host }: CpuAccount): number => utilization / host.share();
    const level = fairLevel(MIN_CAPACITY, accounts, ({ utilization }) => utilization);
    const heaviest = accounts.reduce((most, account) => Math.max(most, usage(account)), 0);
    return accounts.filter((account) => {
      const { msPerCall } = account.cost;
      if (msPerCall === undefined || this.paced.has(account)) return false;
      if (account.servesRequests && msPerCall < MIN_REQUEST_MS) return false;
      const isChance =
        ms < Math.min(OVERLOAD_CALLS * msPerCall, MAX_OVERLOAD_MS) && delayMs < QUEUED_CALLS * msPerCall;
      return !isChance && usage(account) > Math.max(level, heaviest * NEAR_HEAVIEST);
    });
  }

  /** Ends the pacing of a compartment that asks for less than it is allowed. */
  private review(account: CpuAccount, review: Review, time: number): void {
    review.alwaysHadWaiters &&= account.host.hasWaiters();
    const elapsedMs = time - review.startedAt;
    if (elapsedMs < REVIEW_EVERY_MS) return;
    const demand = ((account.arrivals - review.arrivals) * account.cost.msPerCall!) / elapsedMs;
    const hasBacklog = review.alwaysHadWaiters && account.holds > review.holds;
    if (hasBacklog || demand > account.pace!) return this.beginReview(account, time);
    this.paced.delete(account);
    account.pace = undefined;
  }

  private beginReview(account: CpuAccount, startedAt: number): void {
    const { arrivals, holds } = account;
    this.paced.set(account, { startedAt, arrivals, holds, alwaysHadWaiters: true });
  }

  private adjustCapacity(delayMs: number, maxDelay: number): void {
    // No pace brings the delay below what one call of each takes.
    let oneCallEachMs = 0;
    for (const { cost } of this.paced.keys()) oneCallEachMs += cost.msPerCall!;
    const isLate = this.isPacing && delayMs > Math.max(maxDelay / 2, oneCallEachMs + maxDelay / 4);
    const capacity = this.capacity + (isLate ? -CAPACITY_STEP_DOWN : CAPACITY_STEP_UP);
    this.capacity = Math.min(1, Math.max(MIN_CAPACITY, capacity));
  }
}

/** Max-min fairness: the most that an account gets for each unit of its `share`. Infinity if all demands fit. */
function fairLevel(
  capacity: number,
  accounts: readonly CpuAccount[],
  demandOf: (account: CpuAccount) => number,
): number {
  const claims = accounts
    .map((account) => ({ demand: demandOf(account), share: account.host.share() }))
    .sort((a, b) => a.demand / a.share - b.demand / b.share || 0);
  let left = capacity;
  let shares = claims.reduce((sum, { share }) => sum + share, 0);
  for (const { demand, share } of claims) {
    if (demand / share > left / shares) return left / shares;
    left -= demand;
    shares -= share;
  }
  return Infinity;
}
