import { isObservable } from 'rxjs';
import { BulkheadConfigError } from '../../core/model/config-error.js';
import { isThenable } from '../../core/util/promises.js';
import { Refusal, type AdmitResult } from './admit.js';
import type { Invocation } from './invocation.js';
import type { Permits } from './permits.js';

/** A call of a provider's method that returns a Promise. Only a misuse of the decorator is thrown synchronously. */
export function asPromise(invocation: Invocation): Promise<unknown> {
  if (invocation.plan.misuse) throw invocation.plan.misuse;
  let verdict: AdmitResult | Promise<AdmitResult>;
  try {
    verdict = invocation.admit();
  } catch (error) {
    return Promise.reject(error);
  }
  return isThenable(verdict)
    ? verdict.then((settled) => proceed(invocation, settled))
    : proceed(invocation, verdict);
}

function proceed(invocation: Invocation, verdict: AdmitResult): Promise<unknown> {
  if (verdict instanceof Refusal) return new Promise((resolve) => resolve(invocation.callFallback(verdict)));
  let result: unknown;
  try {
    result = invocation.callMethod(verdict);
  } catch (error) {
    result = Promise.reject(error);
  }
  const { plan } = invocation;
  if (isThenable(result) || (plan.returns === 'promise' && !isObservable(result)))
    return follow(verdict, result);
  verdict.abandon();
  throw (plan.misuse = notAsynchronous(`${plan.type.name}.${plan.method.key}`, isObservable(result)));
}

function follow(permits: Permits, result: unknown): Promise<unknown> {
  return new Promise((resolve, reject) => {
    permits.onTimeout(reject);
    Promise.resolve(result).then(
      (value) => {
        permits.succeed(value);
        permits.release();
        resolve(value);
      },
      (error: unknown) => {
        permits.fail(error);
        reject(error);
      },
    );
  });
}

export function notAsynchronous(method: string, returnsObservable: boolean): BulkheadConfigError {
  return new BulkheadConfigError(
    returnsObservable
      ? `${method} returns an Observable that @Bulkhead was not told of. Declare the return type as Observable (not through import type) on a method with its own @Bulkhead, or set returns: 'observable'.`
      : `${method} is synchronous, so @Bulkhead cannot make it wait or refuse it. Make it async, or keep the decorator to the methods that are.`,
  );
}
