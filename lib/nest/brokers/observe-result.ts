import { isObservable, Observable, shareReplay, tap } from 'rxjs';

export interface ResultObserver {
  /** Runs the handler, and the subscription to its Observable. */
  run<T>(work: () => T): T;
  settle(outcome: 'returned' | 'failed'): void;
  /** Whether its Observable must run to its end, even if the transport has lost interest. */
  mustFinish(): boolean;
}

/** Calls a handler and passes on its result, telling `observer` when its promise and its Observable have ended. */
export async function observeResult(handler: () => unknown, observer: ResultObserver): Promise<unknown> {
  let result: unknown;
  try {
    result = await observer.run(handler);
  } catch (error) {
    observer.settle('failed');
    throw error;
  }
  if (isObservable(result)) return observeStream(result, observer);
  observer.settle('returned');
  return result;
}

function observeStream(source: Observable<unknown>, observer: ResultObserver): Observable<unknown> {
  let observed = source.pipe(
    tap({ error: () => observer.settle('failed'), finalize: () => observer.settle('returned') }),
  );
  const stream = new Observable((subscriber) => {
    clearImmediate(unclaimed);
    // Given the subscriber itself, rxjs would end the source with it.
    const subscription = observer.run(() =>
      observed.subscribe({
        next: (value) => subscriber.next(value),
        error: (error: unknown) => subscriber.error(error),
        complete: () => subscriber.complete(),
      }),
    );
    return () => observer.mustFinish() || subscription.unsubscribe();
  });
  // Over TCP, Nest does not subscribe if the sender has gone.
  const unclaimed = setImmediate(() => {
    if (!observer.mustFinish()) return observer.settle('returned');
    // Shared, so that a transport which subscribes later does not run it again.
    observed = observed.pipe(shareReplay(1));
    stream.subscribe({ error: () => {} });
  });
  return stream;
}
