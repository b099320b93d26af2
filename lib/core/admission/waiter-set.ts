import { applies, type CompartmentLimits } from '../limits/compartment-limits.js';
import type { Block } from '../limits/limit.js';
import { PARTITION_FULL } from '../limits/tenant-slots.js';
import { isBacklog, LOW, type Call } from '../model/call.js';
import { Backlog, MAX_BACKLOG } from '../queue/backlog.js';
import { Deadlines, type Expiring } from '../queue/deadlines.js';
import type { FairQueue, Queued } from '../queue/fair-queue.js';
import { keyOf } from '../queue/keys.js';
import type { QueuePolicy } from '../queue/policy.js';

/** What a compartment's queue can tell a waiter. Each method must take the waiter out of its turn. */
export interface QueuedCall extends Queued<QueuedCall>, Expiring {
  onTurn(): void;
  onDeadline(time: number): void;
  /** With no block, for whatever blocks it now. */
  refuse(block?: Block): void;
  /** The settings have changed, so it may never fit now. */
  checkSize(): void;
}

interface Owner {
  readonly policy: QueuePolicy;
  readonly maxQueuedCalls: number;
  readonly queues: readonly (FairQueue<QueuedCall> | undefined)[];
}

/** One compartment's own waiters: who may join them, and who is displaced. It does not know whose turn it is. */
export class WaiterSet {
  /** When the waiters that have a deadline last went from none to one. */
  lastEmptyAt = 0;
  private readonly deadlines = new Deadlines<QueuedCall>((waiter, time) => waiter.onDeadline(time));
  private readonly backlog = new Backlog<QueuedCall>();

  constructor(
    private readonly limits: CompartmentLimits,
    private readonly owner: Owner,
  ) {}

  get size(): number {
    return this.deadlines.size + this.backlog.size;
  }

  /** The waiters that have a deadline. */
  get bounded(): number {
    return this.deadlines.size;
  }

  all(): QueuedCall[] {
    return this.deadlines.all().concat(this.backlog.all());
  }

  has(waiter: QueuedCall): boolean {
    return waiter.hasDeadline || (this.backlog.size > 0 && this.backlog.has(waiter));
  }

  private canWait(call: Call): boolean {
    return call.waiting !== 'bounded' || this.owner.policy.maxWaitMs(call) > 0;
  }

  /** Why a call that `block` keeps from starting cannot wait either. */
  refusalOf(call: Call, block: Block): Block | undefined {
    const { limits } = this;
    if (!this.canWait(call) || block.reason === 'closed' || block.reason === 'too-large') return block;
    const refusal = limits.refusalOf(call);
    if (refusal !== undefined || call.waiting === 'item') return refusal;
    const tooLong =
      call.waiting !== 'job' &&
      (limits.uses.cost || limits.uses.pause) &&
      limits.blockOutlasting(this.owner.policy.maxWaitMs(call), call);
    if (tooLong) return tooLong;
    const room = this.roomFor(call);
    if (room === 'share-full') return block.reason.startsWith('partition-') ? block : PARTITION_FULL;
    return room === 'full' ? block : undefined;
  }

  /** For a waiter that `refusalOf` let through. */
  add(waiter: QueuedCall): void {
    if (this.deadlines.size === 0) this.lastEmptyAt = waiter.arrivedAt;
    const room = this.roomFor(waiter.call);
    if (typeof room === 'object') room.refuse();
    if (waiter.call.waiting === 'bounded') this.deadlines.add(waiter);
    else this.backlog.add(waiter);
  }

  remove(waiter: QueuedCall): void {
    if (waiter.hasDeadline) this.deadlines.remove(waiter);
    else this.backlog.remove(waiter);
  }

  /** Whether the call can join, or the waiter that it would displace. */
  private roomFor(call: Call): 'free' | 'full' | 'share-full' | QueuedCall {
    if (call.waiting === 'item') return 'free';
    if (isBacklog(call))
      return this.backlog.size < MAX_BACKLOG ? 'free' : (this.newestOfHeaviest(call) ?? 'full');
    const { limits, deadlines } = this;
    const { maxQueuedCalls } = this.owner;
    const share = limits.uses.tenants ? this.shareOfQueue(call) : 'open';
    if (share !== 'open') return this.newestOfTenantBelow(call) ?? (share === 'full' ? 'share-full' : 'full');
    return deadlines.size < maxQueuedCalls ? 'free' : (deadlines.newestBelow(call.priorityIndex) ?? 'full');
  }

  private shareOfQueue(call: Call): 'open' | 'full' | 'none' {
    const { limits } = this;
    const { maxQueuedCalls } = this.owner;
    const free = maxQueuedCalls - this.deadlines.size;
    const isCrowding =
      (limits.uses.cost || limits.uses.pause) &&
      limits.checks.some((check) => applies(check, call) && check.limit.crowdsQueue?.(call, free));
    return isCrowding ? 'full' : limits.queueShare(call, maxQueuedCalls);
  }

  /** The same tenant's newest waiter of the lowest priority below that of `call`. */
  private newestOfTenantBelow(call: Call): QueuedCall | undefined {
    for (let priority = LOW; priority > call.priorityIndex; priority--) {
      let waiter = this.owner.queues[keyOf(call)]?.waitersOf(call.partition, priority)?.last;
      while (waiter !== undefined && !waiter.hasDeadline) waiter = waiter.previous;
      if (waiter !== undefined) return waiter;
    }
    return undefined;
  }

  /** The newest waiter, of the lowest priority, of the tenant with the most. Undefined if that would be `call` itself. */
  private newestOfHeaviest(call: Call): QueuedCall | undefined {
    const tenant = this.backlog.heaviestWith(call.partition);
    const highest = tenant === call.partition ? call.priorityIndex + 1 : 0;
    for (let priority = LOW; priority >= highest; priority--) {
      for (const queue of this.owner.queues.toReversed()) {
        const newest = queue?.waitersOf(tenant, priority)?.last;
        if (newest !== undefined && isBacklog(newest.call)) return newest;
      }
    }
    return undefined;
  }
}
