import { hasSlots, type ClusterSettings } from '../../config/cluster.js';
import type { Settings } from '../../config/settings.js';
import type { Call } from '../../model/call.js';
import type { LeaseRequest } from '../../model/lease-store.js';
import type { Block, Lease, Limit, LimitHost } from '../limit.js';
import { TokenBucket } from '../token-bucket.js';
import type { StoreClient } from './store-client.js';

/** The store is down, and this process is at a limit of `onUnavailable`. */
export const STORE_UNAVAILABLE: Block = { reason: 'store-unavailable' };
export const STORE_UNAVAILABLE_REFUSAL: Block = { ...STORE_UNAVAILABLE, refuses: true };
const OUT_OF_TOKENS: Block = { ...STORE_UNAVAILABLE, isTimed: true };

/** `cluster.onUnavailable`: what holds in this process while the store is down. */
export class OutageLimit implements Limit {
  /** Local slots of calls that still hope for a lease. */
  undecidedSlots = 0;
  /** It lasts from one outage to the next, so that a store that comes and goes does not refill it. */
  bucket: TokenBucket | undefined;
  private settings!: ClusterSettings;
  /** For each running call that the store does not know, the function that tells it. */
  private readonly uncounted = new Set<() => Promise<void>>();

  constructor(
    settings: Settings,
    private readonly host: LimitHost,
    private readonly store: StoreClient,
  ) {
    this.configure(settings);
  }

  configure({ cluster }: Settings): void {
    this.settings = cluster!;
    const { onUnavailable } = this.settings;
    const quota = onUnavailable === 'reject' ? undefined : onUnavailable.quota;
    this.bucket = quota && (this.bucket ?? new TokenBucket(quota));
    this.bucket?.configure(quota!);
  }

  check(call: Call): Block | undefined {
    if (this.store.isUp) return undefined;
    const { onUnavailable } = this.settings;
    if (onUnavailable === 'reject') return STORE_UNAVAILABLE_REFUSAL;
    if (call.waiting !== 'job' && call.cost > (this.bucket?.capacity ?? Infinity))
      return STORE_UNAVAILABLE_REFUSAL;
    // Counting the calls that the store has left hanging would turn away the first of them in favour of the last.
    const slots = this.host.slots.active + call.weight - this.undecidedSlots;
    if (slots > (onUnavailable.maxConcurrentCalls ?? Infinity)) return STORE_UNAVAILABLE;
    return this.msUntilRoom(call) > 0 ? OUT_OF_TOKENS : undefined;
  }

  msUntilRoom({ cost }: Call): number {
    return this.store.isUp ? 0 : (this.bucket?.msUntilRoom(cost) ?? 0);
  }

  retryAfterMs(call: Call): number {
    return this.msUntilRoom(call);
  }

  /** The call runs under `onUnavailable`, and gets its slots once the store is back, if it still runs. */
  admit(request: LeaseRequest): Lease {
    let release: (() => Promise<void>) | undefined;
    let ended = false;
    const register = async (): Promise<void> => {
      this.uncounted.delete(register);
      const result = await this.store.ask({ ...request, tokens: undefined, alreadyRunning: true });
      if (result?.granted) release = () => result.release();
      if (release === undefined && !ended) this.uncounted.add(register);
      if (release !== undefined && ended) this.store.tell(release);
    };
    if (hasSlots(this.settings)) this.uncounted.add(register);
    return {
      release: () => {
        ended = true;
        this.uncounted.delete(register);
        if (release !== undefined) this.store.tell(release);
      },
      addCost: (tokens) => this.bucket?.spend(tokens),
    };
  }

  /** Call it when the store is back. */
  registerRunningCalls(): void {
    for (const register of this.uncounted) void register();
  }
}
