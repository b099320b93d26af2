import type { Settings } from '../../config/settings.js';
import type { Call } from '../../model/call.js';
import type { LeaseRequest, LeaseResult, Quota } from '../../model/lease-store.js';
import type { Block, Limit, LimitHost } from '../limit.js';
import { QUOTA_EXHAUSTED } from '../quota.js';
import { PARTITION_QUOTA_EXHAUSTED } from '../tenant-quota.js';
import { QuotaEstimate } from './quota-estimate.js';

export const BLOCKS = {
  quota: QUOTA_EXHAUSTED,
  quotaPerPartition: PARTITION_QUOTA_EXHAUSTED,
} satisfies Record<string, Block>;

/** A bucket that fills sooner could overflow while an estimate refuses calls. */
const SHORTEST_PERIOD_TO_ESTIMATE_MS = 1000;

/** `cluster.quota` or `cluster.quotaPerPartition`, as the queue sees it. `ClusterLimit` asks the store for the tokens. */
export class ClusterQuota implements Limit {
  readonly perTenant: boolean;
  readonly block: Block;
  quota: Quota | undefined;
  private hasQueueLimits = false;
  /** A tenant has one only while its calls wait or ask, and for a moment after a refusal. */
  private readonly estimates = new Map<string | undefined, QuotaEstimate>();

  constructor(
    readonly option: keyof typeof BLOCKS,
    settings: Settings,
    private readonly host: LimitHost,
  ) {
    this.perTenant = option === 'quotaPerPartition';
    this.block = BLOCKS[option];
    this.configure(settings);
  }

  configure({ cluster, partitions }: Settings): void {
    this.hasQueueLimits = partitions?.maxQueuedCalls !== undefined;
    const quota = (this.quota = cluster![this.option]);
    for (const estimate of this.estimates.values()) {
      if (quota !== undefined) estimate.bucket.configure(quota);
      estimate.expire();
    }
  }

  check(call: Call): Block | undefined {
    return this.find(call)?.holdsBack(call) ? this.block : undefined;
  }

  /** Marks this as a limit on cost. The change itself comes through the call's lease, if the store granted one. */
  addCost(): void {}

  maxCost(): number {
    return this.quota?.tokens ?? Infinity;
  }

  msUntilRoom(call: Call): number {
    const estimate = this.find(call);
    return estimate?.isShort ? estimate.bucket.msUntilRoom(call.cost) : 0;
  }

  retryAfterMs(call: Call): number {
    return this.find(call)?.retryAfterMs(call) ?? 0;
  }

  countWaiter(call: Call, change: 1 | -1): void {
    this.use(call, (estimate) => estimate.countWaiter(call, change));
  }

  /** A tenant that has spent its quota gets no more places in the queue than are still free. */
  crowdsQueue(call: Call, freePlaces: number): boolean {
    const estimate = this.perTenant && !this.hasQueueLimits ? this.find(call) : undefined;
    return estimate?.isShort === true && estimate.demand.waiters >= Math.max(1, freePlaces);
  }

  countAsking(call: Call, change: 1 | -1): void {
    this.use(call, (estimate) => estimate.countAsking(call, change));
  }

  noteAnswer(request: LeaseRequest, answer: LeaseResult): void {
    const estimate = this.find(request);
    if (estimate === undefined) return;
    estimate.update(answer.tokensLeft?.[this.option] ?? 0);
    const isRefuser = !answer.granted && answer.reason === this.block.reason;
    if (isRefuser && this.quota!.per >= SHORTEST_PERIOD_TO_ESTIMATE_MS) estimate.countRefusal();
  }

  /** The store has refused a waiter. Returns the function to call when it reports room. */
  waitFor(request: LeaseRequest, withdraw: () => void): () => void {
    const estimate = this.find(request)!;
    estimate.waitForRoom(withdraw);
    return () => estimate.expire();
  }

  /** The store has gone or come back, so what it last said no longer holds. */
  forgetAnswers(): void {
    for (const estimate of this.estimates.values()) {
      estimate.reset();
      estimate.update(estimate.bucket.capacity);
      estimate.expire();
    }
  }

  find({ partition }: Pick<Call, 'partition'>): QuotaEstimate | undefined {
    return this.quota && this.estimates.get(this.perTenant ? partition : undefined);
  }

  private use(call: Call, change: (estimate: QuotaEstimate) => void): void {
    if (this.quota === undefined) return;
    const { host, perTenant, estimates } = this;
    const key = perTenant ? call.partition : undefined;
    const estimate =
      estimates.get(key) ??
      new QuotaEstimate(this.quota, () => (perTenant ? host.wakeTenant(key) : host.wake()));
    estimates.set(key, estimate);
    change(estimate);
    if (estimate.isInUse || !(perTenant || estimate.isShort)) return;
    // Later, because the call may be about to wait, or to be told when to retry.
    queueMicrotask(() => this.leave(key));
  }

  private leave(key: string | undefined): void {
    const estimate = this.estimates.get(key);
    if (estimate === undefined || estimate.isInUse) return;
    estimate.reset();
    if (!this.perTenant) return;
    const ms = estimate.msUntilStale;
    if (ms > 0) setTimeout(() => this.leave(key), ms).unref();
    else this.estimates.delete(key);
  }
}
