import type { RejectionReason } from '../model/exceptions.js';
import { PRIORITIES, type Call } from '../model/call.js';
import { List, type Linked } from '../util/list.js';
import { ParkedTenants } from './parked-tenants.js';
import type { QueuePolicy } from './policy.js';
import type { Competitor, Rotation } from './rotation.js';
import type { Shares } from './shares.js';
import { TokenClaims } from './token-claims.js';

const ANY_TENANT = { partition: Symbol('any tenant') };

interface Watched {
  readonly partition: string | undefined | symbol;
}

/** What a queue needs to know of a waiter. */
export interface Queued<Self extends Queued<Self>> extends Linked<Self> {
  readonly call: Call;
  readonly arrivedAt: number;
  tenantQueue: TenantQueue<Self> | undefined;
}

/** A compartment, as its queues see it. */
export interface QueueHost<Waiter extends Queued<Waiter>> {
  readonly depth: number;
  readonly policy: QueuePolicy;
  readonly shares: Shares;
  readonly hasTenantLimits: boolean;
  /** No call at all could get a slot here. */
  readonly isFull: boolean;
  readonly reservingChildren: ReadonlySet<QueueHost<Waiter>>;
  /** Why a limit of the call's tenant in this compartment blocks it, if one does. */
  blocksTenant(call: Call): RejectionReason | undefined;
  /** Whether a waiter of this compartment fits the shared limits of the one at `depth`: itself or an ancestor. */
  fitsAt(depth: number, call: Call): boolean;
  fitsReservation(weight: number): boolean;
  queueAt(key: number): FairQueue<Waiter>;
}

/** Takes turns in a queue: a tenant's waiters, or a child compartment's. */
interface Flow<Waiter> extends Linked<Flow<Waiter>>, Competitor {
  /** The waiter that it would start now, if any. */
  offer(): Waiter | undefined;
}

/** The waiters of one tenant and one priority, in the order of arrival. */
export class TenantQueue<Waiter extends Queued<Waiter>> extends List<Waiter> implements Flow<Waiter> {
  previous: Flow<Waiter> | undefined = undefined;
  next: Flow<Waiter> | undefined = undefined;
  parkedIn: ParkedTenants<TenantQueue<Waiter>> | undefined = undefined;
  /** The head that was blocked. In an adaptive queue, time alone can make another the head. */
  parkedFor: Waiter | undefined = undefined;

  constructor(
    readonly owner: FairQueue<Waiter>,
    readonly partition: string | undefined,
    readonly priorityIndex: number,
  ) {
    super();
  }

  get id(): unknown {
    return this.partition;
  }

  get share(): number {
    return this.owner.host.shares.of(this.partition);
  }

  get head(): Waiter {
    return this.owner.host.policy.next(this);
  }

  offer(): Waiter | undefined {
    const waiter = this.head;
    for (let queue: FairQueue<Waiter> | undefined = this.owner; queue !== undefined; queue = queue.parent) {
      const reason = queue.host.blocksTenant(queue.claims.addTo(waiter.call, this));
      if (reason === undefined) continue;
      if (reason === 'partition-quota-exhausted') queue.claims.add(this, waiter);
      this.unpark();
      (this.parkedIn = queue.parked).add(this);
      this.parkedFor = waiter;
      return undefined;
    }
    return waiter;
  }

  endClaims(waiter: Waiter): void {
    for (let queue: FairQueue<Waiter> | undefined = this.owner; queue !== undefined; queue = queue.parent)
      queue.claims.remove(this, waiter);
  }

  unpark(): void {
    this.parkedIn?.remove(this);
    this.parkedIn = this.parkedFor = undefined;
  }

  rejoin(keepsTurn = false): void {
    this.unpark();
    this.owner.join(this, this.priorityIndex, keepsTurn);
  }
}

/** A child compartment's place among its parent's flows of one priority. */
class ChildEntry<Waiter extends Queued<Waiter>> implements Flow<Waiter> {
  previous: Flow<Waiter> | undefined = undefined;
  next: Flow<Waiter> | undefined = undefined;

  constructor(
    private readonly child: FairQueue<Waiter>,
    private readonly priorityIndex: number,
  ) {}

  get id(): unknown {
    return this;
  }

  get share(): number {
    return this.child.host.shares.own;
  }

  offer(): Waiter | undefined {
    const waiter = this.child.offer();
    return waiter?.call.priorityIndex === this.priorityIndex ? waiter : undefined;
  }
}

/**
 * Decides whose turn it is in one compartment: by priority, then in rotation over tenants and children.
 * A flow with nothing to offer leaves the rotation, and rejoins when one of its own limits changes.
 * That keeps a turn cheap however many tenants are blocked.
 */
