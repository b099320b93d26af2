import type { Subscription } from 'rxjs';
import type { Compartment } from '../core/compartment.js';
import { BulkheadConfigError } from '../core/config-error.js';
import { BulkheadFullException } from '../core/exceptions.js';
import type { Permit } from '../core/permit.js';
import { BulkheadRegistry } from '../core/registry.js';
import { describeValue, LONGEST_TIMER_MS, parseOptions } from '../core/schema.js';
import { shutdownError } from './errors.js';
import { workerSchema, type WorkerBulkheadOptions, type WorkerCallOptions } from './options.js';
import { ThreadPool } from './thread-pool.js';

/** Runs a file's function on threads of its own: one for each running call of the compartment. */
export class WorkerBulkhead<Input = unknown, Result = unknown> {
  private readonly threads: ThreadPool;
  private readonly ownRegistry: BulkheadRegistry;
  /**
   * Holds the threads to the compartment's limit when it admits more than that: in observe mode, when disabled,
   * and for reentrant calls. Otherwise nobody waits here.
   */
  private readonly backstop: Compartment;
  /** Not yet set when a registry that is already closed completes it. */
  private readonly subscription: Subscription | undefined;
  private closing: Promise<void> | undefined;

  constructor(
    readonly compartment: Compartment,
    options: WorkerBulkheadOptions,
  ) {
    if (compartment?.admission === undefined) {
      throw new BulkheadConfigError(
        `WorkerBulkhead needs a compartment, such as registry.get(name), but got ${describeValue(compartment)}.`,
      );
    }
    const { name, admission } = compartment;
    const settings = parseOptions(workerSchema, options, `workers.${name}`);
    this.threads = new ThreadPool(settings);
    this.ownRegistry = new BulkheadRegistry({ shutdownTimeout: settings.shutdownTimeout });
    this.backstop = this.ownRegistry.create(name, {
      maxWaitDuration: LONGEST_TIMER_MS,
      maxQueuedCalls: Number.MAX_SAFE_INTEGER,
    });
    this.subscription = admission.surroundings.changes.observable.subscribe({
      next: ({ type }) => type === 'resized' && this.followLimit(),
      // The registry has closed, and has already given running tasks their time.
      complete: () => void this.stopThreads(),
    });
  }

  /** Runs one task. A cancel or `maxCallDuration` stops its thread, and the slot stays taken until it has stopped. */
  run(input: Input, call?: WorkerCallOptions): Promise<Result> {
    if (this.closing !== undefined)
      return Promise.reject(
        new BulkheadFullException({ compartment: this.compartment.name, reason: 'closed' }),
      );
    return this.compartment.execute((permit) => {
      const signal = this.signalIfAbortable(permit, call);
      this.followLimit();
      return this.backstop.execute(() => this.runOnThread(input, call, signal), signal && { signal });
    }, call);
  }

  /** Refuses new tasks, waits for running ones for up to `shutdownTimeout`, and stops every thread. */
  close(): Promise<void> {
    return (this.closing ??= this.ownRegistry.close().then(() => this.stopThreads()));
  }

  private async runOnThread(input: Input, call?: WorkerCallOptions, signal?: AbortSignal): Promise<Result> {
    const thread = this.threads.borrow();
    try {
      return (await thread.run(input, call?.transferList, signal)) as Result;
    } finally {
      this.threads.giveBack(thread);
      this.followLimit();
    }
  }

  /** Making a signal costs a good part of a short task's round trip. */
  private signalIfAbortable(permit: Permit, call: WorkerCallOptions | undefined): AbortSignal | undefined {
    const { settings, uses } = this.compartment.admission;
    return call?.signal || settings.maxCallDuration !== undefined || uses.cluster ? permit.signal : undefined;
  }

  private followLimit(): void {
    const { max } = this.compartment.admission.limits;
    // A call that was admitted in spite of a limit of 0 must still run.
    const maxConcurrentCalls = Math.max(1, max);
    if (this.backstop.admission.limits.max !== maxConcurrentCalls)
      this.backstop.resize({ maxConcurrentCalls });
    this.threads.shrinkTo(max);
  }

  private stopThreads(): Promise<void> {
    this.subscription?.unsubscribe();
    // A waiter behind a stopped task must not start a new thread.
    void this.ownRegistry.close();
    return this.threads.stopAll(shutdownError(this.compartment.name));
  }
}
