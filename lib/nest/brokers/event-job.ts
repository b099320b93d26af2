import type { Observable } from 'rxjs';
import { currentContext, Job } from '../../core/extension.js';
import type { Cancellation } from '../../core/util/cancellation.js';
import { now } from '../../core/util/clock.js';
import type { RateLimitedLog } from '../../core/util/log.js';

/** What a job needs of the message that it belongs to. It aborts when the broker takes the message back. */
export interface JobMessage extends Cancellation {
  /** Called after every change in one of its jobs. */
  onChange(): void;
}

/** One handler's run of one event, from before its guards. */
export class EventJob extends Job implements Cancellation {
  /** Of a handler with a bulkhead of its own. Any other begins at once, and stays `unknown`. */
  handler: 'unknown' | 'waiting' | 'admitted' = 'unknown';
  hasWaited = false;
  /** An interceptor with a timeout may have answered for it because it waited, so its work may still be going on. */
  wasGivenUp = false;
  /** A fallback answered it, or it was dropped, so the handler's own ack will not come. */
  needsAck = false;
  timedOut = false;
  /** Set when Nest has the handler's answer. Past `maxCallDuration`, its work goes on after that. */
  outcome: 'returned' | 'failed' | undefined = undefined;
  waiters = 0;
  running = 0;
  private firstSlotAt: number | undefined = undefined;
  private lastCallFailed = false;

  constructor(
    private readonly message: JobMessage,
    readonly log: RateLimitedLog,
  ) {
    super();
  }

  static current(): EventJob | undefined {
    const group = currentContext()?.group;
    return group instanceof EventJob ? group : undefined;
  }

  /** Each waiter listens for as long as it waits, which is how they are counted. */
  override get cancellation(): Cancellation {
    return this;
  }

  get aborted(): boolean {
    return this.message.aborted;
  }

  get reason(): unknown {
    return this.message.reason;
  }

  /** Whether it waits for a slot, other than inside a handler that has one. */
  get isWaiting(): boolean {
    return this.waiters > 0 && this.handler !== 'admitted';
  }

  get hasHadSlot(): boolean {
    return this.firstSlotAt !== undefined;
  }

  get msSinceFirstSlot(): number {
    return this.firstSlotAt === undefined ? 0 : now() - this.firstSlotAt;
  }

  get isDone(): boolean {
    return this.outcome !== undefined && this.waiters + this.running === 0;
  }

  get succeededLate(): boolean {
    return this.timedOut && this.isDone && !this.lastCallFailed;
  }

  /** Runs the work of an event that was given up, to which Nest no longer subscribes. */
  runAlone(work: Observable<unknown>): void {
    const message = 'An event failed after an interceptor had stopped waiting for it.';
    work.subscribe({ error: (error: unknown) => this.log.write('error', message, error) });
  }

  onHandlerWait(): void {
    this.handler = 'waiting';
    this.changed();
  }

  onHandlerStart(): void {
    if (this.running > 0) this.handler = 'admitted';
    this.changed();
  }

  override onStart(): void {
    this.firstSlotAt ??= now();
    this.running++;
    this.changed();
  }

  onEnd(hasFailed: boolean): void {
    this.lastCallFailed = hasFailed;
    this.running--;
    this.changed();
  }

  settle(outcome: 'returned' | 'failed'): void {
    if (this.outcome === undefined)
      this.wasGivenUp = outcome === 'failed' ? this.hasWaited : this.isWaiting && this.handler === 'waiting';
    this.outcome ??= outcome;
    this.changed();
  }

  onAbort(listener: () => void): () => void {
    const stopListening = this.message.onAbort(listener);
    let isCounted = true;
    this.hasWaited = true;
    this.waiters++;
    this.changed();
    return () => {
      if (!isCounted) return;
      isCounted = false;
      stopListening();
      this.waiters--;
      this.changed();
    };
  }

  private changed(): void {
    // Work that has timed out still makes calls, and those must wait too.
    const hasEnded = this.isDone || (this.outcome === 'returned' && !this.timedOut);
    if (hasEnded && !this.wasGivenUp) this.end();
    this.message.onChange();
  }
}
