import { CpuAccount } from '../event-loop/account.js';
import type { LoopMonitor } from '../event-loop/monitor.js';
import { rejectionWithoutStack, type BulkheadFullException } from '../model/exceptions.js';
import { applies, CompartmentLimits } from '../limits/compartment-limits.js';
import type { Block } from '../limits/limit.js';
import { Pacer } from '../limits/pacer.js';
import { Pause } from '../limits/pause/pause.js';
import { PARENT_FULL, type Slots } from '../limits/slots.js';
import { isBacklog, type Call } from '../model/call.js';
import type { Failure } from '../model/outcome.js';
import type { Settings } from '../config/settings.js';
import { CallCounters } from '../stats/call-counters.js';
import { RunningCalls } from '../stats/running-calls.js';
import { Saturation } from '../stats/saturation.js';
import { Traffic } from '../stats/traffic.js';
import { now, recentNow } from '../util/clock.js';
import { CompartmentQueue } from './compartment-queue.js';
import type { QueuedCall } from './waiter-set.js';
import type { RegistryContext } from './registry-context.js';

export const CLOSED: Block = { reason: 'closed', refuses: true };

/** Observe mode: works out what enforcing would have done with a real call. */
export interface Shadow {
  /** The compartment that enforces the same options, out of sight. */
  readonly node: CompartmentNode;
  follow(node: CompartmentNode, call: Call): ShadowCall | undefined;
}

export interface ShadowCall {
  setCost(cost: number): void;
  end(failure: Failure | undefined, heldMs: number): void;
}

/** One compartment from the inside: its limits, its queue and its statistics, and its place in the hierarchy. */
export class CompartmentNode {
  readonly limits: CompartmentLimits;
  /** `limits.slots`, one step nearer for the fast path. */
  readonly slots: Slots;
  readonly queue: CompartmentQueue;
  readonly counters: CallCounters;
  readonly saturation: Saturation;
  readonly running: RunningCalls;
  /** Undefined without `eventLoop`. */
  readonly cpu: CpuAccount | undefined;
  readonly pause = new Pause((durationMs) => this.onPauseChanged(durationMs));
  readonly traffic = new Traffic({
    unserved: () => this.unserved(),
    saturatedForMs: () => this.saturation.durationMs ?? 0,
  });
  readonly children = new Set<CompartmentNode>();
  /** The settings in force. */
  settings!: Settings;
  parent: CompartmentNode | undefined;
  /** This compartment, then each ancestor. */
  lineage: readonly CompartmentNode[] = [];
  /** That of the nearest compartment on the way up that only observes. */
  shadow: Shadow | undefined;
  /** It or an ancestor is `reentrant`. */
  isReentrant = false;
  /** Even a call with no options needs something around its work. */
  enclosesEveryCall = false;
  /** It or an ancestor has `obeyRetryAfter`. */
  obeysRetryAfter = false;
  /** It has slots and a queue, and no other rule. */
  private isPlain = false;

  constructor(
    readonly name: string,
    readonly context: RegistryContext,
    /** For a shadow, the account of the real compartment. */
    cpu?: CpuAccount,
  ) {
    const { observers, scheduler, leaseStore, loop } = context;
    this.cpu = cpu ?? (loop && this.openAccount(loop));
    this.running = new RunningCalls(loop && ((time) => loop.poll(time)));
    this.counters = new CallCounters(name, observers);
    this.saturation = new Saturation(() => observers.announce({ type: 'saturated', compartment: name }));
    this.limits = new CompartmentLimits({
      name,
      leaseStore,
      cpu: this.cpu,
      pause: this.pause,
      wake: () => scheduler.dispatch(this.queue),
      wakeTenant: (partition, keepsTurn) => this.queue.wakeTenant(partition, keepsTurn),
      wakeTenantNow: (partition) => scheduler.run(() => this.queue.wakeTenant(partition)),
      refuseWaiters: (block) => this.refuseWaiters(block, (call) => call.waiting !== 'job'),
      refuseTenant: (partition, block) => this.queue.refuseTenant(partition, block),
      emit: (event) => observers.announce(event),
    });
    this.slots = this.limits.slots;
    this.queue = new CompartmentQueue(this.limits, this.saturation, scheduler);
  }

  /** Taking or freeing a slot now is only a matter of counting. */
  get canUseFastPath(): boolean {
    return this.isPlain && this.queue.waiting === 0 && this.context.allowsFastPath;
  }

  /**
   * Changes the settings in place. Call it on each descendant afterwards, within the same `scheduler.run`.
   * The parent may change only while nothing runs or waits.
   */
  configure(settings: Settings, parent: CompartmentNode | undefined, shadow: Shadow | undefined): void {
    const { limits, queue, context } = this;
    if (parent !== this.parent) this.parent?.children.delete(this);
    parent?.children.add(this);
    this.settings = settings;
    this.parent = parent;
    this.shadow = shadow;
    this.lineage = [this, ...(parent?.lineage ?? [])];
    this.isReentrant = this.lineage.some((node) => node.settings.reentrant);
    this.obeysRetryAfter = this.lineage.some((node) => node.settings.obeyRetryAfter);
    this.enclosesEveryCall = this.isReentrant || this.cpu !== undefined;

    for (const limit of limits.configure(
      settings,
      parent?.limits,
      context.enabled && settings.mode === 'enforce',
    ))
      for (const { call } of this.waitersNeedingIt()) limit.countWaiter?.(call, 1);
    queue.configure(settings, parent?.queue);
    this.isPlain =
      limits.checks.every(({ limit }) => limit === this.slots || limit instanceof Pacer) &&
      !(settings.reservedForCritical || settings.maxCallDuration || settings.reentrant || shadow) &&
      !(this.obeysRetryAfter || queue.countsTime);
    // One that no longer fits would hold back the rest.
    for (const waiter of queue.waiters.all()) waiter.checkSize();
    context.scheduler.dispatch(queue);
  }

