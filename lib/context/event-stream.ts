import { Subject, type Observable } from 'rxjs';
import { RateLimitedLog } from '../core/util/log.js';
import { SafeObservable } from '../core/util/safe-observable.js';

/** Events for listeners. Check `observed` before building one, so that they cost nothing while nobody listens. */
export class EventStream<Event> {
  /** A field, because the Subject's own getter showed in the profile of every call. */
  observed = false;
  private readonly subject = new Subject<Event>();
  private readonly log = new RateLimitedLog();
  private readonly onError = (error: unknown): void =>
    this.log.write('error', 'A listener of events threw.', error);
  readonly observable: Observable<Event> = new SafeObservable<Event>(this.onError, (subscriber) => {
    this.subject.subscribe(subscriber);
    const update = (): void => {
      this.observed = this.subject.observed;
    };
    update();
    return update;
  });

  emit(event: Event): void {
    this.subject.next(event);
  }

  complete(): void {
    this.subject.complete();
  }
}
