import type { Settings } from '../config/settings.js';
import type { CpuAccount } from '../event-loop/account.js';
import { CRITICAL, type Call } from '../model/call.js';
import type { CpuFlow } from '../model/cpu-flow.js';
import { now } from '../util/clock.js';
import { Timer } from '../util/timer.js';
import type { Block, Limit, LimitHost, LimitKind } from './limit.js';

export const EVENT_LOOP_BUSY: Block = { reason: 'event-loop-busy', saturates: true };

/** The furthest that a quiet flow may run ahead of the pace, in time or else in calls. The heavy flows make up for it. */
const LEAD_MS = 200;
const LEAD_CALLS = 5;
/** Parts of `maxDelay`: what the calls may take in one turn of the loop, and how much of a late start is made up for. */
const TURN_PART = 0.1;
const CATCH_UP_PART = 0.5;
/** A waiter lets the loop turn this many more times, since Node accepts only one connection in each turn. */
const EXTRA_TURNS = 4;
const FLOOD_MS = 500;
/** The lightest of this many tenants is woken, so that a wake takes constant time. */
const TENANTS_COMPARED = 32;

export const pacerKind: LimitKind = {
  reasons: ['event-loop-busy'],
  appliesTo: (_settings, { cpu }) => cpu !== undefined,
  create: (settings, host) => new Pacer(host.cpu!, host, settings),
};

/**
 * `eventLoop`: while the controller sets a pace, starts the compartment's own calls evenly at that pace, and lets the
 * loop turn between them. A flow may run ahead by as much as it is lighter than the heaviest.
 */
export class Pacer implements Limit {
  readonly perTenant = true;
  readonly perFlow = true;
  private nextStartAt = -Infinity;
  /** Set by the first call since the loop last turned, with the account's totals then, and the calls since. */
  private turn: { startedAt: number; starts: number; workMs: number; taken: number } | undefined;
  /** Tenants that may have a waiter to wake, each with its lightest flow. */
  private readonly held = new Map<string | undefined, CpuFlow>();
  private readonly timer = new Timer(() => this.catchUp());
  private readonly unread = { nextAt: -Infinity, refusedAt: -Infinity, passes: 0 };
  private isWaking = false;

  constructor(
    private readonly account: CpuAccount,
    private readonly host: LimitHost,
    private settings: Settings,
  ) {}

  configure(settings: Settings): void {
    this.settings = settings;
  }

  check(call: Call): Block | undefined {
    const waitMs = this.msUntilRoom(call);
    if (waitMs === 0) return undefined;
    const flow = call.cpuFlow!;
    this.account.holds++;
    if (flow.usedMs < (this.held.get(call.partition)?.usedMs ?? Infinity))
      this.held.set(call.partition, flow);
    this.wakeIn(waitMs);
    return EVENT_LOOP_BUSY;
  }

  take({ cpuFlow, isRequest }: Call): void {
    if (!this.paces(cpuFlow)) return;
    if (isRequest && this.unread.passes > 0) this.unread.passes--;
    else this.countStart(cpuFlow);
  }

  private countStart(cpuFlow: CpuFlow): void {
    const time = now();
    const gapMs = this.gapMs(cpuFlow);
    const startAt = Math.max(this.nextStartAt, time - this.account.host.maxDelay() * CATCH_UP_PART);
    // Critical calls are never held back, and what they owe must not outlast them.
    this.nextStartAt = Math.min(startAt, time + this.maxLeadMs(cpuFlow)) + gapMs;
    if (this.turn === undefined) setImmediate(this.endTurn);
    const { starts, workMs } = this.account.totals;
    (this.turn ??= { startedAt: time, starts, workMs, taken: 0 }).taken++;
  }

  msUntilRoom({ cpuFlow, priorityIndex, isRequest }: Call): number {
    const passes = priorityIndex === CRITICAL || (isRequest && this.unread.passes > 0);
    return !passes && this.paces(cpuFlow) ? this.waitMs(cpuFlow) : 0;
  }

  /**
   * Whether a request whose body is unread can expect to start in time. Those that pass are not waiters until they have
   * been parsed, which is often their whole cost, so they are counted here at the same pace.
   */
  expectsInTime(call: Call, waiters: number, maxWaitMs: number): boolean {
    this.account.refusesUnread = true;
    if (this.account.pace === undefined) return true;
    const { unread } = this;
    const time = now();
    const flow = this.account.flowOf(call, undefined);
    const gapMs = this.gapMs(flow);
    const waitMs = this.waitMs(flow) + waiters * gapMs;
    const isFlood = time - unread.refusedAt < FLOOD_MS;
    // A flood leaves room in the queue for those that are still being read, or they would be parsed only to expire.
    if (unread.nextAt - time > maxWaitMs || waitMs > (isFlood ? maxWaitMs / 2 : maxWaitMs)) {
      unread.refusedAt = time;
      return false;
    }
    // In a flood, a pause of the loop must not let a whole queue of them pass together.
    const earliest = isFlood ? time + maxWaitMs : time;
    unread.nextAt = Math.max(unread.nextAt, earliest - this.account.host.maxDelay() * CATCH_UP_PART) + gapMs;
    if (maxWaitMs > 0) return true;
    // One that cannot wait has its turn now. To refuse it later would waste its parsing.
    unread.passes = Math.min(unread.passes + 1, LEAD_CALLS);
    this.countStart(flow);
    return true;
  }

