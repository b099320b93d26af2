import type { LeaseRequest, LeaseResult } from '../../model/lease-store.js';
import type { Call } from '../../model/call.js';
import type { ClusterSettings } from '../../config/cluster.js';
import type { Settings } from '../../config/settings.js';
import type { CompartmentStatus } from '../../model/status.js';
import type { Block, Limit, LimitHost, LimitKind, RemoteAttempt } from '../limit.js';
import { PARTITION_FULL } from '../tenant-slots.js';
import { RetryGate } from './retry-gate.js';
import { StoreClient } from './store-client.js';

export const CLUSTER_FULL: Block = { reason: 'cluster-full', saturates: true };
/** The store is down, and this process is at the limit of `onUnavailable`. */
export const STORE_UNAVAILABLE: Block = { reason: 'store-unavailable' };
const STORE_UNAVAILABLE_REFUSAL: Block = { ...STORE_UNAVAILABLE, refuses: true };

/** Waiters ask again at least this often, in case a wake-up was lost or the store has died. */
const RETRY_MS = 1000;

/** Stands for the limit over all tenants, beside the keys of the tenants' own limits. */
const EVERYONE = Symbol('everyone');
type LimitKey = string | undefined | typeof EVERYONE;

type Refusal = Extract<LeaseResult, { granted: false }>;
type Release = () => void;

export const clusterKind: LimitKind = {
  reasons: ['cluster-full', 'store-unavailable'],
  appliesTo: ({ cluster }) => cluster !== undefined,
  create(settings, host) {
    const limit = new ClusterLimit(settings, host);
    return [limit, limit.forTenants];
  },
};

/** One compartment's side of a cluster limit: when to ask the store, and what holds while it is down. */
class ClusterLimit implements Limit {
  /** Skips a tenant that the store has refused, until it is time to ask again. */
  readonly forTenants: Limit = {
    perTenant: true,
    check: ({ partition }) => (this.gates.get(partition)?.letsThrough === false ? PARTITION_FULL : undefined),
    maxWeight: () => this.settings.maxConcurrentCallsPerPartition || Infinity,
    configure() {},
  };
  private settings: ClusterSettings;
  private readonly store: StoreClient;
  private readonly gates = new Map<LimitKey, RetryGate>();
  /** Local slots of calls that still hope for a lease. */
  private undecidedSlots = 0;
  /** For each running call that the store does not know, the function that tells it. */
  private readonly uncounted = new Set<() => Promise<void>>();

  constructor(
    { cluster }: Settings,
    private readonly host: LimitHost,
  ) {
    this.settings = cluster!;
    this.store = new StoreClient(host.leaseStore!, host.name, (isUp, cause) => {
      this.onQueueEmpty();
      if (isUp) for (const register of this.uncounted) void register();
      host.emit({ type: 'store-changed', compartment: host.name, store: isUp ? 'up' : 'down', cause });
      if (!isUp && this.settings.onUnavailable === 'reject') host.refuseWaiters(STORE_UNAVAILABLE_REFUSAL);
      host.wake();
    });
  }

  configure({ cluster }: Settings): void {
    if (cluster !== this.settings) for (const key of this.gates.keys()) this.open(key);
    this.settings = cluster!;
  }

  check({ weight }: Call): Block | undefined {
    if (this.store.isUp) return this.isKnownFull ? CLUSTER_FULL : undefined;
    const { onUnavailable } = this.settings;
    if (onUnavailable === 'reject') return STORE_UNAVAILABLE_REFUSAL;
    // Counting the calls that the store has left hanging would turn away the first of them in favour of the last.
    const slots = this.host.slots.active + weight - this.undecidedSlots;
    return slots > onUnavailable.maxConcurrentCalls ? STORE_UNAVAILABLE : undefined;
  }

  maxWeight(): number {
    return this.settings.maxConcurrentCalls || Infinity;
  }

