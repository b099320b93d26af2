import type { Call } from '../../model/call.js';
import type { PartitionStatus } from '../../model/status.js';
import { now } from '../../util/clock.js';
import type { Block, Limit, LimitKind } from '../limit.js';

const PARTITION_PAUSED: Block = { reason: 'partition-paused', isTimed: true };
const MAX_PAUSED_TENANTS = 100_000;

export const tenantPauseKind: LimitKind = {
  reasons: ['partition-paused'],
  appliesTo: ({ obeyRetryAfter, partitions }) =>
    obeyRetryAfter ? (obeyRetryAfter.scope ?? (partitions && 'partition')) === 'partition' : false,
  create: () => new TenantPauses(),
};

/** The tenants that a `Retry-After` has paused. */
export class TenantPauses implements Limit {
  readonly perTenant = true;
  readonly isPause = true;
  /** The one that was paused first comes first. */
  private readonly endsAt = new Map<string | undefined, number>();
  private sweepAbove = 0;
  /** Of each tenant, those that take a place in the queue. */
  private readonly waiters = new Map<string | undefined, number>();

  configure(): void {}

  extend(partition: string | undefined, durationMs: number): void {
    if (durationMs <= this.remainingMs(partition)) return;
    this.endsAt.delete(partition);
    this.endsAt.set(partition, now() + durationMs);
    if (this.endsAt.size > this.sweepAbove) this.sweep();
  }

  clear(): (string | undefined)[] {
    const tenants = [...this.endsAt.keys()];
    this.endsAt.clear();
    return tenants;
  }

  check({ partition }: Call): Block | undefined {
    return this.remainingMs(partition) > 0 ? PARTITION_PAUSED : undefined;
  }

  msUntilRoom({ partition }: Call): number {
    return this.remainingMs(partition);
  }

  retryAfterMs({ partition }: Call): number {
    return this.remainingMs(partition);
  }

  countWaiter({ partition, waiting }: Call, change: 1 | -1): void {
    if (waiting !== 'bounded') return;
    const count = (this.waiters.get(partition) ?? 0) + change;
    if (count > 0) this.waiters.set(partition, count);
    else this.waiters.delete(partition);
  }

  /** A paused tenant gets no more places than are still free. */
  crowdsQueue({ partition }: Call, freePlaces: number): boolean {
    return this.remainingMs(partition) > 0 && (this.waiters.get(partition) ?? 0) >= Math.max(1, freePlaces);
  }

  reportTenant(key: string, status: PartitionStatus): void {
    const ms = Math.max(this.remainingMs(key), status.pausedForMs ?? 0);
    if (ms > 0) status.pausedForMs = Math.ceil(ms);
  }

  private remainingMs(partition: string | undefined): number {
    const endsAt = this.endsAt.get(partition);
    return endsAt === undefined ? 0 : Math.max(0, endsAt - now());
  }

  private sweep(): void {
    const time = now();
    for (const [partition, endsAt] of this.endsAt)
      if (endsAt <= time || this.endsAt.size > MAX_PAUSED_TENANTS) this.endsAt.delete(partition);
    this.sweepAbove = this.endsAt.size * 2;
  }
}
