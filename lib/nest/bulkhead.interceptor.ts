import {
  Inject,
  Injectable,
  Optional,
  type CallHandler,
  type ExecutionContext,
  type NestInterceptor,
} from '@nestjs/common';
import { Observable } from 'rxjs';
import { either } from '../core/util/cancellation.js';
import { isRejection } from '../core/model/exceptions.js';
import { isThenable } from '../core/util/promises.js';
import { admit, classify, Refusal, type AdmitResult } from './runtime/admit.js';
import { Unsubscription } from './runtime/as-observable.js';
import type { BulkheadRuntime } from './runtime/bulkhead-runtime.js';
import { RUNTIME } from './tokens.js';
import { httpCallerOf } from './transports/http.js';

/**
 * Beside `@Bulkhead` on an HTTP route, moves admission ahead of pipes and later interceptors, so that an upload is
 * not read before it is refused. It is still one slot. Give `@UseInterceptors` the class, not an instance.
 */
@Injectable()
export class BulkheadInterceptor implements NestInterceptor {
  @Optional() @Inject(RUNTIME) private readonly runtime?: BulkheadRuntime;

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const plan =
      context.getType() === 'http' && this.runtime?.isRuntime === true
        ? this.runtime.planOfHandler(context.getClass(), context.getHandler())
        : undefined;
    if (plan === undefined) return next.handle();
    const { earlyAdmissions: tickets } = this.runtime!;
    const caller = httpCallerOf(context, plan.method.key);
    // Listed twice, as globally and on the route, it would overwrite its own ticket and lose that slot.
    if (tickets.has(caller.response, plan)) return next.handle();

    return new Observable((subscriber) => {
      const left = new Unsubscription();
      let waiting = true;
      const proceed = (verdict: AdmitResult): void => {
        waiting = false;
        // A fallback needs the method's arguments, so for one the refusal travels on through the pipes.
        if (verdict instanceof Refusal && verdict.fallback === undefined) {
          return subscriber.error(
            isRejection(verdict.error) ? caller.translate(verdict.error) : verdict.error,
          );
        }
        let redeemed = false;
        tickets.issue(caller.response, plan, verdict, () => {
          redeemed = true;
          caller.onStart();
        });
        if (!(verdict instanceof Refusal)) verdict.onTimeout((error) => redeemed || subscriber.error(error));
        // Nobody takes the ticket when a pipe throws or a cache answers.
        const withdraw = (): void => {
          if (!redeemed && tickets.redeem(caller.response, plan) && !(verdict instanceof Refusal))
            verdict.discard();
        };
        subscriber.add(withdraw);
        if (subscriber.closed) return;
        subscriber.add(
          next.handle().subscribe({
            next: (value) => subscriber.next(value),
            error: (error: unknown) => (withdraw(), subscriber.error(error)),
            complete: () => subscriber.complete(),
          }),
        );
      };
      subscriber.add(() => waiting && left.abort());
      const verdict = admit(
        plan.steps,
        classify(plan, true, () => context),
        either(caller, left),
        true,
      );
      if (isThenable(verdict)) void verdict.then(proceed);
      else proceed(verdict);
    });
  }
}
