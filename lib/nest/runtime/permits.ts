import type { BulkheadTimeoutException } from '../../core/model/exceptions.js';
import type { CallOptions } from '../../core/model/options.js';
import type { ActivePermit } from '../../core/extension.js';

/** The permits of one call: one for each stacked decorator, outermost first. */
export class Permits {
  readonly all: ActivePermit[] = [];

  /** `options` are what `classify` gave for each. */
  constructor(readonly options?: readonly CallOptions[]) {}

  get hasTimeout(): boolean {
    return this.all.some((permit) => permit.hasTimeout);
  }

  /** The error of a `maxCallDuration` that has passed. */
  get timeout(): BulkheadTimeoutException | undefined {
    return this.all.find((permit) => permit.timeout !== undefined)?.timeout;
  }

  get signal(): AbortSignal {
    return this.all.length === 1
      ? this.all[0]!.signal
      : AbortSignal.any(this.all.map((permit) => permit.signal));
  }

  /** Runs the work so that calls inside it take its tenant, and can share these permits. */
  around<T>(work: () => T, from = 0): T {
    const permit = this.all[from];
    return permit === undefined ? work() : permit.enclose(() => this.around(work, from + 1));
  }

  onTimeout(listener: (error: BulkheadTimeoutException) => void): void {
    for (const permit of this.all) if (permit.hasTimeout) permit.onTimeout(listener);
  }

  release(): void {
    for (let index = this.all.length - 1; index >= 0; index--) this.all[index]!.release();
  }

  /** Keeps the slots taken past `release`, until the function that it returns is called. */
  retain(): () => void {
    let retained = [...this.all];
    for (const permit of retained) permit.retain();
    return () => {
      const permits = retained.reverse();
      retained = [];
      for (const permit of permits) permit.unref();
    };
  }

  abort(reason: unknown): void {
    for (const permit of this.all) permit.abort(reason);
  }

  /** The work has returned `value`. It releases nothing. */
  succeed(value: unknown): void {
    for (const permit of this.all) permit.succeed(value);
  }

  fail(error: unknown): void {
    for (const permit of this.all) permit.fail(error);
    this.release();
  }

  /** The work was dropped before it had an outcome. */
  abandon(): void {
    for (const permit of this.all) permit.abandon();
    this.release();
  }

  /** The work never started, so it spent no quota either. */
  discard(): void {
    for (const permit of this.all) permit.setCost(0);
    this.abandon();
  }
}
