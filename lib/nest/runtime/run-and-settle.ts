import { isThenable } from '../../core/util/promises.js';
import { holdIterable, iterableStreamIn } from './hold-iterable.js';
import type { Invocation } from './invocation.js';
import type { Permits } from './permits.js';
import { continuesInStream } from './returned-stream.js';
import { followClient } from './stream-client.js';

/** What becomes of the permits once the method has produced `value`. Returns what the caller gets. */
type Settle = (invocation: Invocation, permits: Permits, value: unknown) => unknown;

/**
 * Runs an admitted method. It stays synchronous if the method is. After `maxCallDuration` the caller gets an error,
 * and the permits are kept until the method ends.
 */
export function runAndSettle(invocation: Invocation, permits: Permits, settle: Settle): unknown {
  const fail = (error: unknown): never => {
    permits.fail(error);
    throw invocation.forCaller(error);
  };
  let result: unknown;
  try {
    result = invocation.callMethod(permits);
  } catch (error) {
    fail(error);
  }
  if (!isThenable(result)) return settle(invocation, permits, result);
  const ended = Promise.resolve(result).then((value) => settle(invocation, permits, value), fail);
  return permits.hasTimeout ? withinTimeout(invocation, permits, ended) : ended;
}

/** Releases the permits, at once or when the response or stream in which the work goes on has ended. */
export function settleValue(
  { caller, job, response }: Invocation,
  permits: Permits,
  value: unknown,
): unknown {
  // Nobody reads what a job returns.
  const iterable = caller === undefined && job === undefined ? iterableStreamIn(value) : undefined;
  if (iterable !== undefined) {
    holdIterable(permits, iterable, followClient(response));
    return value;
  }
  permits.succeed(value);
  const release = (): void => permits.release();
  const continues =
    caller === undefined
      ? continuesInStream(value, response, release)
      : caller.continuesIn?.(value, release, permits.hasTimeout);
  if (continues) permits.onTimeout((error) => caller?.onTimeout?.(true, error));
  else release();
  return value;
}

function withinTimeout(invocation: Invocation, permits: Permits, ended: Promise<unknown>): Promise<unknown> {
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
