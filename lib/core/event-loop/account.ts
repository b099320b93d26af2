import { isBacklog, type Call } from '../model/call.js';
import { CallCost, CpuFlow } from '../model/cpu-flow.js';
import type { CpuStatus } from '../model/status.js';
import { thread } from './thread.js';

/** Past this, a new flow is not remembered, and so counts as quiet. */
const MAX_FLOWS = 5000;
const FORGOTTEN_BELOW_MS = 0.01;
/** A call counts toward `msPerCall` when it ends, since its CPU may come last, or else at this age. */
const COUNTED_AFTER_MS = 5000;
/** One long call must not set the pace of short ones, so it counts as no more than this, or so many usual calls. */
const OUTLIER_MS = 100;
const OUTLIER_TIMES = 20;
/** A tenth as fast as usage. */
const REFUSAL_COST_FADING = 0.1;
const ESTIMATE_OVER_MS = 1000;
/** A pooled connection or an interval that a call once opened must not be charged to it for ever. */
const OWNED_AFTER_END_MS = 1000;
const CHECK_FOR_END_MS = 100;

let accountsOpened = 0;

/** One call, or one HTTP request, with all that runs because of it. */
export class Trace {
  /** Undefined for a request that has not reached a compartment. */
  account: CpuAccount | undefined = undefined;
  /** Undefined until its work starts. */
  flow: CpuFlow | undefined = undefined;
  /** Those of the calls that it runs inside, and of the decorators above its own. */
  outerAccounts: readonly CpuAccount[] = [];
  ms = 0;
  startedAt = 0;
  /** The most of its time that counts toward `msPerCall`. None does until the call itself is counted. */
  maxCountedMs = 0;
  private hasEnded = false;
  private ownsUntil = -Infinity;

  constructor(
    readonly isOpen: () => boolean,
    readonly isRequest: boolean,
  ) {}

  charge(ms: number): void {
    this.ms += ms;
    this.account?.charge(this, ms);
  }

  /** The `outerAccounts` of a call that is made inside it. */
  get accounts(): readonly CpuAccount[] {
    const { account, outerAccounts } = this;
    return account === undefined || outerAccounts.includes(account)
      ? outerAccounts
      : [...outerAccounts, account];
  }

  /** Whether it ended so long ago that what it left behind is no longer its own. */
  hasLapsed(time: number): boolean {
    if (time < this.ownsUntil) return false;
    if (this.hasEnded) return true;
    this.hasEnded = !this.isOpen();
    this.ownsUntil = time + (this.hasEnded ? OWNED_AFTER_END_MS : CHECK_FOR_END_MS);
    return false;
  }
}

/** A compartment, as its account sees it. */
export interface AccountHost {
  readonly name: string;
  share(): number;
  maxDelay(): number;
  admitted(): number;
  hasWaiters(): boolean;
  onBlocked(blockedMs: number): void;
}

/** What one compartment uses of the event loop, and what the controller allows it. */
export class CpuAccount {
  /** The fraction of the loop that its calls are paced to. Undefined while they are not. */
  pace: number | undefined;
  /** When its latest pacing began. */
  pacedAt = 0;
  /** Since then, more than a burst has been held back. */
  isFlooded = false;
  /** Its waiters that have a deadline. */
  waiters = 0;
  /** The paced compartment that its calls last went on to. */
  pacedCallee: CpuAccount | undefined;
  /** The `pace` that it returns to once the loop has caught up. */
  part = 1;
  /** Recent fractions of the loop: in all, and for requests whose work has not started, most of them refused. */
  utilization = 0;
  overhead = 0;
  /** Since the start: the time of calls whose work began, and that of the other requests. */
  readonly totals = { workMs: 0, overheadMs: 0 };
  /** Its requests can be refused before their bodies are parsed. */
  refusesUnread = false;
  /** As seen while it was paced. It fades, so that pacing is tried again. */
  msPerRefusal = 0;
  /** Calls made while measuring, refused ones included. */
  arrivals = 0;
  /** Times that pacing has held a call back. */
  holds = 0;
  /** Its latest call was a client's own. */
  servesRequests = false;
  heaviestFlowMs = 0;
  readonly cost = new CallCost();
  /** Stands for all flows while nothing is measured. */
  readonly anyFlow = new CpuFlow(this, '');
  readonly id = ++accountsOpened;
  private readonly flows = new Map<CpuFlow['key'], CpuFlow>();
  private uncounted: Trace[] = [];
  private usedMs = 0;
  private overheadMs = 0;
  /** Set while nothing is measured. */
  private estimate: { at: number; admitted: number } | undefined;

