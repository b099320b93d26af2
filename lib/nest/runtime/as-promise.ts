import { isObservable } from 'rxjs';
import { BulkheadConfigError } from '../../core/model/config-error.js';
import { isThenable } from '../../core/util/promises.js';
import { Refusal, type AdmitResult } from './admit.js';
import { fallBackAsPromise } from './fall-back.js';
import type { Invocation } from './invocation.js';
import { runAndSettle, settleValue } from './run-and-settle.js';

/** A call of a provider's method that returns a Promise. Only a misuse of the decorator is thrown synchronously. */
export function asPromise(invocation: Invocation): Promise<unknown> {
  if (invocation.plan.misuse) throw invocation.plan.misuse;
  let result: AdmitResult | Promise<AdmitResult>;
  try {
    result = invocation.admit();
  } catch (error) {
    return Promise.reject(error);
  }
  return isThenable(result)
    ? result.then((settled) => proceed(invocation, invocation.recheck(settled)))
    : proceed(invocation, result);
}

function proceed(invocation: Invocation, result: AdmitResult): Promise<unknown> {
  if (result instanceof Refusal) return fallBackAsPromise(invocation, result);
  let returned: unknown;
  try {
    returned = runAndSettle(invocation, result, settleValue);
  } catch (error) {
    return Promise.reject(error);
  }
  const { plan } = invocation;
  if (isThenable(returned) || (plan.returns === 'promise' && !isObservable(returned)))
    return Promise.resolve(returned);
  throw (plan.misuse = notAsynchronous(`${plan.type.name}.${plan.method.key}`, isObservable(returned)));
}

export function notAsynchronous(method: string, returnsObservable: boolean): BulkheadConfigError {
  return new BulkheadConfigError(
    returnsObservable
      ? `${method} returns an Observable that @Bulkhead was not told of. Declare the return type as Observable (not through import type) on a method with its own @Bulkhead, or set returns: 'observable'.`
      : `${method} is synchronous, so @Bulkhead cannot make it wait or refuse it. Make it async, or keep the decorator to the methods that are.`,
  );
}
