import { isThenable } from '../../core/util/promises.js';
import { Refusal, type AdmitResult } from './admit.js';
import { settleAnyValue } from './as-observable.js';
import { dropIfLate } from './drop-if-late.js';
import { fallBack, fallBackAsPromise } from './fall-back.js';
import type { Invocation } from './invocation.js';
import { runAndSettle } from './run-and-settle.js';

/** A call of a handler, which may return anything that Nest accepts. `early` comes from `BulkheadInterceptor`. */
export function asHandler(invocation: Invocation, early: AdmitResult | undefined): unknown {
  if (early !== undefined) return proceed(invocation, invocation.recheck(early));
  const result = invocation.admit();
  // A caller or a decorator further out may expect a promise.
  if (result instanceof Refusal) return fallBackAsPromise(invocation, result);
  if (!isThenable(result)) return proceed(invocation, result);
  invocation.caller?.onWait?.();
  return result.then((settled) => proceed(invocation, invocation.recheck(settled)));
}

function proceed(invocation: Invocation, result: AdmitResult): unknown {
  if (result instanceof Refusal) return fallBack(invocation, result);
  const { caller } = invocation;
  const deadline = result.all.at(-1)?.call.deadline;
  if (deadline === undefined || !caller?.isEvent) return runAndSettle(invocation, result, settleAnyValue);
  return dropIfLate(
    caller,
    () => deadline.aborted,
    () => runAndSettle(invocation, result, settleAnyValue),
  );
}
