import type { CpuAccount } from './account.js';

/** How the event loop fared over a short time. */
export interface LoopSample {
  readonly endedAt: number;
  readonly elapsedMs: number;
  /** The longest that a timer was late. */
  readonly delayMs: number;
  /** For how long new connections have been queuing. */
  readonly acceptingMs: number;
  readonly utilization: number;
  /** How much of it the thread waited for a CPU. */
  readonly descheduledMs: number;
}

/** The time constant of recent usage. */
const MEMORY_MS = 500;
/** Compartments that together use less of the loop than this are never paced, whatever else fills it. */
const MIN_CAPACITY = 0.7;
/** Steps of the capacity for each sample. */
const STEP = { withRoom: 0.01, full: -0.005, late: -0.03 };
/** The loop is left a little idle, or the order of its callbacks would decide who gets it, and not the pace. */
const TARGET_UTILIZATION = 0.98;
const FULL_UTILIZATION = 0.9;
/** Overload must last this long, and over several samples, so that a burst or one pause of the process is none. */
const MIN_OVERLOAD_MS = 250;
const MIN_OVERLOAD_SAMPLES = 4;
/** Random arrivals at half a core almost never keep the loop busy for this many calls, or queue this many. */
const OVERLOAD_CALLS = 40;
const QUEUED_CALLS = 12;
const MAX_OVERLOAD_MS = 2000;
const CATCH_UP_MS = 500;
/** Pacing starts with those that use at least this much of what the heaviest does. */
const NEAR_HEAVIEST = 0.75;
/** Refusing a request saves too little if it takes less CPU than this, or less than two refusals do. */
const MIN_REQUEST_MS = 1;
const MIN_REQUEST_IN_REFUSALS = 2;
/** Cheap requests are known to fill the loop once usage covers this time, and compartments explain this much of it. */
const KNOWN_AFTER_MS = 250;
const MIN_EXPLAINED = 0.5;
/** Refusals are paid from a compartment's part, but never leave its calls less of it than this. */
const MIN_SERVED = 0.3;
const EXCESS_WEIGHT = 5;
const MIN_PACE = 0.1;
const MIN_AVAILABLE = 0.02;
const MIN_REFUSALS_JUDGED = 20;
const REVIEW_EVERY_MS = 300;

/** What a paced compartment has asked for since its last review. */
interface Review {
  readonly startedAt: number;
  readonly arrivals: number;
  readonly admitted: number;
  readonly overheadMs: number;
  readonly holds: number;
  alwaysHadWaiters: boolean;
}

/** Decides which compartments are paced, and to what part of the loop. It reads no clock and measures nothing. */
export class Controller {
  /** The fraction of the loop that compartments share. It follows the delay. */
  private capacity = 1;
  /** The time that recent usage covers, and how much of it the thread waited for a CPU. */
  private recent = { ms: 0, descheduledMs: 0 };
  /** The fraction of that time which the thread could use. Nobody is charged for the rest, so it is not shared out. */
  private available = 1;
  private overload = { ms: 0, samples: 0 };
  private readonly paced = new Map<CpuAccount, Review>();

  get isPacing(): boolean {
    return this.paced.size > 0;
  }

  /** Whether the heaviest compartments all serve requests that are too cheap to pace. */
  hasNobodyToPace(accounts: readonly CpuAccount[]): boolean {
    if (this.isPacing || this.recent.ms < KNOWN_AFTER_MS) return false;
    const explained = accounts.reduce((sum, { utilization }) => sum + utilization, 0);
    return explained > MIN_EXPLAINED * this.available && nearHeaviest(accounts).every(servesCheapRequests);
  }

  /** `accounts` is undefined while nothing is measured. */
  update(sample: LoopSample, maxDelay: number, accounts: readonly CpuAccount[] | undefined): void {
    const { endedAt, elapsedMs, delayMs, utilization } = sample;
    const { ms, samples } = this.overload;
    // No pace shortens a delay in which the thread had no CPU.
    const lateMs = Math.max(delayMs - sample.descheduledMs, sample.acceptingMs);
    const isOverloaded = lateMs > maxDelay && utilization > FULL_UTILIZATION;
    this.overload = isOverloaded ? { ms: ms + elapsedMs, samples: samples + 1 } : { ms: 0, samples: 0 };
    if (accounts === undefined) return void (this.recent = { ms: 0, descheduledMs: 0 });

    this.age(sample, accounts);
    for (const [account, review] of this.paced) this.review(account, review, endedAt);
    this.adjustCapacity(lateMs, utilization, maxDelay);
    for (const account of this.findHeavy(accounts, delayMs)) {
      account.pacedAt = endedAt;
      account.isFlooded = false;
      this.beginReview(account, endedAt);
      // The others now catch up, which must not look like a flood of theirs.
      this.overload.ms = -CATCH_UP_MS;
    }
    const level = fairLevel(this.capacity * this.available, accounts, (account) =>
      this.paced.has(account) ? Infinity : account.utilization,
    );
    for (const account of this.paced.keys()) this.setPace(account, level * account.host.share());
  }

