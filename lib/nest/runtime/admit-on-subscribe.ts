import { Observable, type Subscriber } from 'rxjs';
import type { Cancellation } from '../../core/util/cancellation.js';
import { isThenable } from '../../core/util/promises.js';
import { EventJob } from '../brokers/event-job.js';
import { Refusal, type AdmitResult } from './admit.js';

export const subscriberLeft = (): Error => new DOMException('The subscriber left.', 'AbortError');

/** A subscriber or a reader who leaves. */
export class Unsubscription implements Cancellation {
  aborted = false;
  reason: unknown;
  private readonly listeners = new Set<() => void>();

  onAbort(listener: () => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  abort(): void {
    if (this.aborted) return;
    this.aborted = true;
    this.reason = subscriberLeft();
    this.listeners.forEach((listener) => listener());
  }
}

/** Admits each subscription by itself. One that ends while it waits leaves the queue, unless it is an event's handler. */
export function admitOnSubscribe(
  admit: (cancellation: Cancellation) => AdmitResult | Promise<AdmitResult>,
  proceed: (result: AdmitResult, subscriber: Subscriber<unknown>) => void,
): Observable<unknown> {
  return new Observable((subscriber) => {
    const unsubscription = new Unsubscription();
    let waiting = true;
    let event: EventJob | undefined;
    const start = (result: AdmitResult): void => {
      waiting = false;
      if (!subscriber.closed) proceed(result, subscriber);
      else if (event?.wasGivenUp) event.runAlone(new Observable((alone) => proceed(result, alone)));
      else if (!(result instanceof Refusal)) result.discard();
    };
    subscriber.add(() => waiting && event === undefined && unsubscription.abort());
    const result = admit(unsubscription);
    // A refusal comes later, or `retry` would subscribe again within this call, until the stack overflows.
    if (!isThenable(result) && !(result instanceof Refusal)) return start(result);
    if (EventJob.current()?.handler === 'waiting') event = EventJob.current();
    Promise.resolve(result)
      .then(start)
      .catch((error: unknown) => subscriber.error(error));
  });
}
