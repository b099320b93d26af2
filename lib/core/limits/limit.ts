import type { CpuAccount } from '../event-loop/account.js';
import type { ChangeEvent, Outcome } from '../model/events.js';
import type { RejectionReason } from '../model/exceptions.js';
import type { LeaseStore } from '../model/lease-store.js';
import type { Call } from '../model/call.js';
import type { Settings } from '../config/settings.js';
import type { CompartmentStatus, PartitionStatus, StatusOptions } from '../model/status.js';

/** Why a call cannot start now. Blocks are shared constants, so that a check allocates nothing. */
export interface Block {
  readonly reason: RejectionReason;
  /** Waiting is pointless, so only a job does. */
  readonly refuses?: boolean;
  /** The compartment is short of capacity, which makes it `saturated`. */
  readonly saturates?: boolean;
  /** It ends at a known time, which `retryAfterMs` tells. */
  readonly isTimed?: boolean;
}

/** How a call ended, or passed `maxCallDuration`. */
export interface CallResult {
  /** By the `isFailure` of the limit's own compartment. A call that never ran is `'ignored'`. */
  readonly outcome: Outcome;
  readonly startedAt: number;
  readonly endedAt: number;
}

/**
 * One rule of admission in one compartment. It sees that compartment's calls and those of its descendants.
 * All of a call's limits are checked, and then all are taken, in one synchronous step. No method runs users' code.
 */
export interface Limit<Hold = unknown> {
  /** Its blocks concern one tenant, whose waiters the others pass. Otherwise a blocked waiter holds the queue. */
  readonly perTenant?: boolean;
  /** With `perTenant`: it tells a tenant's calls apart, so a newcomer that it lets through passes that tenant's waiters. */
  readonly perFlow?: boolean;
  /** It holds calls back by decision and until a known time, not for lack of capacity. Its reason comes first. */
  readonly isPause?: boolean;
  /** Takes nothing. */
  check(call: Call): Block | undefined;
  /** Cannot fail. It is also called without a check, for a call that must run over the limit. */
  take?(call: Call): Hold;
  release?(call: Call): void;
  /** Called once for each `take`, with what that returned. */
  record?(call: Call, hold: Hold, result: CallResult): void;
  /** The call's cost has changed by `tokens`. A call that never ran gets all of it back. */
  addCost?(call: Call, tokens: number): void;
  /** The second step of a limit that is kept outside the process. Called in the same step as `take`. */
  beginRemote?(call: Call): RemoteAttempt;

  /** The most that could ever fit. A call above it is `too-large`. */
  maxWeight?(call: Call): number;
  maxCost?(call: Call): number;
  /** How long until time alone ends the block. A waiter is checked again then. */
  msUntilRoom?(call: Call): number;
  /** Wakes the waiters whose time has come, before a newcomer is checked. */
  catchUp?(): void;
  /** When a refused call should come back. */
  retryAfterMs?(call: Call): number;

  /** A call has begun or ceased to wait for this compartment, whatever blocks it. */
  countWaiter?(call: Call, change: 1 | -1): void;
  onQueueEmpty?(): void;
  /** Whether the call's tenant may add a waiter to a queue of this length. `'none'`: it has no share at all. */
  queueShare?(call: Call, maxQueuedCalls: number): 'open' | 'full' | 'none';
  /** Whether the call's tenant has so many waiters for this limit that the free places are kept for others. */
  crowdsQueue?(call: Call, freePlaces: number): boolean;

  /** New settings, which still ask for this limit. It keeps its state. */
  configure(settings: Settings): void;
  report?(status: CompartmentStatus, options: StatusOptions): void;
  reportTenant?(key: string, status: PartitionStatus): void;
  close?(): Promise<void>;
}

/** One call's request to a store. */
export interface RemoteAttempt {
  /** What the call is refused as if its wait ends before the answer. */
  readonly block: Block;
  /** Bounded in time, and never rejects. */
  acquire(options: RemoteOptions): Promise<Lease | Block>;
  /** Call it in the same step in which the call starts or gives its slots back. */
  end(): void;
}

/** What a store has granted one call. */
export interface Lease {
  readonly release: () => void;
  /** As `Limit.addCost`. */
  readonly addCost: (tokens: number) => void;
}

export interface RemoteOptions {
  canWait: boolean;
  /** The call runs even above the limit, and is only counted. */
  force: boolean;
  onLost: (compartment: string) => void;
}

/** The slots of a compartment, as other limits see them. */
export interface SlotCount {
  readonly active: number;
  /** What reservations keep from ordinary calls. */
  readonly reserved: number;
  /** Holds the limit below `maxConcurrentCalls`. `configure` lifts it, before it reaches the other limits. */
  lowerLimit(limit: number): void;
}

/** A compartment, as its limits see it. */
export interface LimitHost {
  readonly name: string;
  readonly slots: SlotCount;
  readonly pause: { readonly remainingMs: number };
  readonly leaseStore: LeaseStore | undefined;
  /** Undefined without `eventLoop`. */
  readonly cpu: CpuAccount | undefined;
  /** Room has appeared. A release needs no such call, except from a limit that is `perTenant`. */
  wake(): void;
  /** What blocks this tenant has changed. With `keepsTurn`, its waiters go first. */
  wakeTenant(partition: string | undefined, keepsTurn?: boolean): void;
  /** As `wakeTenant`, and starts those that fit before it returns. */
  wakeTenantNow(partition: string | undefined): void;
  /** Refuses the waiters that need this compartment, except for jobs. */
  refuseWaiters(block: Block): void;
  /** The same for one tenant. Call it within a change of state. */
  refuseTenant(partition: string | undefined, block: Block): void;
  emit(event: ChangeEvent): void;
}

/** How a compartment gets a limit of one kind. */
export interface LimitKind {
  /** What it can refuse a call as. */
  readonly reasons: readonly RejectionReason[];
  /** More reasons, which only some settings can cause. */
  reasonsWith?(settings: Settings): RejectionReason[];
  appliesTo(settings: Settings, host: LimitHost): boolean;
  /** Several limits, if it has both tenants' and shared rules. */
  create(settings: Settings, host: LimitHost): Limit | Limit[];
}
