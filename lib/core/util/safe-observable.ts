import {
  Observable,
  Subscriber,
  type Observer,
  type Operator,
  type Subscription,
  type TeardownLogic,
} from 'rxjs';
import { isThenable } from './promises.js';

/**
 * An Observable of events whose listeners cannot end the process. rxjs rethrows a listener's error from a timer,
 * where nothing catches it. Here it goes to `onError`, also through `pipe`.
 */
export class SafeObservable<Event> extends Observable<Event> {
  constructor(
    private readonly onError: (error: unknown) => void,
    subscribe?: (subscriber: Subscriber<Event>) => TeardownLogic,
  ) {
    super(subscribe);
  }

  override lift<Result>(operator?: Operator<Event, Result>): Observable<Result> {
    return Object.assign(new SafeObservable<Result>(this.onError), { source: this, operator });
  }

  override subscribe(
    listener?: Partial<Observer<Event>> | ((event: Event) => void) | null,
    error?: ((error: unknown) => void) | null,
    complete?: (() => void) | null,
  ): Subscription {
    // An operator's subscriber passes errors on by itself.
    if (listener instanceof Subscriber) return super.subscribe(listener);
    const observer =
      typeof listener === 'object' && listener ? listener : { next: listener, error, complete };
    return super.subscribe({
      next: (event) => this.guard(() => observer.next?.(event)),
      error: (cause: unknown) =>
        this.guard(() => (observer.error ? observer.error(cause) : this.onError(cause))),
      complete: () => this.guard(() => observer.complete?.()),
    });
  }

  private guard(listener: () => unknown): void {
    try {
      const result = listener();
      if (isThenable(result)) result.then(undefined, this.onError);
    } catch (error) {
      this.onError(error);
    }
  }
}
