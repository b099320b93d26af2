import { isThenable } from '../util/promises.js';
import type { ActivePermit } from './active-permit.js';

/** What to do with the permit. The caller's promise follows its result. */
export type Start<T = unknown> = (permit: ActivePermit) => T;

/** Runs the work, and releases the permit when the work ends. After `maxCallDuration` it rejects, but the work goes on. */
export function run<T>(permit: ActivePermit, work: Start<T>): Promise<Awaited<T>> {
  let result: T;
  try {
    result = permit.enclose(work);
    if (isThenable(result)) return follow(permit, result) as Promise<Awaited<T>>;
  } catch (error) {
    return rejectNow(permit, error);
  }
  return resolveNow(permit, result);
}

function resolveNow<T>(permit: ActivePermit, value: T): Promise<Awaited<T>> {
  return Promise.resolve(succeeded.call(permit, value) as T);
}

async function rejectNow(permit: ActivePermit, error: unknown): Promise<never> {
  return failed.call(permit, error);
}

function follow(permit: ActivePermit, result: PromiseLike<unknown>): Promise<unknown> {
  // The check and the bound functions are cheaper than Promise.resolve alone and closures.
  const promise = result instanceof Promise ? result : Promise.resolve(result);
  const ended = promise.then(succeeded.bind(permit), failed.bind(permit));
  return permit.hasTimeout ? raceTimeout(permit, ended) : ended;
}

function succeeded(this: ActivePermit, value: unknown): unknown {
  this.succeed(value);
  this.release();
  return value;
}

function failed(this: ActivePermit, error: unknown): never {
  this.fail(error);
  this.release();
  throw error;
}

// Apart, or every call would allocate this closure's scope.
function raceTimeout<T>(permit: ActivePermit, ended: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    permit.onTimeout(reject);
    ended.then(resolve, reject);
  });
}
