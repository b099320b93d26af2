import type { LeaseRequest, LeaseResult } from '../../model/lease-store.js';
import type { Call } from '../../model/call.js';
import { hasQuota, hasSlots, type ClusterSettings } from '../../config/cluster.js';
import type { Settings } from '../../config/settings.js';
import type { CompartmentStatus } from '../../model/status.js';
import type { Block, Lease, Limit, LimitHost, LimitKind, RemoteAttempt } from '../limit.js';
import { PARTITION_FULL } from '../tenant-slots.js';
import { BLOCKS, ClusterQuota } from './cluster-quota.js';
import { OutageLimit, STORE_UNAVAILABLE, STORE_UNAVAILABLE_REFUSAL } from './outage-limit.js';
import { RETRY_MS, RetryGate } from './retry-gate.js';
import { asksForSlots, StoreClient } from './store-client.js';

const CLUSTER_FULL: Block = { reason: 'cluster-full', saturates: true };

/** Stands for the limit over all tenants, beside the keys of the tenants' own limits. */
const EVERYONE = Symbol('everyone');
type LimitKey = string | undefined | typeof EVERYONE;

type Refusal = Extract<LeaseResult, { granted: false }>;
type Grant = Extract<LeaseResult, { granted: true }>;

export const clusterKind: LimitKind = {
  reasons: ['cluster-full', 'store-unavailable'],
  reasonsWith: ({ cluster }) => [
    ...(cluster?.maxConcurrentCallsPerPartition === undefined ? [] : [PARTITION_FULL.reason]),
    ...(cluster?.quota ? [BLOCKS.quota.reason] : []),
    ...(cluster?.quotaPerPartition ? [BLOCKS.quotaPerPartition.reason] : []),
  ],
  appliesTo: ({ cluster }) => cluster !== undefined,
  create(settings, host) {
    const limit = new ClusterLimit(settings, host);
    return [limit.forTenants, limit, ...limit.quotas, limit.outage];
  },
};

/** One compartment's side of a cluster limit. It asks the store for slots and tokens, and knows when to ask for slots. */
class ClusterLimit implements Limit {
  /** Skips a tenant that the store has refused, until it is time to ask again. */
  readonly forTenants: Limit = {
    perTenant: true,
    check: ({ partition }) => (this.gates.get(partition)?.letsThrough === false ? PARTITION_FULL : undefined),
    maxWeight: () => this.settings.maxConcurrentCallsPerPartition || Infinity,
    configure() {},
  };
  readonly quotas: ClusterQuota[];
  readonly outage: OutageLimit;
  private settings: ClusterSettings;
  private readonly store: StoreClient;
  private readonly gates = new Map<LimitKey, RetryGate>();

  constructor(
    settings: Settings,
    private readonly host: LimitHost,
  ) {
    this.settings = settings.cluster!;
    this.store = new StoreClient(host.leaseStore!, host.name, (isUp, cause) => {
      this.onQueueEmpty();
      for (const quota of this.quotas) quota.forgetAnswers();
      if (isUp) this.outage.registerRunningCalls();
      host.emit({ type: 'store-changed', compartment: host.name, store: isUp ? 'up' : 'down', cause });
      if (!isUp && this.settings.onUnavailable === 'reject') host.refuseWaiters(STORE_UNAVAILABLE_REFUSAL);
      host.wake();
    });
    this.quotas = [
      new ClusterQuota('quotaPerPartition', settings, host),
      new ClusterQuota('quota', settings, host),
    ];
    this.outage = new OutageLimit(settings, host, this.store);
  }

  configure({ cluster }: Settings): void {
    if (cluster !== this.settings) for (const key of this.gates.keys()) this.open(key);
    this.settings = cluster!;
  }

  check(): Block | undefined {
    return this.isKnownFull ? CLUSTER_FULL : undefined;
  }

  maxWeight(): number {
    return this.settings.maxConcurrentCalls || Infinity;
  }

