import { Worker, type TransferListItem } from 'node:worker_threads';
import { SignalCancellation } from '../core/util/cancellation.js';
import { cloneError, crashError, exitError } from './errors.js';
import type { WorkerSettings } from './options.js';
import { unpack } from './packed-error.js';
import { THREAD_SCRIPT, type ThreadMessage, type ScriptData } from './thread-script.js';

/** One thread, which runs one task at a time. */
export class Thread {
  /** Resolves once the thread has stopped, for whatever reason. */
  readonly exited: Promise<void>;
  /** False once an error that no running task owns has gone uncaught, since it may have left broken state. */
  isReusable = true;
  private readonly worker: Worker;
  private loading: Promise<void> | undefined;
  private onLoaded!: () => void;
  private running: { resolve(result: unknown): void; reject(error: unknown): void } | undefined;
  /** Why the thread is stopping, which is what its task fails with. */
  private ending: { reason: unknown } | undefined;

  constructor(
    private readonly settings: WorkerSettings,
    private readonly onLateError: (error: unknown) => void,
  ) {
    const { filename, exportName, resourceLimits, execArgv } = settings;
    const workerData: ScriptData = { filename, exportName };
    this.loading = new Promise((resolve) => (this.onLoaded = resolve));
    this.worker = new Worker(THREAD_SCRIPT, { workerData, resourceLimits, execArgv })
      .on('message', (report: ThreadMessage | undefined) => this.receive(report))
      .on('messageerror', (error) => this.stop(cloneError(settings, error)))
      .on('error', (error) => this.stop(crashError(settings, error)));
    this.exited = new Promise((resolve) => {
      this.worker.once('exit', (exitCode) => {
        this.ending ??= { reason: exitError(settings, exitCode) };
        this.onLoaded();
        this.running?.reject(this.ending.reason);
        resolve();
      });
    });
  }

  get isAlive(): boolean {
    return this.ending === undefined;
  }

  /** Settles when the thread is free again, or has stopped. `signal` stops it. */
  async run(input: unknown, transferList?: TransferListItem[], signal?: AbortSignal): Promise<unknown> {
    let stopListening: (() => void) | undefined;
    this.worker.ref();
    try {
      if (this.loading !== undefined) await this.untilLoaded(signal);
      signal?.throwIfAborted();
      if (this.ending !== undefined) throw await this.exited.then(() => this.ending!.reason);
      stopListening = signal && new SignalCancellation(signal).onAbort(() => this.stop(signal.reason));
      return await new Promise((resolve, reject) => {
        this.running = { resolve, reject };
        this.worker.postMessage(input, transferList);
      });
    } finally {
      stopListening?.();
      this.running = undefined;
      // An idle thread must not keep the process alive.
      if (this.isAlive) this.worker.unref();
    }
  }

  stop(reason?: unknown): void {
    if (this.ending !== undefined) return;
    this.ending = { reason };
    void this.worker.terminate();
  }

  private receive(report: ThreadMessage | undefined): void {
    if (!this.isAlive) return;
    switch (report?.bulkhead) {
      case 'loaded':
        this.loading = undefined;
        return this.onLoaded();
      case 'returned':
        return this.running?.resolve(report.result);
      case 'threw':
        return this.running?.reject(unpack(report.error));
      case 'crashed':
        return this.stop(crashError(this.settings, unpack(report.error)));
      case 'late-error':
        this.isReusable = false;
        return this.onLateError(unpack(report.error));
    }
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
