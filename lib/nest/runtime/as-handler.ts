import { isThenable } from '../../core/util/promises.js';
import { Refusal, type AdmitResult } from './admit.js';
import { settleAnyValue } from './as-observable.js';
import { fallBack } from './fall-back.js';
import type { Invocation } from './invocation.js';
import { runAndSettle } from './run-and-settle.js';

/** A call of a handler, which may return anything that Nest accepts. `early` comes from `BulkheadInterceptor`. */
export function asHandler(invocation: Invocation, early: AdmitResult | undefined): unknown {
  const result = early ?? invocation.admit();
  if (!isThenable(result)) return proceed(invocation, result);
  invocation.caller?.onWait?.();
  return result.then((settled) => proceed(invocation, settled));
}

function proceed(invocation: Invocation, result: AdmitResult): unknown {
  return result instanceof Refusal
    ? fallBack(invocation, result)
    : runAndSettle(invocation, result, settleAnyValue);
}
