import type { EventEmitter } from 'node:events';
import type { Call } from '../model/call.js';
import type { CpuFlow } from '../model/cpu-flow.js';
import type { EventLoopStatus } from '../model/status.js';
import { acceptQueue } from './accept-queue.js';
import { Trace, type CpuAccount } from './account.js';
import { BlockFinder, type UnownedCause } from './blocks.js';
import { Controller, type LoopSample } from './controller.js';
import { Meter } from './meter.js';
import { thread } from './thread.js';

const CALM_TICK_MS = 20;
const MEASURING_TICK_MS = 4;
const SAMPLE_MS = 50;
/** Two late samples within this time start the measuring, and it goes on for as long after the last. */
const PRESSURE_MS = 1000;
/** Measuring costs throughput, so with nobody to pace it is suspended for this long, or until the delay grows this much. */
const SUSPENDED_MS = 3000;
const DELAY_GROWTH = 4;
const STATUS_MEMORY_MS = 500;

/** A registry, as the monitor sees it. */
export interface MonitorMember {
  readonly maxDelay: number;
  onMeasuringChanged(): void;
  onUnownedBlock(blockedMs: number, cause: UnownedCause): void;
}

/** Watches the event loop for all registries. Under pressure it has the meter measure, and the controller decide. */
export class LoopMonitor {
  isMeasuring = false;
  maxDelay = Infinity;
  readonly acceptQueue = acceptQueue;
  /** Weak, since a registry need not be closed. */
  private members: WeakRef<MonitorMember>[] = [];
  private readonly accounts = new Set<CpuAccount>();
  private readonly controller = new Controller();
  private readonly blocks = new BlockFinder((ms, cause) => this.liveMembers[0]?.onUnownedBlock(ms, cause));
  private readonly meter = new Meter((trace, ms, lostMs) => {
    trace.charge(ms - lostMs);
    this.blocks.noteRun(trace, ms);
    if (trace.account !== undefined) this.chargedSinceLookMs += ms;
  });
  private readonly recent = { delayMs: 0, utilization: 0, owned: 0 };
  private timer: NodeJS.Timeout | undefined;
  private tickDueAt = 0;
  private lookedAt = thread.now();
  private idleAtLookMs = thread.idleMs();
  private chargedSinceLookMs = 0;
  private sample = {
    startedAt: thread.now(),
    idleMs: thread.idleMs(),
    descheduledMs: thread.descheduledMs(),
    delayMs: 0,
  };
  private lateAt = -Infinity;
  private pressureEndsAt = -Infinity;
  private suspension: { endsAt: number; maxDelayMs: number } | undefined;
  /** Start-up blocks the loop, and no compartment is to blame before the first call. */
  private hasSeenCall = false;

  private static shared: LoopMonitor | undefined;

  static join(member: MonitorMember): LoopMonitor {
    const monitor = (LoopMonitor.shared ??= new LoopMonitor());
    monitor.members.push(new WeakRef(member));
    monitor.maxDelay = Math.min(monitor.maxDelay, member.maxDelay);
    if (monitor.timer === undefined) monitor.schedule();
    return monitor;
  }

  leave(member: MonitorMember | undefined): void {
    const staying = this.liveMembers.filter((other) => other !== member);
    this.members = staying.map((other) => new WeakRef(other));
    this.maxDelay = staying.reduce((least, { maxDelay }) => Math.min(least, maxDelay), Infinity);
    if (staying.length > 0) return;
    thread.clearTimeout(this.timer);
    this.blocks.stop();
    this.setMeasuring(false);
    if (LoopMonitor.shared === this) LoopMonitor.shared = undefined;
  }

  get status(): EventLoopStatus {
    const { delayMs, utilization, owned } = this.recent;
    return {
      delayMs: Number(delayMs.toFixed(1)),
      utilization: Number(utilization.toFixed(3)),
      unattributed: Number(Math.max(0, utilization - owned).toFixed(3)),
    };
  }

  /** Call it as calls come, start and end: one long turn of the loop can hold thousands of them, and no timer fires meanwhile. */
  poll(time: number): void {
    if (time - this.lookedAt > CALM_TICK_MS) this.look();
    this.hasSeenCall = true;
  }

  /** Call it first thing for each HTTP request. Its time goes to the compartment that it reaches, if any. */
  beginRequest(response: EventEmitter): void {
    // Hooks that start within this callback are not told of its end, so the trace would never be left.
    const wasMeasuring = this.isMeasuring;
    if (this.hasSeenCall) this.poll(thread.now());
    if (!wasMeasuring || !this.isMeasuring) return;
    // The trace outlives the request on its socket, and must not keep a parsed body alive.
    let isOpen = true;
    response.on('close', () => (isOpen = false));
    this.meter.enter(new Trace(() => isOpen, true));
  }

  /** Counts a call that asks to start, and gives its flow. */
  arrive(account: CpuAccount, call: Call): CpuFlow {
    this.poll(thread.now());
    if (!this.isMeasuring) return account.anyFlow;
    this.accounts.add(account);
    account.arrivals++;
    account.servesRequests = call.isRequest;
    if (account.pace !== undefined)
      for (const outer of this.meter.current?.accounts ?? [])
        if (outer !== account) outer.pacedCallee = account;
    const request = this.requestOf(call);
    if (request !== undefined) account.adopt(request);
    return account.flowOf(call, call.isRequest ? undefined : this.meter.current?.account);
  }