  beginRemote(call: Call): RemoteAttempt {
    const { outage, quotas } = this;
    const wasUp = this.store.isUp;
    const undecided = wasUp ? call.weight : 0;
    // Spent in this step, so that the next call's check sees it.
    let outageCost = wasUp ? 0 : call.cost;
    const shared = this.gates.get(EVERYONE);
    const own = this.gates.get(call.partition);
    outage.undecidedSlots += undecided;
    if (!wasUp) outage.bucket?.spend(outageCost);
    for (const quota of quotas) quota.countAsking(call, 1);
    shared?.enter();
    own?.enter();
    return {
      block: this.likeliestBlock(call),
      acquire: ({ canWait, force, onLost }) => {
        const request = this.requestFor(call, force, () => onLost(this.host.name));
        if (this.store.isUp) return this.ask(request, canWait);
        // If it went down while another limit was asked, `onUnavailable` has not had its say.
        if (wasUp) return Promise.resolve(STORE_UNAVAILABLE);
        outageCost = 0;
        return Promise.resolve(outage.admit(request));
      },
      end: () => {
        outage.undecidedSlots -= undecided;
        if (!wasUp) outage.bucket?.spend(-outageCost);
        for (const quota of quotas) quota.countAsking(call, -1);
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
    const { maxConcurrentCalls, quota } = this.settings;
    const { isUp } = this.store;
    status.cluster = { store: isUp ? 'up' : 'down' };
    if (maxConcurrentCalls !== undefined) status.cluster.limit = maxConcurrentCalls;
    if (quota === undefined) return;
    const bucket = isUp ? this.quotas[1]!.find({ partition: undefined })?.bucket : this.outage.bucket;
    status.cluster.quotaAvailable = Math.floor(bucket?.available ?? (isUp ? quota.tokens : 0));
  }

  close(): Promise<void> {
    return this.store.close();
  }

  private get isKnownFull(): boolean {
    return this.gates.get(EVERYONE)?.letsThrough === false;
  }

  private likeliestBlock(call: Call): Block {
    const short = this.quotas.find((quota) => quota.find(call)?.isShort);
    if (short === undefined && hasSlots(this.settings)) return CLUSTER_FULL;
    return (short ?? this.quotas.findLast(({ quota }) => quota !== undefined)!).block;
  }

  private requestFor(
    { weight, cost, partition }: Call,
    alreadyRunning: boolean,
    onLost: () => void,
  ): LeaseRequest {
    const { quota, quotaPerPartition } = this.settings;
    return {
      compartment: this.host.name,
      weight,
      limit: this.settings.maxConcurrentCalls ?? Infinity,
      partition,
      partitionLimit: this.settings.maxConcurrentCallsPerPartition,
      tokens: hasQuota(this.settings) ? { cost, quota, quotaPerPartition } : undefined,
      alreadyRunning,
      onRoom: undefined,
      onLost,
    };
  }

  private async ask(request: LeaseRequest, canWait: boolean): Promise<Lease | Block> {
    // The wake-up can overtake the refusal, on its own connection.
    let wokenEarly = false;
    let wake = (): void => void (wokenEarly = true);
    if (canWait) request.onRoom = () => wake();

    const result = await this.store.ask(request);
    if (result === undefined) return STORE_UNAVAILABLE;
    if (this.store.isUp) for (const quota of this.quotas) quota.noteAnswer(request, result);
    if (result.granted) return this.leaseOf(request, result);
    if (!this.store.isUp) {
      this.store.tell(() => result.withdraw?.());
      return STORE_UNAVAILABLE;
    }
    const quota = this.quotas.find(({ block }) => block.reason === result.reason);
    if (canWait) {
      wake =
        quota?.waitFor(request, () => this.store.tell(() => result.withdraw?.())) ??
        this.waitForSlots(request, result);
      if (wokenEarly) wake();
    }
    return quota?.block ?? (result.reason === 'cluster-full' ? CLUSTER_FULL : PARTITION_FULL);
  }

  private leaseOf(request: LeaseRequest, grant: Grant): Lease {
    this.gates.get(EVERYONE)?.noteGrant();
    this.gates.get(request.partition)?.noteGrant();
    return {
      release: () => {
        if (asksForSlots(request)) this.store.tell(() => grant.release());
      },
      addCost: (tokens) => {
        if (request.tokens === undefined || tokens === 0) return;
        this.store.tell(() => grant.addCost?.(tokens));
        for (const quota of this.quotas) quota.find(request)?.addCost(tokens);
      },
    };
  }

  /** Returns the function to call when the store reports room. */
  private waitForSlots({ partition }: LeaseRequest, refusal: Refusal): () => void {
    const key = refusal.reason === 'cluster-full' ? EVERYONE : partition;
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
    return () => this.wake(key);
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