export class FairQueue<Waiter extends Queued<Waiter>> {
  /** Queues, here and below, that a tenant's limit of this compartment blocks. */
  readonly parked = new ParkedTenants<TenantQueue<Waiter>>();
  readonly claims = new TokenClaims<TenantQueue<Waiter>>();
  private rotations: Rotation<Flow<Waiter>>[];
  private readonly tenants = PRIORITIES.map(() => new Map<string | undefined, TenantQueue<Waiter>>());
  private readonly entries: Flow<Waiter>[] = PRIORITIES.map((_, index) => new ChildEntry(this, index));
  /** Queues below, by the tenant whose waiter holds them up there. See `watchTenant`. */
  private readonly heldUp = new Map<Watched['partition'], Set<FairQueue<Waiter>>>();
  private heldUpBy: Watched | undefined;

  constructor(
    readonly host: QueueHost<Waiter>,
    /** Tells it from the compartment's other queues. Its parent has the same. */
    readonly key: number,
    readonly parent: FairQueue<Waiter> | undefined,
  ) {
    this.rotations = PRIORITIES.map(() => new host.shares.rotationClass<Flow<Waiter>>());
  }

  /** After a change of `fairness`, or of any share. */
  updateRotations(): void {
    const Wanted = this.host.shares.rotationClass;
    this.rotations = this.rotations.map((before) => {
      if (before.constructor === Wanted) {
        if (before.updateShare) for (const flow of before.all()) before.updateShare(flow);
        return before;
      }
      const rotation = new Wanted<Flow<Waiter>>();
      for (const flow of before.all()) {
        before.remove(flow);
        rotation.add(flow, false);
      }
      return rotation;
    });
  }

  /** After a change of one tenant's share. */
  updateShare(waiters: TenantQueue<Waiter>): void {
    const rotation = this.rotations[waiters.priorityIndex]!;
    if (rotation.has(waiters)) rotation.updateShare?.(waiters);
  }

  /** Charges a running call's time to `owner`, and to its compartment at every level, until the result is called. */
  hold(call: Call, owner: Competitor): (() => void) | undefined {
    const own = this.rotations[call.priorityIndex]!.hold?.(owner, call.weight);
    const above = this.parent?.hold(call, this.entries[call.priorityIndex]!);
    return own && above ? () => (own(), above()) : (own ?? above);
  }

  waitersOf(partition: string | undefined, priorityIndex: number): TenantQueue<Waiter> | undefined {
    return this.tenants[priorityIndex]!.get(partition);
  }

  add(waiter: Waiter): void {
    const waiters = this.open(waiter);
    waiters.push(waiter);
    if (waiters.head === waiter) waiters.rejoin();
  }

  /** Adds a waiter that had left to ask a store, at its place in the order of arrival. */
  addInOrder(waiter: Waiter, keepsTurn: boolean): void {
    const waiters = this.open(waiter);
    let later = waiters.first;
    while (later !== undefined && later.arrivedAt <= waiter.arrivedAt) later = later.next;
    waiters.insertBefore(later, waiter);
    waiters.rejoin(keepsTurn);
  }

  remove(waiter: Waiter): void {
    const waiters = waiter.tenantQueue!;
    const wasHead = waiters.head === waiter || waiters.parkedFor === waiter;
    waiters.endClaims(waiter);
    waiters.remove(waiter);
    waiter.tenantQueue = undefined;
    if (waiters.first === undefined) {
      waiters.unpark();
      this.rotations[waiters.priorityIndex]!.remove(waiters);
      this.tenants[waiters.priorityIndex]!.delete(waiters.partition);
    } else if (wasHead) {
      // The next one may be light enough to fit where this one was not.
      waiters.rejoin();
    }
    if (this.heldUpBy !== undefined) this.watchTenant(undefined);
    // It may have been holding back waiters of any priority.
    this.rejoinParent();
  }

  /** The waiter has had its turn, which counts against its tenant, and against its compartment at every level. */
  serve(waiter: Waiter): void {
    const { call } = waiter;
    this.rotations[call.priorityIndex]!.charge(waiter.tenantQueue!);
    this.chargeParents(call);
    this.remove(waiter);
  }

  join(flow: Flow<Waiter>, priorityIndex: number, keepsTurn: boolean): void {
    const rotation = this.rotations[priorityIndex]!;
    if (keepsTurn) rotation.remove(flow);
    if (!rotation.has(flow)) rotation.add(flow, keepsTurn);
    if (keepsTurn) this.parent?.join(this.entries[priorityIndex]!, priorityIndex, true);
    this.rejoinParent();
  }

  /** Something changed here, so the parent should ask again. */
  rejoinParent(): void {
    const { parent } = this;
    if (parent === undefined) return;
    for (let index = 0; index < PRIORITIES.length; index++) {
      const rotation = parent.rotations[index]!;
      const entry = this.entries[index]!;
      if (this.rotations[index]!.first !== undefined && !rotation.has(entry)) rotation.add(entry, false);
    }
    parent.rejoinParent();
  }

