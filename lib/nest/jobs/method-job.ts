import type { ModuleRef } from '@nestjs/core';
import type { JobSource } from '../../core/extension.js';
import type { BulkheadRegistry } from '../../core/registry.js';
import { isThenable } from '../../core/util/promises.js';
import { LocalJob } from '../runtime/contexts.js';
import type { JobCall } from '../runtime/invocation.js';

/** What jobs and handlers need of their application. */
export interface JobHost {
  readonly registry: BulkheadRegistry;
  readonly moduleRef: ModuleRef;
  onBegin(listener: () => Promise<void>): void;
  keepOpenFor(run: PromiseLike<unknown>): Promise<unknown>;
}

/** What it takes from the code that started it: nothing, the tenant and priority, or those and the slots. */
export type Start = 'run' | 'runDetached' | 'runNested';

/** One call of a listener, a processor or a scheduled method. It is open until that call settles. */
export class MethodJob extends LocalJob implements JobCall {
  maySkip = false;
  hasStarted = false;

  constructor(
    private readonly start: Start,
    /** The event or the job that the method was given. */
    readonly payload: unknown,
    source?: JobSource,
  ) {
    super(source);
  }

  /** It handles an event, and is not a queue's job or a scheduled one. */
  get isListener(): boolean {
    return this.start !== 'run';
  }

  onMethodStart(): void {
    this.hasStarted = true;
  }

  call(work: () => unknown): unknown {
    return this[this.start](() => {
      let isPending = false;
      try {
        const result = work();
        isPending = isThenable(result);
        return isPending ? Promise.resolve(result).finally(() => this.end()) : result;
      } finally {
        if (!isPending) this.end();
      }
    });
  }
}
