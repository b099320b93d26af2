import { isObservable, tap } from 'rxjs';
import { currentJob } from '../../core/extension.js';
import { isThenable, rejectSoon } from '../../core/util/promises.js';
import type { Refusal } from './admit.js';
import { callKeyOf } from './call-key.js';
import { currentResponse } from './current-request.js';
import { markBuiltOnFallback, markFallback } from './fallback-answers.js';
import { withCallersErrors } from './hold-observable.js';
import type { Invocation } from './invocation.js';

function raise(error: unknown): never {
  throw error;
}

/** Answers a call that was not admitted: with its fallback, or else by `refuse`, which throws. A late event is dropped. */
export function fallBack(
  invocation: Invocation,
  refusal: Refusal,
  refuse: (error: unknown) => unknown = raise,
): unknown {
  const { caller, plan } = invocation;
  caller?.onRefusal?.();
  if (invocation.drops(refusal)) return caller?.onDrop?.();
  if (refusal.fallback === undefined)
    return caller?.takesNoError ? undefined : refuse(invocation.forCaller(refusal.error));
  markFallback(caller && callKeyOf(caller.context(plan.type, plan.method.wrapper).getArgs()));
  const response = caller === undefined && currentJob() === undefined ? currentResponse() : undefined;
  if (response !== undefined) markBuiltOnFallback(response);
  const pass = (answer: unknown): unknown => {
    if (isObservable(answer)) return withCallersErrors(invocation, answer).pipe(tap(markFallback));
    markFallback(answer);
    return answer;
  };
  const fail = (error: unknown): never => {
    throw invocation.forCaller(error);
  };
  try {
    const answer = invocation.callFallback(refusal);
    return isThenable(answer) ? Promise.resolve(answer).then(pass, fail) : pass(answer);
  } catch (error) {
    return fail(error);
  }
}

/** As `fallBack`, for a caller that may expect a promise. A plain refusal is not thrown, which would cost more. */
export function fallBackAsPromise(invocation: Invocation, refusal: Refusal): Promise<unknown> {
  try {
    return Promise.resolve(fallBack(invocation, refusal, rejectSoon));
  } catch (error) {
    return Promise.reject(error);
  }
}
