import { applies, type Check, type CompartmentLimits } from '../limits/compartment-limits.js';
import { tenantTables } from '../limits/tenant-table.js';
import type { Call } from '../model/call.js';
import { now } from '../util/clock.js';
import { Timer } from '../util/timer.js';
import type { EnclosingCall, NestedCall } from './call-context.js';
import type { CompartmentNode } from './node.js';
import type { RegistryContext } from './registry-context.js';

const CHECK_EVERY_MS = 20;
/** A check looks at every watched waiter, so with many it runs less often. */
const WAITERS_PER_MS = 50;
/** How long a cycle must last if part of it is only a guess: in other processes, or around `acquire`. */
const UNCERTAIN_MS = 30_000;

/** A waiter with no deadline, whose group holds slots. */
export interface InnerWaiter {
  readonly node: CompartmentNode;
  readonly call: NestedCall;
  readonly arrivedAt: number;
  readonly releasesItself: boolean;
  /** Undefined while it is asking a store. */
  readonly tenantQueue: unknown;
  takeLimits(force: boolean): EnclosingCall;
}

interface Suspect {
  waiter: InnerWaiter;
  /** The limit that it waits for, and the call that this blocks: its own, or that of a waiter ahead of it. */
  check: Check;
  call: Call;
  holders: EnclosingCall[];
  isLongWait: boolean;
}

const detectors = new WeakMap<RegistryContext, Deadlocks>();

export function deadlocksOf(context: RegistryContext): Deadlocks {
  if (!detectors.has(context)) detectors.set(context, new Deadlocks(context));
  return detectors.get(context)!;
}

/** Finds events that hold slots and wait for each other's, and starts the oldest of them over the limit. */
class Deadlocks {
  /** Oldest first. */
  private readonly waiters = new Set<InnerWaiter>();
  private readonly timer = new Timer(() => this.check());
  private forced: EnclosingCall[] = [];
  private forcedAt = -Infinity;

  constructor(private readonly context: RegistryContext) {}

  watch(waiter: InnerWaiter): void {
    if (this.waiters.add(waiter).size === 1) this.timer.fireBy(now() + CHECK_EVERY_MS);
  }

  unwatch(waiter: InnerWaiter): void {
    if (this.waiters.delete(waiter) && this.waiters.size === 0) this.timer.stop();
  }

  private check(): void {
    this.timer.fireBy(now() + Math.max(CHECK_EVERY_MS, this.waiters.size / WAITERS_PER_MS));
    this.forced = this.forced.filter(({ holdsSlots }) => holdsSlots);
    const stuck = this.keepStuck([...this.waiters].flatMap((waiter) => this.suspect(waiter) ?? []));
    if (stuck.length === 0) return;
    const cycle = cycleIn(stuck);
    const { waiter } = stuck.find((suspect) => cycle.includes(suspect))!;
    const names = cycle.map(({ check }) => `'${check.owner.name}'`).sort();
    this.context.log.write(
      'warn',
      `Events hold slots while they wait for each other's, in the cycle ${[...names, names[0]].join(' -> ')}, so the ` +
        'oldest runs over the limit. Take these compartments in one order everywhere.',
    );
    this.forcedAt = now();
    const { scheduler } = this.context;
    scheduler.run(() => {
      // A waiter that held others back may now be blocked by a limit of its own, and so be skipped.
      scheduler.dispatch(waiter.node.queue);
      this.forced.push(waiter.takeLimits(true));
    });
  }

  private suspect(waiter: InnerWaiter): Suspect | undefined {
    const { node, call } = waiter;
    const blocker = waiter.tenantQueue === undefined ? undefined : node.queue.blockerOf(call, true);
    if (blocker === undefined || (blocker.check.limit.msUntilRoom?.(blocker.call) ?? 0) > 0) return undefined;
    const isLongWait = now() - Math.max(waiter.arrivedAt, this.forcedAt) >= UNCERTAIN_MS;
    // A loop that acquires permit after permit does not wait for the next before it releases the last.
    const acquired = [...call.group!.acquired].filter(
      (held) => held.node !== node || waiter.releasesItself || isLongWait,
    );
    const holders = [...call.holders, ...acquired].filter(({ holdsSlots }) => holdsSlots);
    return { waiter, ...blocker, holders, isLongWait };
  }

  /** Drops each suspect that would fit once the calls which wait for nothing have ended, until none is left to drop. */
  private keepStuck(suspects: Suspect[]): Suspect[] {
    const stuckCalls = new Set(suspects.flatMap(({ holders }) => holders));
    // A call that was started over the limit is undoing a cycle right now.
    const running = this.forced.filter((permit) => !stuckCalls.has(permit));
    const held = new SlotsHeld(stuckCalls);
    const stuck = suspects.filter(({ check, call, holders, isLongWait }) => {
      const { limit, owner } = check;
      if (running.some((permit) => takes(permit, owner))) return false;
      const slots = held.in(owner, limit.perTenant ? call : undefined);
      if (slots > 0 && slots + call.weight > (limit.maxWeight?.(call) ?? Infinity)) return true;
      // A tenant's half-open breaker waits for its probes, which may all be stuck.
      if (limit.perTenant && slots > 0 && limit.check(call)?.refuses)
        return slots === tenantTables.get(owner.host)?.usageOf(call.partition).active;
      if (held.in(owner) !== owner.slots.active) return false;
      const isRemote = owner.own.some((own) => own.beginRemote !== undefined);
      return isRemote
        ? isLongWait && holders.some(({ node }) => node.limits.uses.remote)
        : slots > 0 && !limit.perTenant;
    });
    return stuck.length === suspects.length ? stuck : this.keepStuck(stuck);
  }
}

/** The slots that some calls hold, by compartment and by tenant. */
class SlotsHeld {
  private readonly slots = new Map<
    CompartmentLimits,
    { all: number; byTenant: Map<string | undefined, number> }
  >();

  constructor(permits: Iterable<EnclosingCall>) {
    for (const { node, call } of permits) {
      for (const { limits } of node.lineage.filter((level) => level.limits.depth >= call.sharedLevels)) {
        const held = this.slots.get(limits) ?? { all: 0, byTenant: new Map<string | undefined, number>() };
        held.all += call.weight;
        held.byTenant.set(call.partition, (held.byTenant.get(call.partition) ?? 0) + call.weight);
        this.slots.set(limits, held);
      }
    }
  }

  in(owner: CompartmentLimits, ofTenant?: Call): number {
    const held = this.slots.get(owner);
    return (ofTenant === undefined ? held?.all : held?.byTenant.get(ofTenant.partition)) ?? 0;
  }
}

function takes({ node, call }: EnclosingCall, owner: CompartmentLimits): boolean {
  return node.limits.checks.some((check) => check.owner === owner && applies(check, call));
}

/** Some stuck waiters only wait behind a cycle. Following who waits for whom leads into it. */
function cycleIn(stuck: Suspect[]): Suspect[] {
  const path: Suspect[] = [];
  let next: Suspect | undefined = stuck[0];
  while (next !== undefined && !path.includes(next)) {
    path.push(next);
    const { check, call }: Suspect = next;
    const blocksIt = (held: EnclosingCall): boolean =>
      takes(held, check.owner) && (!check.limit.perTenant || held.call.partition === call.partition);
    next = stuck.find(({ holders }) => holders.some(blocksIt));
  }
  // With no next, the rest of the cycle is in other processes.
  return path.slice(next === undefined ? -1 : path.indexOf(next));
}
