/** How long work keeps its slot when nobody waits for it any more, and nothing shows that it has ended. */
const ABANDONED_AFTER_MS = 30_000;

/** The timer keeps no process alive. */
export function onceAbandoned(listener: () => void): NodeJS.Timeout {
  return setTimeout(listener, ABANDONED_AFTER_MS).unref();
}

const UNREAD_CHECK_MS = 1000;

/** Calls `listener` once a stream has lain unread for 30 s, or for a second if its client has hung up. */
export class UnreadTimer {
  private readonly timer = setTimeout(() => this.check(), UNREAD_CHECK_MS).unref();
  private unreadMs = 0;

  constructor(
    private readonly isBeingRead: () => boolean,
    private readonly hasClientLeft: () => boolean,
    private readonly listener: () => void,
  ) {}

  refresh(): void {
    this.unreadMs = 0;
    this.timer.refresh();
  }

  stop(): void {
    clearTimeout(this.timer);
  }

  private check(): void {
    if (this.isBeingRead()) return this.refresh();
    this.unreadMs += UNREAD_CHECK_MS;
    if (this.unreadMs >= ABANDONED_AFTER_MS || this.hasClientLeft()) this.listener();
    else this.timer.refresh();
  }
}

const LEAVING_TOGETHER_MS = 5;

/** Clients that leave together are noticed one by one. A slot that is freed at once would start one of the others. */
export function afterOthersLeft(listener: () => void): void {
  setTimeout(() => setImmediate(listener), LEAVING_TOGETHER_MS);
}