  constructor(readonly host: AccountHost) {}

  /** Requests, events and other calls have flows of their own, so that a backlog or a job cannot crowd out requests. */
  flowOf(call: Call, caller: CpuAccount | undefined): CpuFlow {
    const source = (caller?.id ?? 0) * 3 + (isBacklog(call) ? 2 : Number(call.isRequest));
    const key = call.partition === undefined ? source : `${source} ${call.partition}`;
    return this.flows.get(key) ?? new CpuFlow(this, key);
  }

  /** Takes over a request's time so far, which went into its body, guards and pipes. */
  adopt(trace: Trace): void {
    trace.account?.charge(trace, -trace.ms);
    trace.outerAccounts = trace.accounts;
    trace.account = this;
    this.charge(trace, trace.ms);
  }

  /** The work of a trace that it has adopted is starting. */
  start(trace: Trace, flow: CpuFlow, time: number): void {
    this.charge(trace, -trace.ms);
    trace.flow = this.flows.get(flow.key) ?? flow;
    trace.startedAt = time;
    this.charge(trace, trace.ms);
    if (this.flows.size < MAX_FLOWS) this.flows.set(flow.key, trace.flow);
    this.uncounted.push(trace);
  }

  charge({ flow, ms: totalMs, maxCountedMs }: Trace, ms: number): void {
    this.usedMs += ms;
    if (flow === undefined) {
      this.overheadMs += ms;
      this.totals.overheadMs += ms;
      return;
    }
    this.totals.workMs += ms;
    flow.usedMs += ms;
    this.heaviestFlowMs = Math.max(this.heaviestFlowMs, flow.usedMs);
    if (maxCountedMs === 0) return;
    const countedMs = Math.min(totalMs, maxCountedMs) - Math.min(totalMs - ms, maxCountedMs);
    flow.cost.ms += countedMs;
    this.cost.ms += countedMs;
  }

  /** Updates the recent values, which cover `spanMs`, and keeps this fraction of the past. */
  age(time: number, spanMs: number, kept: number): void {
    this.uncounted = this.uncounted.filter((trace) => !this.count(trace, time));
    this.estimate = undefined;
    this.utilization = Math.min(1, Math.max(0, this.usedMs / spanMs));
    this.overhead = Math.max(0, this.overheadMs / spanMs);
    this.usedMs *= kept;
    this.overheadMs *= kept;
    this.heaviestFlowMs *= kept;
    this.msPerRefusal *= kept ** REFUSAL_COST_FADING;
    this.cost.age(kept);
    for (const flow of this.flows.values()) {
      flow.cost.age(kept);
      if ((flow.usedMs *= kept) >= FORGOTTEN_BELOW_MS) continue;
      this.flows.delete(flow.key);
      // Its waiters still hold it, and would start at a cost that nothing corrects.
      flow.cost.msPerCall = undefined;
    }
  }

  /** Measuring has ended. */
  reset(): void {
    this.pace = this.pacedCallee = undefined;
    this.uncounted = [];
    this.flows.clear();
    this.cost.age(0);
    this.usedMs = this.overheadMs = this.msPerRefusal = this.heaviestFlowMs = this.anyFlow.usedMs = 0;
    this.estimate = { at: thread.now(), admitted: this.host.admitted() };
  }

  get status(): CpuStatus | undefined {
    const { msPerCall } = this.cost;
    if (msPerCall === undefined) return undefined;
    const { estimate } = this;
    const time = thread.now();
    if (estimate !== undefined && time - estimate.at >= ESTIMATE_OVER_MS) {
      const admitted = this.host.admitted();
      this.utilization = Math.min(1, ((admitted - estimate.admitted) * msPerCall) / (time - estimate.at));
      this.estimate = { at: time, admitted };
    }
    return {
      utilization: Number(this.utilization.toFixed(3)),
      msPerCall: Number(msPerCall.toPrecision(3)),
      paced: this.pace !== undefined,
    };
  }

  private count(trace: Trace, time: number): boolean {
    if (trace.isOpen() && time - trace.startedAt < COUNTED_AFTER_MS) return false;
    const usualMs = Math.max(this.cost.msPerCall ?? Infinity, trace.flow!.cost.msPerCall ?? 0);
    trace.maxCountedMs = Math.max(OUTLIER_MS, usualMs * OUTLIER_TIMES);
    for (const { cost } of [this, trace.flow!]) {
      cost.calls++;
      cost.ms += Math.min(trace.ms, trace.maxCountedMs);
    }
    return true;
  }
}
