import { now } from '../util/clock.js';
import { Ranking, type Ranked } from '../util/ranking.js';
import type { Competitor, Rotation } from './rotation.js';

/** What is left of an earlier call's part in the typical duration, each time a call ends. */
const DECAY = 255 / 256;
/** The most that a flow keeps of what it is owed when its own limit makes it miss a turn, in typical calls. */
const MAX_CREDIT_CALLS = 2;
/** When nobody has waited for this long, no flow owes anything. */
const FORGIVEN_AFTER_MS = 60_000;
/** When a call ends, its flow owes at most twice what its calls usually take, within these bounds. */
const MIN_DEBT_LIMIT_MS = 1000;
const MAX_DEBT_LIMIT_MS = 60_000;
/** What is left of a flow's longest call in `usualMs`, each time one of its calls ends. */
const USUAL_DECAY = 7 / 8;

/** Waiters may come and go while no call starts, so idle accounts are also swept when there are this many. */
const MAX_UNSWEPT = 1000;

interface Account<Flow> extends Ranked {
  readonly id: unknown;
  /** Set while it is in the rotation. */
  flow: Flow | undefined;
  share: number;
  slots: number;
  /** Slot time divided by share, up to `countedAt`. */
  used: number;
  countedAt: number;
  /** How long its longer calls have taken of late. */
  usualMs: number;
  hasBeenIdle: boolean;
}

/**
 * `fairness: 'time'`: the flow that has used the least slot time for its share goes next. A running call counts for as
 * long as it has run, and for one typical call more. So a flow that holds many slots gives way before they have cost
 * it anything, and no estimate of its own calls can be wrong.
 */
export class SlotTime<Flow extends Competitor> implements Rotation<Flow> {
  private readonly accounts = new Map<unknown, Account<Flow>>();
  /** The ranks are lower bounds, since running calls raise them. `first` corrects those that it meets. */
  private readonly waiting = new Ranking<Account<Flow>>();
  /** Accounts with no call, by what they have used. Each is kept until the others have caught up with it. */
  private readonly idle = new Ranking<Account<Flow>>();
  /** What the flows that are being served have used. A newcomer starts here, so idleness earns nothing. */
  private level = 0;
  /** Where `level` last moved without anybody being served. No flow is owed time from before that. */
  private floor = 0;
  /** Runs only while somebody waits: slots that nobody else wants are free of charge. */
  private clock = 0;
  private tickedAt = 0;
  private waitedAt = 0;
  private mostUsed = 0;
  private durations = 0;
  private squaredDurations = 0;

  get first(): Flow | undefined {
    const { waiting } = this;
    for (let account = waiting.first; account !== undefined; account = waiting.first) {
      if (account.rank > -Infinity) waiting.move(account, this.rankOf(account));
      if (waiting.first === account) return account.flow;
    }
    return undefined;
  }

  has(flow: Flow): boolean {
    return this.accounts.get(flow.id)?.flow === flow;
  }

  all(): Flow[] {
    return this.waiting.all().map(({ flow }) => flow!);
  }

  add(flow: Flow, keepsTurn: boolean): void {
    const account = this.open(flow);
    account.flow = flow;
    account.used = Math.max(account.used, this.level - (MAX_CREDIT_CALLS * this.typicalMs) / account.share);
    this.waiting.set(account, keepsTurn ? -Infinity : this.rankOf(account));
  }

  remove(flow: Flow): void {
    if (!this.has(flow)) return;
    const account = this.accounts.get(flow.id)!;
    this.count(account);
    account.flow = undefined;
    this.waiting.remove(account);
    if (account.slots === 0) this.idle.set(account, account.used);
    if (this.idle.size > MAX_UNSWEPT) this.forgetIdle();
  }

  charge(flow: Flow): void {
    if (!this.has(flow)) return;
    const account = this.open(flow);
    account.used = Math.max(account.used, this.floor);
    if (this.waiting.first === account) this.level = Math.max(this.level, account.used);
    this.waiting.set(account, this.rankOf(account));
  }

  updateShare(flow: Flow): void {
    this.rerank(this.open(flow));
  }

  hold(owner: Competitor, slots: number): () => void {
    const account = this.open(owner);
    const startedAt = this.tickedAt;
    // Fixed now, so that calls which hang together do not make each other look usual.
    const limitMs = Math.min(Math.max(2 * account.usualMs, MIN_DEBT_LIMIT_MS), MAX_DEBT_LIMIT_MS);
    account.slots += slots;
    this.forgetIdle();
    return () => this.release(account, slots, startedAt, limitMs);
  }

  private release(account: Account<Flow>, slots: number, startedAt: number, limitMs: number): void {
    this.count(account);
    account.slots -= slots;
    const heldMs = this.tickedAt - startedAt;
    account.usualMs = Math.max(heldMs, account.usualMs * USUAL_DECAY);
    // To repay a call that hung would starve its flow for as long again.
    if (heldMs > limitMs)
      account.used = Math.min(account.used, this.level + (slots * limitMs) / account.share);
    const ms = Math.min(heldMs, limitMs);
    this.durations = this.durations * DECAY + ms;
    this.squaredDurations = this.squaredDurations * DECAY + ms * ms;
    if (account.flow !== undefined) return this.rerank(account);
    if (account.slots > 0) return;
    // Tenants that each call once are all served at the same level. If it stood still, they would starve the others.
    if (!account.hasBeenIdle && account.used > this.level)
      this.floor = this.level += (account.used - this.level) / (this.waiting.size + 1);
    account.hasBeenIdle = true;
    this.idle.set(account, account.used);
  }

  /** The mean duration, with each call weighted by its own: that of the call which a slot is most likely to hold. */
  private get typicalMs(): number {
    return Math.max(1, this.squaredDurations / this.durations || 0);
  }

  private rankOf({ used, slots, share, countedAt }: Account<Flow>): number {
    return used + (slots * (this.clock - countedAt + this.typicalMs)) / share;
  }

  private rerank(account: Account<Flow>): void {
    if (account.rank > -Infinity) this.waiting.move(account, this.rankOf(account));
  }

  /** The account, up to date and not idle. */
  private open({ id, share }: Competitor): Account<Flow> {
    let account = this.accounts.get(id);
    const isNew = account === undefined;
    if (account === undefined) {
      account = {
        id,
        flow: undefined,
        share,
        slots: 0,
        used: 0,
        countedAt: 0,
        usualMs: 0,
        hasBeenIdle: false,
        rank: 0,
        order: 0,
        index: -1,
      };
      this.accounts.set(id, account);
    }
    this.idle.remove(account);
    this.count(account);
    const { level } = this;
    if (isNew) account.used = level;
    if (share !== account.share) account.used = level + ((account.used - level) * account.share) / share;
    account.share = share;
    return account;
  }

  private count(account: Account<Flow>): void {
    const time = now();
    if (this.waiting.size > 0) {
      this.clock += time - this.tickedAt;
      this.waitedAt = time;
    } else if (time - this.waitedAt > FORGIVEN_AFTER_MS)
      this.floor = this.level = Math.max(this.level, this.mostUsed);
    this.tickedAt = time;
    account.used += (account.slots * (this.clock - account.countedAt)) / account.share;
    account.countedAt = this.clock;
    this.mostUsed = Math.max(this.mostUsed, account.used);
  }

  /** Not at the moment when it goes idle: a child that its own limit held back rejoins just after its call ends. */
  private forgetIdle(): void {
    const { idle } = this;
    for (let next = idle.first; next !== undefined && next.used <= this.level; next = idle.first) {
      idle.remove(next);
      this.accounts.delete(next.id);
    }
  }
}