  beginRemote(call: Call): RemoteAttempt {
    const wasUp = this.store.isUp;
    const undecided = wasUp ? call.weight : 0;
    const shared = this.gates.get(EVERYONE);
    const own = this.gates.get(call.partition);
    this.undecidedSlots += undecided;
    shared?.enter();
    own?.enter();
    return {
      acquire: async ({ canWait, force, onLost }) => {
        const request = this.requestFor(call, force, () => onLost(this.host.name));
        if (this.store.isUp) return this.ask(request, canWait);
        // If it went down while another limit was asked, `onUnavailable` has not had its say.
        return wasUp ? STORE_UNAVAILABLE : this.runUncounted(request);
      },
      end: () => {
        this.undecidedSlots -= undecided;
        shared?.leave();
        // A tenant keeps its turn while it waits for the shared limit.
        own?.leave(this.isKnownFull ? RETRY_MS : 0);
      },
    };
  }

  onQueueEmpty(): void {
    for (const key of this.gates.keys()) this.removeGate(key);
  }

  report(status: CompartmentStatus): void {
    status.cluster = { limit: this.settings.maxConcurrentCalls, store: this.store.isUp ? 'up' : 'down' };
  }

  close(): Promise<void> {
    return this.store.close();
  }

  private get isKnownFull(): boolean {
    return this.gates.get(EVERYONE)?.letsThrough === false;
  }

  private requestFor({ weight, partition }: Call, alreadyRunning: boolean, onLost: () => void): LeaseRequest {
    return {
      compartment: this.host.name,
      weight,
      limit: this.settings.maxConcurrentCalls,
      partition,
      partitionLimit: this.settings.maxConcurrentCallsPerPartition,
      alreadyRunning,
      onRoom: undefined,
      onLost,
    };
  }

  private async ask(request: LeaseRequest, canWait: boolean): Promise<Release | Block> {
    // The wake-up can overtake the refusal, on its own connection.
    let wokenEarly = false;
    let wake = (): void => void (wokenEarly = true);
    if (canWait) request.onRoom = () => wake();

    const result = await this.store.ask(request);
    if (result === undefined) return STORE_UNAVAILABLE;
    if (result.granted) {
      this.gates.get(EVERYONE)?.noteGrant();
      this.gates.get(request.partition)?.noteGrant();
      return () => this.store.tell(() => result.release());
    }
    if (!this.store.isUp) {
      this.store.tell(() => result.withdraw?.());
      return STORE_UNAVAILABLE;
    }
    if (canWait) {
      const key = result.reason === 'cluster-full' ? EVERYONE : request.partition;
      this.shut(key, result);
      if (wokenEarly) this.open(key);
      wake = () => this.wake(key);
    }
    return result.reason === 'cluster-full' ? CLUSTER_FULL : PARTITION_FULL;
  }

  /** The call runs under `onUnavailable`, and gets its lease once the store is back, if it still runs. */
  private runUncounted(request: LeaseRequest): Release {
    let release: (() => Promise<void>) | undefined;
    let ended = false;
    const register = async (): Promise<void> => {
      this.uncounted.delete(register);
      const result = await this.store.ask({ ...request, alreadyRunning: true });
      if (result?.granted) release = () => result.release();
      if (release === undefined && !ended) this.uncounted.add(register);
      if (release !== undefined && ended) this.store.tell(release);
    };
    this.uncounted.add(register);
    return () => {
      ended = true;
      this.uncounted.delete(register);
      if (release !== undefined) this.store.tell(release);
    };
  }

  private shut(key: LimitKey, refusal: Refusal): void {
    let gate = this.gates.get(key);
    if (gate === undefined) {
      gate = new RetryGate({
        onRetry: () => this.wake(key),
        // Its waiters were passed over when their turn came, so they go first.
        onOpen: () => key !== EVERYONE && this.host.wakeTenant(key, true),
        onUnused: () => {
          this.removeGate(key);
          this.host.wake();
        },
      });
      this.gates.set(key, gate);
    }
    gate.withdraw = () => refusal.withdraw?.();
    gate.shut(Math.min(refusal.retryAfterMs ?? RETRY_MS, RETRY_MS));
  }

  private open(key: LimitKey): void {
    const gate = this.gates.get(key);
    if (gate === undefined) return;
    gate.open();
    // A tenant that could not ask would lose its place in line, for as long as the shared limit is full.
    if (key !== EVERYONE) this.open(EVERYONE);
  }

  private wake(key: LimitKey): void {
    this.open(key);
    this.host.wake();
  }

  private removeGate(key: LimitKey): void {
    const gate = this.gates.get(key)!;
    this.gates.delete(key);
    gate.remove();
    this.store.tell(gate.withdraw!);
  }
}