  private age(sample: LoopSample, accounts: readonly CpuAccount[]): void {
    const ms = this.recent.ms + sample.elapsedMs;
    const descheduledMs = this.recent.descheduledMs + sample.descheduledMs;
    const kept = Math.exp(-sample.elapsedMs / MEMORY_MS);
    for (const account of accounts) account.age(sample.endedAt, ms, kept);
    this.available = Math.max(MIN_AVAILABLE, 1 - descheduledMs / ms);
    this.recent = { ms: ms * kept, descheduledMs: descheduledMs * kept };
  }

  private setPace(account: CpuAccount, fairPart: number): void {
    const { utilization, overhead } = account;
    const part = (account.part = Math.max(fairPart - overhead, fairPart * MIN_SERVED));
    // Calls that were started earlier may still fill the loop, so fewer start until those are done.
    const excess = this.overload.samples > 1 ? Math.max(0, utilization - overhead - part) : 0;
    account.pace = Math.max(part - excess * EXCESS_WEIGHT, part * MIN_PACE);
  }

  private findHeavy(accounts: readonly CpuAccount[], delayMs: number): CpuAccount[] {
    const { ms, samples } = this.overload;
    if (ms < MIN_OVERLOAD_MS || samples < MIN_OVERLOAD_SAMPLES) return [];
    const level = fairLevel(
      (this.isPacing ? this.capacity : MIN_CAPACITY) * this.available,
      accounts,
      ({ utilization }) => utilization,
    );
    return nearHeaviest(accounts).filter((account) => {
      const { msPerCall } = account.cost;
      if (msPerCall === undefined || this.paced.has(account) || !isWorthPacing(account)) return false;
      const callMs = msPerCall / this.available;
      const isChance =
        ms < Math.min(OVERLOAD_CALLS * callMs, MAX_OVERLOAD_MS) && delayMs < QUEUED_CALLS * callMs;
      return !isChance && usageOf(account) > level;
    });
  }

  /** Ends the pacing of a compartment that asks for less than it is allowed. */
  private review(account: CpuAccount, review: Review, time: number): void {
    review.alwaysHadWaiters &&= account.host.hasWaiters();
    const elapsedMs = time - review.startedAt;
    if (elapsedMs < REVIEW_EVERY_MS) return;
    const arrivals = account.arrivals - review.arrivals;
    const demand = (arrivals * account.cost.msPerCall!) / elapsedMs;
    const hasBacklog = review.alwaysHadWaiters && account.holds > review.holds;
    // While calls that it has started fill the loop, new ones cannot even arrive.
    const fillsLoop = account.utilization > Math.min(account.pace!, MIN_CAPACITY * this.available);
    const isCatchingUp = this.overload.samples > 0 && fillsLoop;
    const refused = arrivals - (account.host.admitted() - review.admitted);
    if (refused >= MIN_REFUSALS_JUDGED && !account.refusesUnread)
      account.msPerRefusal = (account.totals.overheadMs - review.overheadMs) / refused;
    if ((hasBacklog || isCatchingUp || demand > account.pace!) && isWorthPacing(account))
      return this.beginReview(account, time);
    this.paced.delete(account);
    account.pace = undefined;
  }

  private beginReview(account: CpuAccount, startedAt: number): void {
    const { arrivals, holds, totals, host } = account;
    this.paced.set(account, {
      startedAt,
      arrivals,
      admitted: host.admitted(),
      overheadMs: totals.overheadMs,
      holds,
      alwaysHadWaiters: true,
    });
  }

  private adjustCapacity(lateMs: number, utilization: number, maxDelay: number): void {
    // No pace brings the delay below what one call of each takes.
    let oneCallEachMs = 0;
    for (const { cost } of this.paced.keys()) oneCallEachMs += cost.msPerCall! / this.available;
    const isLate = lateMs > Math.max(maxDelay * 0.75, oneCallEachMs + maxDelay / 4);
    const stepDown = isLate ? STEP.late : STEP.full;
    const step = utilization < TARGET_UTILIZATION || !this.isPacing ? STEP.withRoom : stepDown;
    this.capacity = Math.min(1, Math.max(MIN_CAPACITY, this.capacity + step));
  }
}

const usageOf = ({ utilization, host }: CpuAccount): number => utilization / host.share();

function nearHeaviest(accounts: readonly CpuAccount[]): CpuAccount[] {
  const heaviest = accounts.reduce((most, account) => Math.max(most, usageOf(account)), 0);
  return accounts.filter((account) => usageOf(account) > heaviest * NEAR_HEAVIEST);
}

function servesCheapRequests({ servesRequests, cost }: CpuAccount): boolean {
  return servesRequests && cost.msPerCall !== undefined && cost.msPerCall < MIN_REQUEST_MS;
}

function isWorthPacing(account: CpuAccount): boolean {
  const { servesRequests, cost, msPerRefusal } = account;
  const savesLittle = servesRequests && cost.msPerCall! < msPerRefusal * MIN_REQUEST_IN_REFUSALS;
  return !savesLittle && !servesCheapRequests(account);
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
