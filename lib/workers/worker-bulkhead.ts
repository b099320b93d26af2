import { availableParallelism } from 'node:os';
import type { Compartment } from '../core/compartment.js';
import { BulkheadFullException } from '../core/model/exceptions.js';
import {
  checkCompartment,
  hasOwnLimit,
  lineageOf,
  logOf,
  observe,
  type ActivePermit,
} from '../core/extension.js';
import { parseOptions } from '../core/config/schema.js';
import { shutdownError } from './errors.js';
import { workerSchema, type WorkerBulkheadOptions, type WorkerCallOptions } from './options.js';
import { ThreadPool } from './thread-pool.js';

const CORES = availableParallelism();

/** Runs a file's function on threads of its own: one for each slot, or for each core if the compartment sets no limit. */
export class WorkerBulkhead<Input = unknown, Result = unknown> {
  private readonly threads: ThreadPool;
  private readonly shutdownTimeout: number;
  /** Not yet set when a registry that is already closed stops the threads. */
  private readonly stopObserving: (() => void) | undefined;
  private closing: Promise<void> | undefined;

  constructor(
    readonly compartment: Compartment,
    options: WorkerBulkheadOptions,
  ) {
    checkCompartment(compartment, 'WorkerBulkhead');
    const { name } = compartment;
    const settings = parseOptions(workerSchema, options, `workers.${name}`);
    this.shutdownTimeout = settings.shutdownTimeout;
    this.threads = new ThreadPool(settings, () => this.threadLimit, logOf(compartment));
    this.stopObserving = observe(compartment, {
      onChange: ({ type }) => type === 'resized' && this.threads.followSize(),
      // The registry has closed, and has already given running tasks their time.
      onClose: () => void this.stopThreads(),
    });
  }

  /** Runs one task. A cancel or `maxCallDuration` stops its thread, and the slot stays taken until it has stopped. */
  run(input: Input, call?: WorkerCallOptions): Promise<Result> {
    if (this.closing !== undefined) return this.refuse();
    const { transferList, ...options } = call ?? {};
    return this.compartment.execute((permit) => {
      // The pool may have closed while this call waited for a slot.
      if (this.closing !== undefined) return this.refuse();
      return this.threads.run(
        input,
        transferList,
        this.signalIfAbortable(permit as ActivePermit),
      ) as Promise<Result>;
    }, options);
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

  /** A signal is costly next to a short task, so one is made only if something can abort the task. */
  private signalIfAbortable(permit: ActivePermit): AbortSignal | undefined {
    const { cancellation, deadline } = permit.call;
    const levels = lineageOf(this.compartment);
    const canAbort =
      cancellation ??
      deadline ??
      levels[0]!.settings.maxCallDuration ??
      levels.find(({ settings }) => settings.cluster);
    return canAbort === undefined ? undefined : permit.signal;
  }

  /** The default limit is meant for calls that wait on the network, and is too many threads for most machines. */
  private get threadLimit(): number {
    const { maxConcurrentCalls } = lineageOf(this.compartment)[0]!.settings;
    return hasOwnLimit(this.compartment) ? maxConcurrentCalls : Math.min(maxConcurrentCalls, CORES);
  }

  private stopThreads(): Promise<void> {
    this.stopObserving?.();
    return this.threads.stopAll(shutdownError(this.compartment.name));
  }
}
