import type { Cluster, Redis } from 'ioredis';
import { LOST, RENEWED, type Slots, type Steps } from './steps.js';

/** Two renewals in a row may fail before a lease expires. */
const RENEWALS_PER_PERIOD = 3;

export interface RedisLease extends Slots {
  readonly onLost: () => void;
}

/** Renews this process's leases and releases them. With none, it holds no timer. */
export class HeldLeases {
  private readonly leases = new Set<RedisLease>();
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly client: Redis | Cluster,
    private readonly steps: Steps,
    private readonly leaseMs: number,
  ) {}

  add(lease: RedisLease): void {
    if (this.leases.add(lease).size > 1) return;
    this.timer = setInterval(this.renewAll, this.leaseMs / RENEWALS_PER_PERIOD).unref();
    // Redis may have come back empty, and gives these slots to others until it hears of them.
    this.client.on('ready', this.renewAll);
  }

  async release(lease: RedisLease): Promise<void> {
    if (this.leases.delete(lease) && this.leases.size === 0) {
      clearInterval(this.timer);
      this.client.off('ready', this.renewAll);
    }
    await this.steps.send('release', lease);
  }

  private readonly renewAll = (): void => {
    if (this.client.status !== 'ready') return;
    // A renewal that fails is made up for by the next.
    for (const lease of this.leases) this.renew(lease).catch(() => {});
  };

  private async renew(lease: RedisLease): Promise<void> {
    const { outcome } = await this.steps.send('hold', lease);
    if (outcome === RENEWED) return;
    // A renewal that had to be sent again can overtake the release, and bring the lease back.
    if (!this.leases.has(lease)) await this.release(lease);
    else if (outcome === LOST) lease.onLost();
  }
}
