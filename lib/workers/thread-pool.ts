import type { WorkerSettings } from './options.js';
import { Thread } from './thread.js';

/** Lends threads, and starts one whenever none is idle. It refuses nothing: its callers have been admitted. */
export class ThreadPool {
  /** Every thread that has not yet exited, with the timer that stops it when idle. */
  private readonly threads = new Map<Thread, NodeJS.Timeout>();
  /** The last used comes last and is lent first, so that the others can time out. */
  private idle: Thread[] = [];

  constructor(private readonly settings: WorkerSettings) {}

  borrow(): Thread {
    const thread = this.idle.pop() ?? this.start();
    return thread.isAlive ? thread : this.borrow();
  }

  giveBack(thread: Thread): void {
    if (!thread.isAlive) return;
    this.idle.push(thread);
    this.threads.get(thread)!.refresh();
  }

  /** Stops idle threads until `size` are alive, or none is idle. */
  shrinkTo(size: number): void {
    if (this.threads.size <= size) return;
    const surplus = [...this.threads.keys()].filter(({ isAlive }) => isAlive).length - size;
    for (const thread of this.idle.splice(0, surplus)) thread.stop();
  }

  /** Fails the running tasks with `reason`, and resolves once every thread has exited. */
  async stopAll(reason: unknown): Promise<void> {
    this.idle = [];
    const threads = [...this.threads.keys()];
    for (const thread of threads) thread.stop(reason);
    await Promise.all(threads.map(({ exited }) => exited));
  }

  private start(): Thread {
    const thread = new Thread(this.settings);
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
}
