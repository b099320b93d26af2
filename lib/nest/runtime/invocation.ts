import type { ExecutionContext } from '@nestjs/common';
import { ExecutionContextHost } from '@nestjs/core/helpers/execution-context-host.js';
import { either, type Cancellation } from '../../core/util/cancellation.js';
import type { Method } from '../reflection.js';
import { isBulkheadError } from '../transports/errors.js';
import type { BulkheadError, Caller } from '../transports/transport.js';
import { admit, classify, type Refusal, type AdmitResult } from './admit.js';
import type { Permits } from './permits.js';
import type { Plan } from './plan.js';

/** One call of a guarded method. */
export class Invocation {
  constructor(
    readonly plan: Plan,
    private readonly instance: object,
    private readonly args: unknown[],
    /** Undefined when code called the method directly. */
    readonly caller: Caller | undefined,
  ) {}

  /** Throws what `classify` throws. */
  admit(cancellation?: Cancellation): AdmitResult | Promise<AdmitResult> {
    const { plan, caller } = this;
    const options = classify(plan, caller !== undefined, () => this.context());
    return admit(
      plan.steps,
      options,
      either(caller?.cancellation, cancellation),
      caller !== undefined && !caller.isEvent,
    );
  }

  callMethod(permits: Permits): unknown {
    const { plan, args } = this;
    for (const index of plan.signalParameters) args[index] = permits.signal;
    this.caller?.onStart?.();
    return permits.around(() => plan.method.original.apply(this.instance, args));
  }

  /** Returns what the fallback returns. With no fallback, throws. */
  callFallback({ fallback, fallbackStatus, error }: Refusal): unknown {
    if (fallback === undefined) throw this.forCaller(error);
    const { plan, instance, caller } = this;
    const args = [...this.args];
    // What a transport passes beyond the declared parameters must not move `error`.
    if (args.length < plan.parameters || !plan.takesMore || caller) args.length = plan.parameters;
    for (const index of plan.signalParameters) args[index] = new AbortController().signal;
    const standIn = typeof fallback === 'string' ? (instance as Record<string, Method>)[fallback]! : fallback;
    let answer: unknown;
    caller?.beforeFallback?.(error as BulkheadError, fallbackStatus);
    try {
      return (answer = standIn.call(instance, ...args, error));
    } finally {
      caller?.onFallback?.(error as BulkheadError, answer);
    }
  }

  /** Puts an error of ours, whichever compartment it came from, in the terms of the caller's transport. */
  forCaller(error: unknown): unknown {
    return this.caller !== undefined && isBulkheadError(error) ? this.caller.translate(error) : error;
  }

  private context(): ExecutionContext {
    const { type, method } = this.plan;
    const handler: Method = type.prototype[method.key];
    if (this.caller !== undefined) return this.caller.context(type, handler);
    const context = new ExecutionContextHost(this.args, type, handler);
    context.setType('provider');
    return context;
  }
}
