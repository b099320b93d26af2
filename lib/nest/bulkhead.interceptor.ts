import {
  Inject,
  Injectable,
  Optional,
  type CallHandler,
  type ExecutionContext,
  type NestInterceptor,
} from '@nestjs/common';
import { tap, type Observable } from 'rxjs';
import { isThenable } from '../core/util/promises.js';
import { admitOnSubscribe } from './runtime/admit-on-subscribe.js';
import { Refusal, type AdmitResult } from './runtime/admit.js';
import { runtimeOf, type BulkheadRuntime } from './runtime/bulkhead-runtime.js';
import type { EarlyAdmission } from './runtime/early-admissions.js';
import { Invocation } from './runtime/invocation.js';
import type { Plan } from './runtime/plan.js';
import { RUNTIME } from './tokens.js';
import type { Caller } from './transports/transport.js';
import { TRANSPORTS } from './transports/transports.js';

/**
 * Admits a guarded handler's call ahead of its pipes and later interceptors, so that a waiter holds no upload and no
 * transaction. It is still one slot. It works on every transport, and globally.
 */
@Injectable()
export class BulkheadInterceptor implements NestInterceptor {
  @Optional() @Inject(RUNTIME) private readonly runtime?: BulkheadRuntime;

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const runtime = this.runtime?.isRuntime === true ? this.runtime : runtimeOf(context.getClass());
    const plan = runtime?.planOfHandler(context.getClass(), context.getHandler());
    const transport = TRANSPORTS.find(({ contextType }) => contextType === context.getType());
    if (!runtime || !transport || !plan?.steps.length) return next.handle();
    // It may be listed twice, as globally and on the handler.
    if (runtime.earlyAdmissions.has(context, plan)) return next.handle();
    const caller = transport.callerOf(context, plan.method.key);
    // It only admits, which needs neither the instance nor the arguments.
    const invocation = new Invocation(plan, {}, [], caller);

    return admitOnSubscribe(
      (cancellation) => {
        const result = invocation.admit(cancellation);
        if (isThenable(result)) caller.onWait?.();
        return result;
      },
      (result, subscriber) => {
        // A fallback needs the method's arguments, so for one the refusal travels on through the pipes.
        if (result instanceof Refusal && result.fallback === undefined && !invocation.drops(result)) {
          caller.onRefusal?.();
          if (!caller.takesNoError) return subscriber.error(invocation.forCaller(result.error));
          subscriber.next(undefined);
          return subscriber.complete();
        }
        const admission = new InterceptedCall(plan, context, caller, result);
        const remove = runtime.earlyAdmissions.add(admission);
        const end = (): void => (remove(), admission.end());
        if (!(result instanceof Refusal))
          result.onTimeout((error) => admission.isUsed || subscriber.error(invocation.forCaller(error)));
        subscriber.add(end);
        // It ends first, since a retrying interceptor subscribes again at once.
        next
          .handle()
          .pipe(tap({ error: end, complete: end }))
          .subscribe(subscriber);
      },
    );
  }
}

/** Keeps the slots until the later interceptors have ended, so that they cover a transaction's commit too. */
class InterceptedCall implements EarlyAdmission {
  isUsed = false;
  private readonly unref: (() => void) | undefined;

  constructor(
    readonly plan: Plan,
    readonly context: ExecutionContext,
    private readonly caller: Caller,
    private readonly result: AdmitResult,
  ) {
    this.unref = result instanceof Refusal ? undefined : result.retain();
  }

  use(): AdmitResult | undefined {
    if (this.isUsed) {
      this.end();
      return undefined;
    }
    this.isUsed = true;
    if (!(this.result instanceof Refusal)) this.caller.onStart?.();
    return this.result;
  }

  end(): void {
    // The handler is never called when a pipe throws or a cache answers.
    if (!this.isUsed && !(this.result instanceof Refusal)) this.result.discard();
    this.isUsed = true;
    this.unref?.();
  }
}