  countWaiter({ cpuFlow, waiting }: Call, change: 1 | -1): void {
    if (waiting === 'bounded' && cpuFlow?.account === this.account) cpuFlow.waiters += change;
  }

  /** A call that cannot have its turn in time is refused at once, which costs the loop less than a wait does. */
  queueShare({ cpuFlow, priorityIndex, isRequest }: Call): 'open' | 'none' {
    const { queueOrder, maxWaitDuration } = this.settings;
    if (!this.paces(cpuFlow) || priorityIndex === CRITICAL || queueOrder !== 'fifo') return 'open';
    // `expectsInTime` has judged it before its body was parsed.
    if (isRequest && this.account.refusesUnread) return 'open';
    return cpuFlow.waiters * this.costMs(cpuFlow) > maxWaitDuration * this.account.part ? 'none' : 'open';
  }

  catchUp(): void {
    // A woken waiter's work runs at once, and may make a call here.
    if (this.isWaking) return;
    this.isWaking = true;
    for (let next = this.lightestHeld(); next !== undefined; next = this.lightestHeld()) {
      const [partition, flow] = next;
      const waitMs = this.account.pace === undefined ? 0 : this.waitMs(flow);
      if (waitMs > 0) {
        this.wakeIn(waitMs);
        break;
      }
      this.held.delete(partition);
      this.host.wakeTenantNow(partition);
    }
    this.isWaking = false;
  }

  private paces(flow: CpuFlow | undefined): flow is CpuFlow {
    return this.account.pace !== undefined && flow?.account === this.account;
  }

  private waitMs(flow: CpuFlow): number {
    const { account, turn } = this;
    const time = now();
    const lightness = flow.usedMs < account.heaviestFlowMs ? 1 - flow.usedMs / account.heaviestFlowMs : 0;
    const leadMs = this.maxLeadMs(flow) * lightness ** 2;
    const waitMs = Math.max(0, this.nextStartAt - leadMs - time);
    if (turn === undefined) return waitMs;
    const notBegun = Math.max(0, turn.taken - (account.totals.starts - turn.starts));
    const spentMs = account.totals.workMs - turn.workMs + notBegun * this.costMs(flow);
    const fitsTurn = spentMs < account.host.maxDelay() * TURN_PART + leadMs;
    // A turn that other work makes long must not cost the compartment all of its part.
    const isLongTurn = spentMs * 2 < (time - turn.startedAt) * account.pace!;
    return fitsTurn || isLongTurn ? waitMs : Math.max(waitMs, 1);
  }

  private costMs(flow: CpuFlow): number {
    return flow.cost.msPerCall ?? this.account.cost.msPerCall!;
  }

  private gapMs(flow: CpuFlow): number {
    return this.costMs(flow) / this.account.pace!;
  }

  private maxLeadMs(flow: CpuFlow): number {
    return Math.max(LEAD_MS, LEAD_CALLS * this.gapMs(flow));
  }

  /** Never later than `LEAD_MS`, since pacing may end meanwhile. */
  private wakeIn(ms: number): void {
    this.timer.fireBy(now() + Math.min(ms, LEAD_MS));
  }

  private lightestHeld(): [string | undefined, CpuFlow] | undefined {
    let lightest: [string | undefined, CpuFlow] | undefined;
    let compared = 0;
    for (const entry of this.held) {
      if (lightest === undefined || entry[1].usedMs < lightest[1].usedMs) lightest = entry;
      if (++compared === TENANTS_COMPARED) break;
    }
    return lightest;
  }

  private readonly endTurn = (turns = 0, workMs = this.account.totals.workMs): void => {
    const { host, totals } = this.account;
    // Not while its earlier calls run in those turns, or it would lose its part to them.
    const isOthersTurn = totals.workMs - workMs < host.maxDelay() * TURN_PART;
    const isUsedUp = workMs - this.turn!.workMs >= host.maxDelay() * TURN_PART;
    if (turns < EXTRA_TURNS && isUsedUp && isOthersTurn && host.hasWaiters())
      return void setImmediate(this.endTurn, turns + 1, workMs);
    this.turn = undefined;
    this.catchUp();
  };
}