  /**
   * Call it first for each call that does not take the fast path, and go on with the call that it gives. Waiters that
   * are due start here, so that their work cannot come between the call's checks and its start.
   */
  noteArrival<C extends Call>(call: C): C {
    this.queue.catchUp();
    const { loop } = this.context;
    // A call that shares its whole slot is part of one that has arrived already.
    if (loop === undefined || call.sharedLevels > this.limits.depth) return call;
    return { ...call, cpuFlow: loop.arrive(this.cpu!, call) };
  }

  /** What keeps a call from starting now. */
  blockOf(call: Call): Block | undefined {
    if (this.isClosedTo(call)) return CLOSED;
    return (call.waiting === 'job' ? undefined : this.limits.sizeBlockOf(call)) ?? this.queue.blockOf(call);
  }

  /** A call that shares its whole slot is part of running work, which may finish during shutdown. */
  isClosedTo(call: Call): boolean {
    const { phase } = this.context;
    return (
      phase !== 'open' && (phase === 'closed' || call.isRequest) && call.sharedLevels <= this.limits.depth
    );
  }

  /** Statistics can do with the recent time. Observers, and limits that judge calls, need the real one. */
  timeOfCall(): number {
    const { onHeld, onEveryCall } = this.context.observers;
    return onHeld === undefined && onEveryCall === undefined && !this.limits.uses.outcomes
      ? recentNow()
      : now();
  }

  /** What `timeOfCall` comes to on the fast path. */
  timeOnFastPath(): number {
    return this.context.observers.onHeld === undefined ? recentNow() : now();
  }

  /** Has a backlog of events leave room for requests like this one, which has found none. */
  claimRoom(call: Call, waits: boolean): void {
    if (isBacklog(call) || !this.queue.isWaitedFor) return;
    for (const check of this.limits.checks) {
      const { limit, owner, kind } = check;
      const block = owner.requestShare.waiting > 0 && applies(check, call) ? limit.check(call) : undefined;
      if (block !== undefined && !block.refuses) owner.requestShare.claim(kind, limit, call, waits);
    }
  }

  /** Call it while the limits still stand as they did when they refused. */
  noteRefusal(call: Call, block: Block): void {
    if (!block.saturates) return;
    const time = now();
    this.saturation.noteRefusal(time);
    if (block !== PARENT_FULL) return;
    // With no full ancestor, a waiter holds the call back in the nearest one.
    const full = this.lineage
      .slice(1)
      .find(({ limits }) => this.limits.shortageAt(limits.depth, call) !== undefined);
    (full ?? this.parent)?.saturation.noteRefusal(time);
  }

  rejection(call: Call, block: Block, waitedMs: number): BulkheadFullException {
    if (call.waiting === 'job' && block.reason !== 'deadline-exceeded') {
      const cause = block === CLOSED ? 'the registry has closed' : 'too many are waiting';
      this.context.log.write(
        'error',
        `An event or job was refused by '${this.name}' and did not run: ${cause}.`,
      );
    }
    return rejectionWithoutStack({
      compartment: this.name,
      reason: block.reason,
      partition: call.partition,
      waitedMs,
      retryAfterMs: this.limits.retryAfterMs(call, block),
    });
  }

  refuseWaiters(block: Block, only: (call: Call) => boolean): void {
    this.context.scheduler.run(() => {
      for (const waiter of this.waitersNeedingIt()) if (only(waiter.call)) waiter.refuse(block);
    });
  }

  private onPauseChanged(durationMs: number): void {
    const { name: compartment, context } = this;
    const shadowPause = this.settings.mode === 'observe' ? this.shadow?.node.pause : undefined;
    if (durationMs > 0) {
      context.observers.announce({ type: 'paused', compartment, durationMs });
      shadowPause?.extend(durationMs);
    } else {
      context.observers.announce({ type: 'resumed', compartment });
      shadowPause?.end();
    }
    context.scheduler.run(() => this.rebuildLimits());
  }

  /** A pause is among the limits, here and below, only while it lasts. */
  private rebuildLimits(): void {
    this.configure(this.settings, this.parent, this.shadow);
    for (const child of this.children) child.rebuildLimits();
  }

  private unserved(): number {
    const { rejected, cancelled } = this.counters.totals;
    return [...this.children].reduce((sum, child) => sum + child.unserved(), rejected + cancelled);
  }

  private openAccount(loop: LoopMonitor): CpuAccount {
    const { name, context } = this;
    return new CpuAccount({
      name,
      share: () => this.settings.share,
      maxDelay: () => loop.maxDelay,
      admitted: () => this.counters.totals.admitted,
      hasWaiters: () => this.queue.waiters.size > 0,
      onBlocked(blockedMs) {
        context.observers.announce({ type: 'event-loop-blocked', compartment: name, blockedMs });
        context.log.write(
          'warn',
          `A call in '${name}' blocked the event loop, which no limit can interrupt. Move its work to ` +
            "threads, with 'nestjs-bulkhead/workers'.",
          `It lasted ${blockedMs} ms.`,
        );
      },
    });
  }

  private waitersNeedingIt(): QueuedCall[] {
    if (this.queue.waiting === 0) return [];
    const below = (node: CompartmentNode): QueuedCall[] =>
      node.queue.waiters.all().concat([...node.children].flatMap(below));
    return below(this).filter(({ call }) => call.sharedLevels <= this.limits.depth);
  }
}
