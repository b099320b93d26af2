import { defer, from, isObservable, mergeMap, of, tap, type Observable } from 'rxjs';
import { isThenable } from '../../core/util/promises.js';
import { EventJob } from '../brokers/event-job.js';
import { admitOnSubscribe, subscriberLeft } from './admit-on-subscribe.js';
import { Refusal } from './admit.js';
import { fallBack } from './fall-back.js';
import { hasLeft, holdObservable } from './hold-observable.js';
import type { Invocation } from './invocation.js';
import type { Permits } from './permits.js';
import { runAndSettle, settleValue } from './run-and-settle.js';

/** A cold Observable: each subscription is admitted by itself, calls the method, and holds its slot until it ends. */
export function asObservable(invocation: Invocation): Observable<unknown> {
  return admitEach(invocation, (permits) => runAndSettle(invocation, permits, settleAnyValue));
}

/** As `settleValue`, but the work may also go on in an Observable. */
export function settleAnyValue(invocation: Invocation, permits: Permits, value: unknown): unknown {
  return isObservable(value)
    ? keepForSubscriber(invocation, permits, value)
    : settleValue(invocation, permits, value);
}

function admitEach(invocation: Invocation, run: (permits: Permits) => unknown): Observable<unknown> {
  return admitOnSubscribe(
    (cancellation) => invocation.admit(cancellation),
    (admitted, subscriber) => {
      const result = invocation.recheck(admitted);
      let ended = false;
      const end = (): void => void (ended = true);
      if (!(result instanceof Refusal)) subscriber.add(() => ended || result.abort(subscriberLeft()));
      flatten(() => (result instanceof Refusal ? fallBack(invocation, result) : run(result)))
        .pipe(tap({ error: end, complete: end }))
        .subscribe(subscriber);
    },
  );
}

/** Nest subscribes within this turn of the event loop. If nobody does, the slot goes back, and a later one asks anew. */
function keepForSubscriber(
  invocation: Invocation,
  permits: Permits,
  source: Observable<unknown>,
): Observable<unknown> {
  const { caller } = invocation;
  const job = caller?.isEvent ? EventJob.current() : undefined;
  let unclaimed = true;
  const expiry = setImmediate(() => {
    unclaimed = false;
    // Nest does not subscribe for a caller who has left, but the work behind `from(promise)` has begun.
    if (hasLeft(caller) && !caller?.isStream)
      holdObservable(invocation, permits, source)
        .subscribe({ error() {} })
        .unsubscribe();
    else if (job?.wasGivenUp) job.runAlone(holdObservable(invocation, permits, source));
    else permits.abandon();
  });
  return defer(() => {
    if (caller?.isStream && hasLeft(caller)) return of();
    if (!unclaimed) return admitEach(invocation, (later) => holdObservable(invocation, later, source));
    unclaimed = false;
    clearImmediate(expiry);
    return holdObservable(invocation, permits, source);
  });
}

/** Whatever `produce` gives: an Observable, a value, or a promise of either. */
function flatten(produce: () => unknown): Observable<unknown> {
  const lift = (value: unknown): Observable<unknown> => (isObservable(value) ? value : of(value));
  return defer(() => {
    const result = produce();
    return isThenable(result) ? from(result).pipe(mergeMap(lift)) : lift(result);
  });
}
