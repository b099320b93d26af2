/** Waiters ask again at least this often, in case a wake-up was lost or the store has died. */
export const RETRY_MS = 1000;
/** A turn that no waiter takes up this soon, because a local limit blocks it, goes to the next process. */
const UNUSED_MS = 100;

interface RetryGateHooks {
  /** It is time to ask again, although the store has not said so. */
  onRetry(): void;
  onUnused(): void;
  /** It lets a waiter through again. */
  onOpen(): void;
}

/**
 * Keeps waiters from all asking again for a limit that the store has refused. It is shut until the store
 * reports room, and then lets as many ask at once as have been granted in a row.
 */
export class RetryGate {
  /** Gives up this process's place in the store's line. */
  withdraw: (() => unknown) | undefined;
  private isShut = false;
  private isRemoved = false;
  private asking = 0;
  private grants = 0;
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly hooks: RetryGateHooks) {}

  get letsThrough(): boolean {
    return !this.isShut && this.asking < Math.max(1, this.grants);
  }

  enter(): void {
    this.asking++;
  }

  leave(unusedAfterMs = 0): void {
    this.asking--;
    if (!this.isShut) this.open(unusedAfterMs);
  }

  shut(retryAfterMs: number): void {
    this.isShut = true;
    this.grants = 0;
    this.after(retryAfterMs, () => this.hooks.onRetry());
  }

  open(unusedAfterMs = 0): void {
    this.isShut = false;
    this.after(unusedAfterMs + UNUSED_MS, () => this.asking === 0 && this.hooks.onUnused());
    if (this.letsThrough) this.hooks.onOpen();
  }

  /** A grant uses up the place in line, so no call would come to open it. */
  noteGrant(): void {
    this.grants++;
    this.open();
  }

  remove(): void {
    this.isRemoved = true;
    clearTimeout(this.timer);
    this.hooks.onOpen();
  }

  private after(ms: number, action: () => void): void {
    clearTimeout(this.timer);
    if (!this.isRemoved) this.timer = setTimeout(action, ms);
  }
}
