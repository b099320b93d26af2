/** A queue that may be able to start waiters. */
export interface Dispatchable {
  isScheduled: boolean;
  dispatch(): void;
}

/**
 * Orders what happens in one registry. A change is made whole, then every waiter that now fits takes its slots, and only
 * then does users' code run. One flat loop runs that code, so work that ends at once does not deepen the stack.
 */
export class Scheduler {
  /** Called whenever nothing is left to do. Shutdown watches through it. */
  onIdle: (() => void) | undefined;
  private isChanging = false;
  private isRunningTasks = false;
  private readonly queues: Dispatchable[] = [];
  private tasks: (() => void)[] = [];

  constructor(private readonly onError: (error: unknown) => void) {}

  /** Wrap every change of slots, limits or queues in this. */
  run<T>(change: () => T): T {
    if (this.isChanging) return change();
    this.isChanging = true;
    try {
      return change();
    } finally {
      this.dispatchQueues();
      this.isChanging = false;
      if (!this.isRunningTasks) this.runTasks();
    }
  }

  /** The first part of a change: no waiter starts until the next `run`, or else a microtask. */
  prepare(change: () => void): void {
    const { isChanging } = this;
    this.isChanging = true;
    try {
      change();
    } finally {
      this.isChanging = isChanging;
      queueMicrotask(() => this.run(() => {}));
    }
  }

  /** Has the queue start what fits, at the end of this change or else in a microtask. */
  dispatch(queue: Dispatchable): void {
    if (!queue.isScheduled) this.dispatchFirst(queue);
  }

  /** As `dispatch`, ahead of the queues that this change has woken so far. */
  dispatchFirst(queue: Dispatchable): void {
    if (this.queues.at(-1) === queue) return;
    queue.isScheduled = true;
    if (this.queues.push(queue) === 1 && !this.isChanging) queueMicrotask(() => this.run(() => {}));
  }

  /** Dispatches now what was left for a microtask. */
  flush(): void {
    if (this.queues.length > 0) this.run(() => {});
  }

  /** Runs users' code once this change is complete. */
  defer(task: () => void): void {
    this.tasks.push(task);
  }

  private dispatchQueues(): void {
    for (let queue = this.queues.pop(); queue !== undefined; queue = this.queues.pop()) {
      queue.isScheduled = false;
      try {
        queue.dispatch();
      } catch (error) {
        this.defer(() => this.onError(error));
      }
    }
  }

  private runTasks(): void {
    this.isRunningTasks = true;
    while (this.tasks.length > 0) {
      const batch = this.tasks;
      this.tasks = [];
      for (const task of batch) {
        try {
          task();
        } catch (error) {
          this.onError(error);
        }
      }
    }
    this.isRunningTasks = false;
    this.onIdle?.();
  }
}
