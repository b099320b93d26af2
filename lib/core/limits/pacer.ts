import type { Settings } from '../config/settings.js';
import { acceptQueue } from '../event-loop/accept-queue.js';
import type { CpuAccount } from '../event-loop/account.js';
import { thread } from '../event-loop/thread.js';
import { CRITICAL, type Call } from '../model/call.js';
import type { CpuFlow } from '../model/cpu-flow.js';
import { now } from '../util/clock.js';
import { Timer } from '../util/timer.js';
import type { Block, Limit, LimitHost, LimitKind } from './limit.js';

export const EVENT_LOOP_BUSY: Block = { reason: 'event-loop-busy', saturates: true };

/** The furthest that a quiet flow may run ahead of the pace, in time or else in calls. The heavy flows make up for it. */
const LEAD_MS = 200;
const LEAD_CALLS = 5;
/** The part of `maxDelay` that the calls of all paced compartments may take in one turn of the loop. */
const TURN_PART = 0.5;
/** A turn is long once the pace would have allowed this many times its calls. */
const LONG_TURN = 1.5;
/** Other work counts up to this many times its usual length, in which the latest turn has this weight. */
const USUAL_TURNS = 3;
const TURN_WEIGHT = 0.1;
/** A late start is made up for by this part of `maxDelay`, or else by one call. */
const CATCH_UP_PART = 0.5;
/** While connections queue, the loop turns up to this many more times between calls: Node accepts one in each turn. */
const ACCEPTING_TURNS = 16;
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
  /** Set by the first call since the loop last turned, with the account's work until then and the expected cost since. */
  private turn: { startedAt: number; workMs: number; takenMs: number } | undefined;
  private usualOthersMs = 0;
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
    const catchUpMs = Math.max(gapMs, this.account.host.maxDelay() * CATCH_UP_PART);
    const startAt = Math.max(this.nextStartAt, time - catchUpMs);
    // Critical calls are never held back, and what they owe must not outlast them.
    this.nextStartAt = Math.min(startAt, time + this.maxLeadMs(cpuFlow)) + gapMs;
    if (this.turn === undefined) this.endTurnSoon(0);
    this.turn ??= { startedAt: time, workMs: this.account.totals.workMs, takenMs: 0 };
    this.turn.takenMs += this.costMs(cpuFlow);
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
    // In a flood none waits: another will come in time for the next turn, and parsed bodies that wait make for long GCs.
    const mayWait = maxWaitMs > 0 && time - unread.refusedAt >= FLOOD_MS;
    if (mayWait ? Math.max(waitMs, unread.nextAt - time) > maxWaitMs : waitMs > 0) {
      unread.refusedAt = time;
      this.account.isFlooded = true;
      return false;
    }
    if (mayWait) {
      unread.nextAt = Math.max(unread.nextAt, time) + gapMs;
    } else {
      // It has its turn now. To refuse it later would waste its parsing.
      unread.passes = Math.min(unread.passes + 1, LEAD_CALLS);
      this.countStart(flow);
    }
    return true;
  }

  countWaiter({ cpuFlow, waiting }: Call, change: 1 | -1): void {
    if (waiting !== 'bounded' || cpuFlow?.account !== this.account) return;
    if (cpuFlow.waiters === 0) cpuFlow.lastEmptyAt = thread.now();
    this.account.waiters += change;
    cpuFlow.waiters += change;
  }

  /** A flow with more waiters than can start in time leaves half of the queue to the others. */
  queueShare({ cpuFlow, priorityIndex }: Call, maxQueuedCalls: number): 'open' | 'none' {
    if (!this.paces(cpuFlow) || priorityIndex === CRITICAL || cpuFlow.waiters * 2 < maxQueuedCalls)
      return 'open';
    const waitMs = (cpuFlow.waiters * this.costMs(cpuFlow)) / this.account.part;
    return waitMs > this.settings.maxWaitDuration ? 'none' : 'open';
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
    const { takenMs, workMs } = turn;
    // Input that misses this turn waits for the work of two. With no waiters a held call is lost, so only the work
    // that has really run counts twice.
    const twiceMs = 2 * (account.host.hasWaiters() ? takenMs : account.totals.workMs - workMs);
    const fitsTurn = Math.max(takenMs, twiceMs) < this.turnMs + leadMs;
    // Turns that other work makes long must not cost the compartment all of its part.
    const isLongTurn = takenMs * LONG_TURN < (takenMs + this.othersMs(time)) * account.pace!;
    return fitsTurn || isLongTurn ? waitMs : Math.max(waitMs, 1);
  }

  /** What other work has taken of this turn, up to a few times the usual: a garbage collection must not lengthen it. */
  private othersMs(time: number): number {
    const { startedAt, takenMs } = this.turn!;
    return Math.max(0, Math.min(time - startedAt - takenMs, this.usualOthersMs * USUAL_TURNS + 1));
  }

  private get turnMs(): number {
    return this.account.host.maxDelay() * TURN_PART * this.account.part;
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

  private endTurnSoon(turns: number, workMs?: number): void {
    setImmediate(this.endTurn, turns, workMs);
    // By then the waiter that began the next turn has run. One that still fits follows at once, since a whole batch of
    // input is cheaper to handle than the same in pieces.
    if (this.account.host.hasWaiters()) setImmediate(() => this.catchUp());
  }

  private readonly endTurn = (turns: number, workMs = this.account.totals.workMs): void => {
    // Not while its earlier calls run in those turns, or it would lose its part to them.
    const isOthersTurn = this.account.totals.workMs - workMs < this.turnMs;
    if (acceptQueue.isStanding && turns < ACCEPTING_TURNS && isOthersTurn)
      return this.endTurnSoon(turns + 1, workMs);
    this.usualOthersMs += (this.othersMs(now()) - this.usualOthersMs) * TURN_WEIGHT;
    this.turn = undefined;
    this.catchUp();
  };
}
