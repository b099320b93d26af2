import { isObservable, Observable } from 'rxjs';
import { isThenable, rejecting } from '../util/promises.js';
import { currentContext, runInContext, type CallContext } from './call-context.js';

/**
 * Runs `work` in a context, and also the subscription to an Observable that it gives, which comes later and from
 * outside. `onEnd` is called once, when the work or that Observable has ended.
 */
export function followInContext(
  context: CallContext | undefined,
  work: () => unknown,
  onEnd?: () => void,
): unknown {
  if (context === undefined && currentContext() === undefined) return work();
  const end = (): void => {
    onEnd?.();
    onEnd = undefined;
  };
  const fail = (error: unknown): PromiseLike<never> => (end(), rejecting(error));
  const finish = (value: unknown): unknown => {
    if (!isObservable(value)) return (end(), value);
    return new Observable((subscriber) => {
      runInContext(context, () => value.subscribe(subscriber));
      return end;
    });
  };
  return runInContext(context, () => {
    try {
      const result = work();
      return isThenable(result) ? Promise.resolve(result).then(finish, fail) : finish(result);
    } catch (error) {
      end();
      throw error;
    }
  });
}
