import { catchError, isObservable, of } from 'rxjs';
import { isThenable } from '../../core/util/promises.js';
import { bulkheadErrorIn, isPastDeadline } from '../transports/errors.js';
import type { Caller } from '../transports/transport.js';

/**
 * Runs an event's handler. If the event's deadline has a call inside it refused, the event is dropped. As an error,
 * a broker would deliver it again for ever, or wait for its ack.
 */
export function dropIfLate(caller: Caller, isLate: () => boolean, handle: () => unknown): unknown {
  const drop = (error: unknown): void => {
    if (!isPastDeadline(bulkheadErrorIn(error)) || !isLate()) throw error;
    caller.onDrop?.();
  };
  const watch = (value: unknown): unknown =>
    isObservable(value) ? value.pipe(catchError((error: unknown) => of(drop(error)))) : value;
  const result = handle();
  return isThenable(result) ? result.then(watch, drop) : watch(result);
}
