import type { TransferListItem } from 'node:worker_threads';
import { SignalCancellation } from '../core/util/cancellation.js';
import type { RateLimitedLog } from '../core/util/log.js';
import { withTimeout } from '../core/util/promises.js';
import type { WorkerSettings } from './options.js';
import { Thread } from './thread.js';

/** Runs tasks on up to `size()` threads, started as needed. It never refuses a task, since the compartment has admitted it. */
export class ThreadPool {
  /** Every thread that has not yet exited, with the timer that stops it when idle. */
  private readonly threads = new Map<Thread, NodeJS.Timeout>();
  /** A stack: the most recently used thread is reused first, so that the others reach their idle timeout. */
  private idle: Thread[] = [];
  private busy = 0;
  /** Tasks that wait for a thread, oldest first. Each function starts its task. */
  private readonly waiters = new Set<() => void>();
  private onDrained: (() => void) | undefined;
  private stopped: { reason: unknown } | undefined;

  constructor(
    private readonly settings: WorkerSettings,
    private readonly size: () => number,
    private readonly log: RateLimitedLog,
  ) {}

  async run(input: unknown, transferList?: TransferListItem[], signal?: AbortSignal): Promise<unknown> {
    if (this.waiters.size === 0 && this.hasRoom) this.busy++;
    else await this.waitForTurn(signal);
    let thread: Thread | undefined;
    try {
      if (this.stopped) throw this.stopped.reason;
      thread = this.borrow();
      return await thread.run(input, transferList, signal);
    } finally {
      if (thread) this.giveBack(thread);
      this.busy--;
      this.followSize();
      if (this.busy === 0) this.onDrained?.();
    }
  }

  /** Starts the waiters that there is room for, and stops idle threads above the size. */
  followSize(): void {
    for (const start of this.waiters) {
      if (!this.hasRoom) break;
      start();
    }
    if (this.threads.size <= this.size()) return;
    const surplus = [...this.threads.keys()].filter(({ isAlive }) => isAlive).length - this.size();
    for (const thread of this.idle.splice(0, surplus)) thread.stop();
  }

  /** Resolves when no task runs or waits, or after `timeoutMs`. */
  async drain(timeoutMs: number): Promise<void> {
    if (this.busy === 0) return;
    const drained = new Promise<void>((resolve) => (this.onDrained = resolve));
    await withTimeout(drained, timeoutMs, () => {});
  }

  /** Fails the tasks that are left with `reason`, and resolves once every thread has exited. */
  async stopAll(reason: unknown): Promise<void> {
    this.stopped = { reason };
    this.idle = [];
    const threads = [...this.threads.keys()];
    for (const thread of threads) thread.stop(reason);
    await Promise.all(threads.map(({ exited }) => exited));
  }

  /** A call that was admitted in spite of a limit of 0 must still run. */
  private get hasRoom(): boolean {
    return this.busy < Math.max(1, this.size());
  }

  private waitForTurn(signal: AbortSignal | undefined): Promise<void> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const leave = (): void => {
        this.waiters.delete(start);
        reject(signal!.reason);
      };
      const stopListening = signal && new SignalCancellation(signal).onAbort(leave);
      const start = (): void => {
        this.waiters.delete(start);
        stopListening?.();
        this.busy++;
        resolve();
      };
      this.waiters.add(start);
    });
  }

  private borrow(): Thread {
    const thread = this.idle.pop() ?? this.start();
    return thread.isAlive ? thread : this.borrow();
  }

  private giveBack(thread: Thread): void {
    if (!thread.isAlive || !thread.isReusable) return thread.stop();
    this.idle.push(thread);
    this.threads.get(thread)!.refresh();
  }

  private start(): Thread {
    const thread = new Thread(this.settings, (error) => {
      this.logLateError(error);
      this.stopIfIdle(thread);
    });
    const timer = setTimeout(() => this.stopIfIdle(thread), this.settings.idleTimeout).unref();
    this.threads.set(thread, timer);
    void thread.exited.then(() => {
      clearTimeout(timer);
      this.stopIfIdle(thread);
      this.threads.delete(thread);
    });
    return thread;
  }

  private stopIfIdle(thread: Thread): void {
    const index = this.idle.indexOf(thread);
    if (index < 0) return;
    this.idle.splice(index, 1);
    thread.stop();
  }

  private logLateError(error: unknown): void {
    this.log.write(
      'error',
      `Nothing caught an error in ${this.settings.filename} after its task had ended, so the thread is replaced. ` +
        'Await all that a task starts.',
      error,
    );
  }
}
