import { availableParallelism } from 'node:os';
import type { Subscription } from 'rxjs';
import type { Compartment } from '../core/compartment.js';
import { BulkheadConfigError } from '../core/config-error.js';
import { BulkheadFullException } from '../core/exceptions.js';
import type { Permit } from '../core/permit.js';
import { describeValue, parseOptions } from '../core/schema.js';
import { shutdownError } from './errors.js';
import { workerSchema, type WorkerBulkheadOptions, type WorkerCallOptions } from './options.js';
import { ThreadPool } from './thread-pool.js';

const CORES = availableParallelism();
const DEFAULT_LIMIT = 25;

/** Runs a file's function on threads of its own: one for each slot, or for each core if the compartment sets no limit. */
export class WorkerBulkhead<Input = unknown, Result = unknown> {
  private readonly threads: ThreadPool;
  private readonly shutdownTimeout: number;
  /** Not yet set when a registry that is already closed completes it. */
  private readonly subscription: Subscription | undefined;
  private wasResized = false;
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
    this.shutdownTimeout = settings.shutdownTimeout;
    this.threads = new ThreadPool(settings, () => this.threadLimit);
    this.subscription = admission.surroundings.changes.observable.subscribe({
      next: ({ type, compartment: resized }) => {
        if (type !== 'resized') return;
        this.wasResized ||= resized === name;
        this.threads.followSize();
      },
      // The registry has closed, and has already given running tasks their time.
      complete: () => void this.stopThreads(),
    });
  }

  /** Runs one task. A cancel or `maxCallDuration` stops its thread, and the slot stays taken until it has stopped. */
  run(input: Input, call?: WorkerCallOptions): Promise<Result> {
    if (this.closing !== undefined) return this.refuse();
    return this.compartment.execute((permit) => {
      // The pool may have closed while this call waited for a slot.
      if (this.closing !== undefined) return this.refuse();
      return this.threads.run(
        input,
        call?.transferList,
        this.signalIfAbortable(permit, call),
      ) as Promise<Result>;
    }, call);
  }

  /** Refuses new tasks, waits for admitted ones for up to `shutdownTimeout`, and stops every thread. */
  close(): Promise<void> {
    return (this.closing ??= this.threads.drain(this.shutdownTimeout).then(() => this.stopThreads()));
  }

  private refuse(): Promise<never> {
    return Promise.reject(
      new BulkheadFullException({ compartment: this.compartment.name, reason: 'closed' }),
    );
  }

  /** Making a signal costs a good part of a short task's round trip. */
  private signalIfAbortable(permit: Permit, call: WorkerCallOptions | undefined): AbortSignal | undefined {
    const { settings, uses } = this.compartment.admission;
    return call?.signal || settings.maxCallDuration !== undefined || uses.cluster ? permit.signal : undefined;
  }

  /** The default limit is meant for calls that wait on the network, and is too many threads for most machines. */
  private get threadLimit(): number {
    const { max } = this.compartment.admission.limits;
    return this.hasOwnLimit ? max : Math.min(max, CORES);
  }

  private get hasOwnLimit(): boolean {
    return this.wasResized || this.compartment.admission.settings.maxConcurrentCalls !== DEFAULT_LIMIT;
  }

  private stopThreads(): Promise<void> {
    this.subscription?.unsubscribe();
    return this.threads.stopAll(shutdownError(this.compartment.name));
  }
}
