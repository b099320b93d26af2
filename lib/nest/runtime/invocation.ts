import type { ServerResponse } from 'node:http';
import type { ExecutionContext } from '@nestjs/common';
import { contextOf, currentContext, followInContext, runInContext } from '../../core/extension.js';
import { either, type Cancellation } from '../../core/util/cancellation.js';
import { HandlerContext } from '../handler-context.js';
import type { Method } from '../reflection.js';
import { isBulkheadError, isPastDeadline } from '../transports/errors.js';
import type { BulkheadError, Caller } from '../transports/transport.js';
import { admit, recheck, type Refusal, type AdmitResult } from './admit.js';
import { classify } from './classify.js';
import { callerContext, withStreamsInContext } from './contexts.js';
import { Permits } from './permits.js';
import type { Plan } from './plan.js';
import { callForResponse, runningResponse } from './stream-client.js';

/** What a call of a listener, a processor or a scheduled method needs of its admission. */
export interface JobCall {
  /** It is refused as a request is, since its next turn will come. */
  readonly maySkip: boolean;
  /** It handles an event, and is not a queue's job or a scheduled one. */
  readonly isListener: boolean;
  onMethodStart(): void;
}

/** One call of a guarded method. */
export class Invocation {
  /** That of the route which made the call, if it did so before its first `await`. */
  readonly response: ServerResponse | undefined = runningResponse();

  constructor(
    readonly plan: Plan,
    private readonly instance: object,
    private readonly args: unknown[],
    /** Undefined when code called the method directly. */
    readonly caller: Caller | undefined,
    readonly job?: JobCall,
  ) {}

  /** Throws what `classify` throws. */
  admit(cancellation?: Cancellation): AdmitResult | Promise<AdmitResult> {
    // Not the present context: an interceptor asks from that of whoever opened the server or the socket.
    const context = this.caller === undefined ? currentContext() : callerContext(this.caller);
    return context === currentContext()
      ? this.takePermits(cancellation)
      : runInContext(context, () => this.takePermits(cancellation));
  }

  /** Call it just before `callMethod`, unless the call was admitted in the same step. */
  recheck(result: AdmitResult): AdmitResult {
    return recheck(this.plan.steps, result);
  }

  callMethod(permits: Permits): unknown {
    const { plan, args } = this;
    for (const index of plan.signalParameters) args[index] = permits.signal;
    this.caller?.onStart?.();
    this.job?.onMethodStart();
    const call = (): unknown =>
      plan.method.original.apply(this.instance, this.caller ? withStreamsInContext(args) : args);
    const response = this.caller?.raw;
    return permits.around(response === undefined ? call : () => callForResponse(response, call));
  }

  /** An event that is past its deadline has nobody to take an error. */
  drops({ error }: Refusal): boolean {
    return isPastDeadline(error) && (this.caller?.isEvent ?? this.job?.isListener) === true;
  }

  /** For a refusal that has a fallback. Returns what that returns. */
  callFallback({ fallback, fallbackStatus, error, call }: Refusal): unknown {
    const { plan, instance, caller } = this;
    const args = [...this.args];
    // What a transport passes beyond the declared parameters must not move `error`.
    if (args.length < plan.parameters || !plan.takesMore || caller) args.length = plan.parameters;
    for (const index of plan.signalParameters) args[index] = new AbortController().signal;
    const standIn =
      typeof fallback === 'string' ? (instance as Record<string, Method>)[fallback]! : fallback!;
    let answer: unknown;
    caller?.beforeFallback?.(error as BulkheadError, fallbackStatus);
    try {
      // It has the tenant, the priority and the deadline of the call that it stands in for.
      const context = contextOf(call!);
      const work = (): unknown => standIn.call(instance, ...args, error);
      const isFollowed =
        caller !== undefined || plan.returns === 'observable' || call!.deadline !== undefined;
      answer = isFollowed
        ? followInContext(context, work, () => call!.deadline?.end())
        : runInContext(context, work);
      return answer;
    } finally {
      caller?.onFallback?.(error as BulkheadError, answer);
    }
  }

  /** Puts an error of ours, whichever compartment it came from, in the terms of the caller's transport. */
  forCaller(error: unknown): unknown {
    return this.caller !== undefined && isBulkheadError(error) ? this.caller.translate(error) : error;
  }

  private takePermits(cancellation: Cancellation | undefined): AdmitResult | Promise<AdmitResult> {
    const { plan, caller } = this;
    return admit(
      plan.steps,
      new Permits(classify(plan, caller !== undefined, () => this.context())),
      either(caller?.cancellation, cancellation),
      caller !== undefined && !caller.isEvent,
      this.job?.maySkip,
    );
  }

  private context(): ExecutionContext {
    const { type, method } = this.plan;
    const handler: Method = type.prototype[method.key];
    if (this.caller !== undefined) return this.caller.context(type, handler);
    return new HandlerContext('provider', this.args, type, handler);
  }
}
