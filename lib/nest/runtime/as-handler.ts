import { isObservable, Observable } from 'rxjs';
import { isThenable } from '../../core/util/promises.js';
import { Refusal, type AdmitResult } from './admit.js';
import { asObservable, subscribeHolding, withCallersErrors } from './as-observable.js';
import type { Invocation } from './invocation.js';
import type { Permits } from './permits.js';

/** A call of a handler, which may return anything that Nest accepts. `ticket` is a verdict reached earlier. */
export function asHandler(invocation: Invocation, ticket: AdmitResult | undefined): unknown {
  const verdict = ticket ?? invocation.admit();
  if (!isThenable(verdict)) return proceed(invocation, verdict);
  invocation.caller?.onWait?.();
  return verdict.then((settled) => proceed(invocation, settled));
}

function proceed(invocation: Invocation, verdict: AdmitResult): unknown {
  if (verdict instanceof Refusal)
    return verdict.fallback === undefined ? invocation.callFallback(verdict) : fallBack(invocation, verdict);
  const fail = (error: unknown): never => {
    verdict.fail(error);
    throw invocation.forCaller(error);
  };
  let result: unknown;
  try {
    result = invocation.callMethod(verdict);
  } catch (error) {
    fail(error);
  }
  if (!isThenable(result)) return finish(invocation, verdict, result);
  const ended = Promise.resolve(result).then((value) => finish(invocation, verdict, value), fail);
  return verdict.hasDeadline ? withinDeadline(invocation, verdict, ended) : ended;
}

async function fallBack(invocation: Invocation, refusal: Refusal): Promise<unknown> {
  try {
    const answer = await invocation.callFallback(refusal);
    return isObservable(answer) ? withCallersErrors(invocation, answer) : answer;
  } catch (error) {
    throw invocation.forCaller(error);
  }
}

/** The method has returned, but its work may go on in an Observable or in the response. */
function finish(invocation: Invocation, permits: Permits, value: unknown): unknown {
  if (isObservable(value)) return holdForSubscriber(invocation, permits, value);
  const { caller } = invocation;
  permits.succeed(value);
  if (caller?.continuesIn?.(value, () => permits.release()))
    permits.onTimeout((error) => caller.onTimeout?.(true, error));
  else permits.release();
  return value;
}

function withinDeadline(invocation: Invocation, permits: Permits, ended: Promise<unknown>): Promise<unknown> {
  return new Promise((resolve, reject) => {
    let returned = false;
    permits.onTimeout((error) => {
      if (returned) return;
      invocation.caller?.onTimeout?.(false, error);
      reject(invocation.forCaller(error));
    });
    void ended.then(resolve, reject).finally(() => (returned = true));
  });
}

/** Nest subscribes within this turn of the event loop. If nobody does, the slot goes back, and a later one asks anew. */
function holdForSubscriber(
  invocation: Invocation,
  permits: Permits,
  source: Observable<unknown>,
): Observable<unknown> {
  let unclaimed = true;
  const expiry = setImmediate(() => {
    unclaimed = false;
    permits.abandon();
  });
  return new Observable((subscriber) => {
    if (invocation.caller?.hasClosedStream) return subscriber.complete();
    if (!unclaimed) return asObservable(invocation, () => source).subscribe(subscriber);
    unclaimed = false;
    clearImmediate(expiry);
    return subscribeHolding(permits, invocation, source, subscriber);
  });
}
