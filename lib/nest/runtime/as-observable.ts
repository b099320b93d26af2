import {
  catchError,
  defer,
  finalize,
  isObservable,
  materialize,
  mergeMap,
  Observable,
  of,
  takeUntil,
  tap,
  throwError,
  type ObservableNotification,
  type Subscriber,
} from 'rxjs';
import { currentContext, runInContext } from '../../core/extension.js';
import type { Cancellation } from '../../core/util/cancellation.js';
import { isThenable } from '../../core/util/promises.js';
import { Refusal, type AdmitResult } from './admit.js';
import type { Invocation } from './invocation.js';
import type { Permits } from './permits.js';

/** A subscriber who leaves early. */
export class Unsubscription implements Cancellation {
  aborted = false;
  reason: unknown;
  private readonly listeners = new Set<() => void>();

  onAbort(listener: () => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  abort(): void {
    this.aborted = true;
    this.reason = new DOMException('The subscriber left.', 'AbortError');
    this.listeners.forEach((listener) => listener());
  }
}

/** A cold Observable: each subscription is admitted by itself, and holds its slot until it ends. */
export function asObservable(
  invocation: Invocation,
  produce: (permits: Permits) => unknown,
): Observable<unknown> {
  return new Observable((subscriber) => {
    const left = new Unsubscription();
    let waiting = true;
    const proceed = (verdict: AdmitResult): void => {
      waiting = false;
      if (subscriber.closed) {
        if (!(verdict instanceof Refusal)) verdict.discard();
      } else if (verdict instanceof Refusal) {
        withCallersErrors(
          invocation,
          flatten(() => invocation.callFallback(verdict)),
        ).subscribe(subscriber);
      } else {
        subscribeHolding(
          verdict,
          invocation,
          flatten(() => produce(verdict)),
          subscriber,
          left,
        );
      }
    };
    subscriber.add(() => waiting && left.abort());
    const verdict = invocation.admit(left);
    if (isThenable(verdict)) void verdict.then(proceed);
    else proceed(verdict);
  });
}

/** Releases before it passes on an error or the end, since `retry` and `repeat` subscribe again at once. */
export function subscribeHolding(
  permits: Permits,
  invocation: Invocation,
  source: Observable<unknown>,
  subscriber: Subscriber<unknown>,
  left?: Unsubscription,
): void {
  const { caller } = invocation;
  let ended = false;
  let emitted = false;
  let last: unknown;
  permits.onTimeout((error) => {
    if (ended) return caller?.onTimeout?.(true, error);
    for (const permit of permits.all) permit.abort(error);
    subscriber.error(invocation.forCaller(error));
  });
  enclosed(permits, source)
    .pipe(
      tap({
        next(value) {
          emitted = true;
          last = value;
        },
        error(error: unknown) {
          ended = true;
          permits.fail(error);
        },
        complete() {
          ended = true;
          if (!caller?.continuesIn?.(last, () => permits.release())) permits.release();
        },
      }),
      finalize(() => {
        if (ended) return;
        left?.abort();
        // Leaving after a value, as firstValueFrom does, is a success.
        if (emitted) permits.release();
        else permits.abandon();
      }),
      (held) => withCallersErrors(invocation, held),
    )
    .subscribe(subscriber);
}

/** The source runs inside the permits, so that the calls it makes later inherit. Its subscriber stays outside. */
function enclosed(permits: Permits, source: Observable<unknown>): Observable<unknown> {
  return new Observable((subscriber) => {
    const outside = currentContext();
    const pass = (notification: ObservableNotification<unknown>): void =>
      runInContext(outside, () => {
        if (notification.kind === 'N') subscriber.next(notification.value);
        else if (notification.kind === 'E') subscriber.error(notification.error);
        else subscriber.complete();
      });
    // Unlike a plain observer, takeUntil also stops a source that emits synchronously.
    const left = new Observable((notifier) => subscriber.add(() => notifier.next(true)));
    permits.around(() => source.pipe(materialize(), takeUntil(left)).subscribe(pass));
  });
}

export function withCallersErrors(invocation: Invocation, source: Observable<unknown>): Observable<unknown> {
  return source.pipe(catchError((error: unknown) => throwError(() => invocation.forCaller(error))));
}

/** Whatever `produce` gives: an Observable, a value, or a promise of either. */
function flatten(produce: () => unknown): Observable<unknown> {
  const lift = (value: unknown): Observable<unknown> => (isObservable(value) ? value : of(value));
  return defer(() => {
    const result = produce();
    return isThenable(result) ? defer(() => Promise.resolve(result)).pipe(mergeMap(lift)) : lift(result);
  });
}
