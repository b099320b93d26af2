/** A view of `target` with some members replaced. Drivers reuse their objects, so each caller needs its own view. */
export function withOverrides<T extends object>(target: T, overrides: object): T {
  const ownerOf = (key: PropertyKey): object => (Object.hasOwn(overrides, key) ? overrides : target);
  return new Proxy(target, {
    get: (_, key) => Reflect.get(ownerOf(key), key),
    set: (_, key, value) => Reflect.set(ownerOf(key), key, value),
  });
}

export function lateQueryError(): Error {
  const message =
    'This connection went back to its pool when the work given to use() ended. Await every query inside the work.';
  return Object.assign(new Error(message), { code: 'BULKHEAD_CONNECTION_RETURNED' });
}