  /** The trace for a call whose work starts while measuring. A route's is that of its request. */
  begin(account: CpuAccount, call: Call, isOpen: () => boolean): Trace {
    const request = this.requestOf(call);
    const trace = request?.account === account ? request : new Trace(isOpen, false);
    if (trace !== request) trace.outerAccounts = this.meter.current?.accounts ?? [];
    trace.account = account;
    this.accounts.add(account);
    account.start(trace, call.cpuFlow ?? account.anyFlow, thread.now());
    return trace;
  }

  /** Runs `work` so that it, and all which follows from it, is charged to the trace. */
  run<T>(trace: Trace, call: Call, work: () => T): T {
    // Of stacked decorators, the innermost has adopted the request, and must still find it.
    return this.requestOf(call)?.account === undefined ? this.meter.run(trace, work) : work();
  }

  /** The HTTP request that this is the route's call of, until its work has started. */
  private requestOf({ isRequest, group }: Call & { group?: unknown }): Trace | undefined {
    const { current } = this.meter;
    // A GraphQL field has a group, and does not answer for the rest of its request.
    const isRoute = isRequest && group === undefined;
    return isRoute && current?.isRequest && current.flow === undefined ? current : undefined;
  }

  private get liveMembers(): MonitorMember[] {
    return this.members.flatMap((member) => member.deref() ?? []);
  }

  private schedule(): void {
    const ms = this.isMeasuring ? MEASURING_TICK_MS : CALM_TICK_MS;
    this.tickDueAt = thread.now() + ms;
    this.timer = thread.setTimeout(this.tick, ms).unref();
  }

  private readonly tick = (): void => {
    this.look();
    if (this.members.some((member) => member.deref() === undefined)) this.leave(undefined);
    if (this.members.length > 0) this.schedule();
  };

  private look(): void {
    const { sample } = this;
    // Inside a call, its time so far would look like nobody's.
    this.meter.flush();
    const time = thread.now();
    const idle = thread.idleMs();
    const busyMs = time - this.lookedAt - (idle - this.idleAtLookMs);
    if (this.hasSeenCall) this.blocks.noteGap(busyMs - this.chargedSinceLookMs);
    this.lookedAt = time;
    this.idleAtLookMs = idle;
    this.chargedSinceLookMs = 0;
    sample.delayMs = Math.max(sample.delayMs, time - this.tickDueAt);
    const elapsedMs = time - sample.startedAt;
    if (elapsedMs < SAMPLE_MS) return;
    this.sample = { startedAt: time, idleMs: idle, descheduledMs: thread.descheduledMs(), delayMs: 0 };
    const utilization = Math.max(0, 1 - (idle - sample.idleMs) / elapsedMs);
    this.judge({
      endedAt: time,
      elapsedMs,
      delayMs: sample.delayMs,
      acceptingMs: this.acceptQueue.standingMs(time),
      utilization,
      descheduledMs: this.sample.descheduledMs - sample.descheduledMs,
    });
  }

  private judge(sample: LoopSample): void {
    const { recent, controller } = this;
    const { endedAt: time, delayMs } = sample;
    const weight = 1 - Math.exp(-sample.elapsedMs / STATUS_MEMORY_MS);
    recent.delayMs += (delayMs - recent.delayMs) * weight;
    recent.utilization += (sample.utilization - recent.utilization) * weight;
    const accounts = [...this.accounts];
    controller.update(sample, this.maxDelay, this.isMeasuring ? accounts : undefined);
    if (this.isMeasuring || this.suspension === undefined)
      recent.owned = accounts.reduce((sum, account) => sum + account.utilization, 0);
    this.blocks.endSample(sample, this.isMeasuring, this.meter.takeCallbacks());

    const isLate = Math.max(delayMs, sample.acceptingMs) > this.maxDelay && this.hasSeenCall;
    if (controller.isPacing || (isLate && time - this.lateAt - sample.elapsedMs < PRESSURE_MS))
      this.pressureEndsAt = time + PRESSURE_MS;
    if (isLate) this.lateAt = time;
    this.updateSuspension(sample, accounts);
    const isNeeded = time < this.pressureEndsAt && (this.suspension === undefined || controller.isPacing);
    this.setMeasuring((isNeeded || this.blocks.isWatching(time)) && this.members.length > 0);
  }

  private updateSuspension({ endedAt: time, delayMs }: LoopSample, accounts: CpuAccount[]): void {
    const { suspension } = this;
    if (this.controller.hasNobodyToPace(accounts)) {
      const maxDelayMs = Math.max(this.recent.delayMs, this.maxDelay) * DELAY_GROWTH;
      this.suspension = { endsAt: time + SUSPENDED_MS, maxDelayMs };
    } else if (suspension !== undefined && (time > suspension.endsAt || delayMs > suspension.maxDelayMs)) {
      this.suspension = undefined;
    }
  }

  private setMeasuring(isMeasuring: boolean): void {
    if (isMeasuring === this.isMeasuring) return;
    this.isMeasuring = isMeasuring;
    if (isMeasuring) this.meter.start();
    else this.meter.stop();
    for (const account of this.accounts) account.reset();
    this.accounts.clear();
    for (const member of this.liveMembers) member.onMeasuringChanged();
  }
}
