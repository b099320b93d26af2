import type { TransferListItem } from 'node:worker_threads';
import { Piscina } from 'piscina';
import { SignalCancellation } from '../core/cancellation.js';
import { crashError, exitError } from './errors.js';
import type { WorkerSettings } from './options.js';

/** A thread answers nothing until it has loaded its file, so any harmless task tells when it has. */
const PING = { filename: 'node:os', name: 'endianness' };

/**
 * One thread, as a piscina pool of one. A larger pool can neither change its size nor tell when the
 * thread of an aborted task has really stopped.
 */
export class Thread {
  /** Resolves once the thread has stopped, for whatever reason. */
  readonly exited: Promise<void>;
  private readonly piscina: Piscina;
  private loading: Promise<unknown> | undefined;
  /** Why the thread is stopping, which is what its task fails with. */
  private ending: { reason: unknown } | undefined;

  constructor(settings: WorkerSettings) {
    const { filename, exportName, resourceLimits, execArgv } = settings;
    this.piscina = new Piscina({
      filename,
      name: exportName,
      resourceLimits,
      execArgv,
      // With a minimum, piscina would replace a dead thread on its own.
      minThreads: 0,
      maxThreads: 1,
      idleTimeout: Infinity,
      recordTiming: false,
    });
    const ping = this.piscina.run(undefined, PING);
    const worker = this.piscina.threads[0]!;

    worker.on('error', (error) => this.stop(crashError(settings, error)));
    // It repeats the worker's error when no task is there to fail, and would throw it if nobody listened.
    this.piscina.on('error', () => {});
    this.exited = new Promise((resolve) => {
      worker.once('exit', (exitCode) => {
        if (this.isAlive) this.stop(exitError(settings, exitCode));
        resolve();
      });
    });
    const loaded = (): undefined => (this.loading = undefined);
    this.loading = ping.then(loaded, loaded);
  }

  get isAlive(): boolean {
    return this.ending === undefined;
  }

  /** Settles when the thread is free again, or has stopped. `signal` stops it. */
  async run(input: unknown, transferList?: TransferListItem[], signal?: AbortSignal): Promise<unknown> {
    if (this.loading !== undefined) await this.untilLoaded(signal);
    signal?.throwIfAborted();
    const stopListening = signal && new SignalCancellation(signal).onAbort(() => this.stop(signal.reason));
    try {
      if (this.isAlive) return await this.piscina.run(input, transferList && { transferList });
    } catch (error) {
      const threadSurvived = this.piscina.threads.length > 0;
      if (threadSurvived) throw error;
    } finally {
      stopListening?.();
    }
    await this.exited;
    throw this.ending!.reason;
  }

  stop(reason?: unknown): void {
    if (this.ending !== undefined) return;
    this.ending = { reason };
    void this.piscina.destroy();
  }

  /** An abort leaves the thread loading. Otherwise no call would ever get past a load that outlasts `maxCallDuration`. */
  private async untilLoaded(signal: AbortSignal | undefined): Promise<void> {
    signal?.throwIfAborted();
    let stopListening: (() => void) | undefined;
    const aborted = new Promise<void>((resolve) => {
      stopListening = signal && new SignalCancellation(signal).onAbort(resolve);
    });
    await Promise.race([this.loading, aborted]);
    stopListening?.();
  }
}
