import { catchError, Observable, Subject, takeUntil, throwError } from 'rxjs';
import { currentContext, runInContext } from '../../core/extension.js';
import { Disconnect } from '../transports/disconnect.js';
import type { Caller } from '../transports/transport.js';
import { afterOthersLeft, onceAbandoned } from './abandoned.js';
import type { Invocation } from './invocation.js';
import type { Permits } from './permits.js';
import { settleValue } from './run-and-settle.js';

export function hasLeft(caller: Caller | undefined): boolean {
  return caller?.hasLeft ?? (caller?.cancellation instanceof Disconnect && caller.cancellation.hasEnded);
}

export function withCallersErrors(invocation: Invocation, source: Observable<unknown>): Observable<unknown> {
  return source.pipe(catchError((error: unknown) => throwError(() => invocation.forCaller(error))));
}

/**
 * Holds the permits for one subscription to `source`, which runs inside them while the subscriber stays outside.
 * It releases before it passes on an error or the end, since `retry` and `repeat` subscribe again at once.
 */
export function holdObservable(
  invocation: Invocation,
  permits: Permits,
  source: Observable<unknown>,
): Observable<unknown> {
  const { caller } = invocation;
  return new Observable((subscriber) => {
    const outside = currentContext();
    const stop = new Subject<void>();
    let ended = false;
    let isWanted = true;
    let last: { value: unknown } | undefined;
    let timer: NodeJS.Timeout | undefined;

    const end = (settle: () => void): void => {
      if (ended) return;
      ended = true;
      clearTimeout(timer);
      stopWatching?.();
      stop.next();
      runInContext(outside, settle);
    };
    const drop = (): void =>
      end(() => {
        // Leaving after a value, as firstValueFrom does, is a success.
        const settle = (): unknown =>
          last ? settleValue(invocation, permits, last.value) : permits.abandon();
        if (!hasLeft(caller)) return void settle();
        afterOthersLeft(() => (settle(), subscriber.error(caller?.cancellation?.reason)));
      });
    const leave = (): void => {
      if (ended || !isWanted) return;
      isWanted = false;
      // A handler's only value usually comes from a promise, which unsubscribing would not stop.
      if (caller === undefined || caller.isStream || last) drop();
      else if (!permits.hasTimeout) timer = onceAbandoned(drop);
    };
    const stopWatching = caller?.onLeave?.(leave);
    subscriber.add(leave);

    permits.onTimeout((error) => {
      if (!ended) permits.abort(error);
      end(() => {
        caller?.onTimeout?.(false, error);
        permits.abandon();
        subscriber.error(invocation.forCaller(error));
      });
    });
    if (ended) return;
    permits.around(() =>
      source.pipe(takeUntil(stop)).subscribe({
        next(value) {
          last = { value };
          if (isWanted) runInContext(outside, () => subscriber.next(value));
          else drop();
        },
        error: (error: unknown) =>
          end(() => {
            permits.fail(error);
            subscriber.error(invocation.forCaller(error));
          }),
        complete: () =>
          end(() => {
            settleValue(invocation, permits, last?.value);
            subscriber.complete();
          }),
      }),
    );
  });
}
