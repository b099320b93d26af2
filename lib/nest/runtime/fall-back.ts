import { isObservable, tap } from 'rxjs';
import { currentJob } from '../../core/extension.js';
import { isThenable } from '../../core/util/promises.js';
import type { Refusal } from './admit.js';
import { callKeyOf } from './call-key.js';
import { currentResponse } from './current-request.js';
import { markBuiltOnFallback, markFallback } from './fallback-answers.js';
import { withCallersErrors } from './hold-observable.js';
import type { Invocation } from './invocation.js';

/** Answers a call that was not admitted: with its fallback, or else by throwing. A late event is dropped. */
export function fallBack(invocation: Invocation, refusal: Refusal): unknown {
  const { caller, plan } = invocation;
  caller?.onRefusal?.();
  if (invocation.drops(refusal)) return caller?.onDrop?.();
  if (refusal.fallback === undefined) return invocation.callFallback(refusal);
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