  /** A limit of this tenant has changed in this compartment. */
  wakeTenant(partition: string | undefined, keepsTurn: boolean): void {
    for (const key of [partition, ANY_TENANT.partition])
      this.heldUp.get(key)?.forEach((queue) => queue.rejoinParent());
    // A call that needs the whole bucket has its tokens at the same moment as those that leave them.
    const claimant = this.claims
      .of(partition)
      .find(([queue, waiter]) => queue.parkedIn === this.parked && queue.head === waiter)?.[0];
    if (claimant !== undefined) this.unpark(claimant, keepsTurn);
    this.parked.wake(partition, (waiters) => this.unpark(waiters, keepsTurn));
  }

  /** After a change that may concern any tenant. */
  wakeAll(): void {
    for (const waiters of this.parked.all()) waiters.rejoin();
    for (const queues of this.heldUp.values()) queues.forEach((queue) => queue.rejoinParent());
    this.rejoinParent();
  }

  /** Lets more of the woken tenants' queues back in, if a slot would otherwise stay idle. Says whether it did. */
  continueWaking(): boolean {
    if (!this.parked.isWaking || this.isFull) return false;
    return this.parked.continueWaking((waiters) => this.unpark(waiters, false));
  }

  /** The waiter whose turn it is, whether or not it fits here. No limit of its tenant or of a child blocks it. */
  turn(): Waiter | undefined {
    for (const rotation of this.rotations) {
      for (let flow = rotation.first; flow !== undefined; flow = rotation.first) {
        const waiter = flow.offer();
        if (waiter !== undefined) return waiter;
        rotation.remove(flow);
      }
    }
    return undefined;
  }

  /** The next waiter that fits everything up to and including this compartment. */
  offer(): Waiter | undefined {
    const turn = this.turn();
    if (turn === undefined || this.fits(turn)) return turn;
    const { isFull, reservingChildren } = this.host;
    // Any tenant's waiter may be the one that holds up a child which could pass by its reservation.
    const watched = reservingChildren.size > 0 ? ANY_TENANT : turn.call;
    if (this.parent !== undefined) this.watchTenant(isFull ? undefined : watched);
    // It holds the others back, or light calls would starve a heavy one. Only reservations go past it.
    let best: Waiter | undefined;
    for (const child of reservingChildren) {
      const waiter = child.fitsReservation(1) ? child.queueAt(this.key).offer() : undefined;
      if (
        waiter === undefined ||
        (best !== undefined && best.call.priorityIndex <= waiter.call.priorityIndex)
      )
        continue;
      if (child.fitsReservation(waiter.call.weight) && this.fits(waiter)) best = waiter;
    }
    return best;
  }

  private get isFull(): boolean {
    return this.host.isFull || this.parent?.isFull === true;
  }

  private fits({ call, tenantQueue }: Waiter): boolean {
    return tenantQueue!.owner.host.fitsAt(this.host.depth, call);
  }

  private unpark(waiters: TenantQueue<Waiter>, keepsTurn: boolean): 'blocked' | 'contends' | 'held-below' {
    const { head, owner } = waiters;
    if (this.host.blocksTenant({ ...head.call, weight: 1, cost: 0, cpuFlow: undefined })) return 'blocked';
    waiters.rejoin(keepsTurn);
    for (let queue = owner; queue !== this; queue = queue.parent!) if (!queue.fits(head)) return 'held-below';
    return 'contends';
  }

  /**
   * The waiter that holds this queue up loses its turn if its tenant fills a share above through a sibling.
   * Nothing here would notice that, so the queues above are asked to tell.
   */
  private watchTenant(call: Watched | undefined): void {
    const before = this.heldUpBy;
    this.heldUpBy = call;
    for (let queue = this.parent; queue !== undefined; queue = queue.parent) {
      const { heldUp } = queue;
      const watchers = before && heldUp.get(before.partition);
      if (watchers?.delete(this) && watchers.size === 0) heldUp.delete(before!.partition);
      if (call !== undefined && queue.host.hasTenantLimits)
        heldUp.set(call.partition, (heldUp.get(call.partition) ?? new Set<FairQueue<Waiter>>()).add(this));
    }
  }

  private chargeParents(call: Call): void {
    this.parent?.rotations[call.priorityIndex]!.charge(this.entries[call.priorityIndex]!);
    this.parent?.chargeParents(call);
  }

  private open(waiter: Waiter): TenantQueue<Waiter> {
    const { partition, priorityIndex } = waiter.call;
    let waiters = this.waitersOf(partition, priorityIndex);
    if (waiters === undefined)
      this.tenants[priorityIndex]!.set(
        partition,
        (waiters = new TenantQueue(this, partition, priorityIndex)),
      );
    return (waiter.tenantQueue = waiters);
  }
}
