export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | null | undefined)?.then === 'function';
}

/**
 * As `Promise.reject`, but a microtask later, when the caller has its handler on it. Node tracks a promise that is
 * rejected before that, at several times the cost, and refusals come in floods.
 */
export function rejectSoon(error: unknown): Promise<never> {
  return Promise.resolve(rejecting(error));
}

/** A promise that is resolved with this is rejected with `error`. It is cheaper than a throw or a rejected promise. */
export function rejecting(error: unknown): PromiseLike<never> {
  const then = (_: unknown, reject: (error: unknown) => void): void => reject(error);
  // oxlint-disable-next-line unicorn/no-thenable -- Being awaited is its purpose.
  return { then } as unknown as PromiseLike<never>;
}

/**
 * Settles as `promise` does, or else after `ms` with what `onTimeout` returns or throws. A blocked event loop is not
 * the fault of whoever is asked: the time runs in two halves, so that a request which the block kept from being sent
 * still has one, and an answer that has already arrived is read first.
 */
export async function withTimeout<T>(promise: PromiseLike<T>, ms: number, onTimeout: () => T): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  const timedOut = Symbol();
  const timeout = new Promise<typeof timedOut>((resolve) => {
    const secondHalf = (): void => void (timer = setTimeout(() => setImmediate(resolve, timedOut), ms / 2));
    timer = setTimeout(secondHalf, ms / 2);
  });
  try {
    const result = await Promise.race([promise, timeout]);
    return result === timedOut ? onTimeout() : result;
  } finally {
    clearTimeout(timer);
  }
}
