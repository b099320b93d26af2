import { setTimeout as sleep } from 'node:timers/promises';
import type { Cluster, Redis } from 'ioredis';
import { listenTo } from './client-events.js';
import type { Connection, Script } from './connection.js';
import { keysOfLease } from './keys.js';
import { LIST_SCRIPT } from './script.js';
import { LOST, RENEWED, type SlotRequest, type StepBatcher } from './step-batcher.js';

/** Two renewals in a row may fail before a lease expires. */
const RENEWALS_PER_PERIOD = 3;
const SYNC_DELAY_MS = 250;
/** After a failover, how long the other processes may need to remove the leases that they have released. */
const GRACE_MS = 1000;

export interface RedisLease extends SlotRequest {
  readonly onLost: () => void;
}

/** Keeps this process's leases in Redis equal to those that it holds. With none, it holds no timer. */
export class HeldLeases {
  private readonly leases = new Set<RedisLease>();
  /** The ids of leases that are held or requested. An id is never added again once it is removed. */
  private readonly liveIds = new Set<string>();
  private readonly compartmentKeys = new Set<string>();
  private readonly client: Redis | Cluster;
  private readonly listScript: Script;
  private readonly renewEveryMs: number;
  private renewTimer: NodeJS.Timeout | undefined;
  private stopListening: (() => void) | undefined;
  private isSyncDue = false;
  private syncedAt = -Infinity;
  private isClosed = false;

  constructor(
    connection: Connection,
    private readonly steps: StepBatcher,
    private readonly settings: { owner: string; leaseMs: number },
  ) {
    this.client = connection.client;
    this.listScript = connection.define(LIST_SCRIPT);
    this.renewEveryMs = settings.leaseMs / RENEWALS_PER_PERIOD;
  }

  /** Call it before asking for the lease, and then `add`, `forget` or `release`. */
  expect(lease: RedisLease): void {
    // A Cluster stays ready through a failover, and only refreshes its map of nodes.
    this.stopListening ??= listenTo(this.client, { ready: this.sync, refresh: this.syncSoon });
    this.compartmentKeys.add(lease.keys[0]!);
    this.liveIds.add(lease.id);
  }

  add(lease: RedisLease): void {
    if (this.leases.add(lease).size > 1) return;
    this.renewTimer = setInterval(() => void this.renewAll(), this.renewEveryMs).unref();
  }

  forget(lease: RedisLease): void {
    this.liveIds.delete(lease.id);
    if (this.leases.delete(lease) && this.leases.size === 0) clearInterval(this.renewTimer);
    if (this.isClosed) this.close();
  }

  async release(lease: RedisLease): Promise<void> {
    this.forget(lease);
    try {
      await this.steps.send('release', lease);
    } catch (error) {
      this.syncSoon();
      throw error;
    }
  }

  /** Stops listening to the client once the last lease has ended. */
  close(): void {
    this.isClosed = true;
    if (this.liveIds.size > 0) return;
    this.stopListening?.();
    this.stopListening = undefined;
    this.compartmentKeys.clear();
  }

  /** A new or restarted primary may lack leases that are held, and keep some that were released. */
  private readonly sync = (): void => {
    if (this.client.status !== 'ready') return;
    this.syncedAt = performance.now();
    for (const key of this.compartmentKeys) this.syncCompartment(key).catch(this.syncSoon);
  };

  private readonly syncSoon = (): void => {
    if (this.isSyncDue) return;
    this.isSyncDue = true;
    setTimeout(() => {
      this.isSyncDue = false;
      this.sync();
    }, SYNC_DELAY_MS).unref();
  };

  private async syncCompartment(key: string): Promise<void> {
    // Renew first, or the slots that stale leases free could go to other calls while ours are not counted.
    await Promise.all([...this.leases].filter(({ keys }) => keys[0] === key).map(this.renew));
    const stored = (await this.listScript([key], [`${this.settings.owner}.`])) as [string, string][];
    const releases = stored
      .filter(([id]) => !this.liveIds.has(id))
      .map(([id, weight]) => ({ id, weight: Number(weight), keys: keysOfLease(key, id), limits: [] }))
      .map((stale) => this.steps.send('release', stale));
    await Promise.all(releases);
  }

  private async renewAll(): Promise<void> {
    // A renewal that fails is made up for by the next.
    if (this.client.status === 'ready') await Promise.allSettled([...this.leases].map(this.renew));
  }

  private readonly renew = async (lease: RedisLease): Promise<void> => {
    const { outcome } = await this.steps.send('hold', lease);
    if (outcome === RENEWED) return;
    // A renewal that had to be sent again can overtake the release, and bring the lease back.
    if (!this.leases.has(lease)) await this.release(lease);
    else if (outcome === LOST) this.reportLost(lease).catch(() => {});
  };

  private async reportLost(lease: RedisLease): Promise<void> {
    const graceMs = this.syncedAt + Math.min(GRACE_MS, this.renewEveryMs) - performance.now();
    if (graceMs > 0) {
      await sleep(graceMs, undefined, { ref: false });
      if (!this.leases.has(lease) || (await this.steps.send('check', lease)).outcome !== LOST) return;
    }
    if (this.leases.has(lease)) lease.onLost();
  }
}
