/** The methods of an iterator. */
export const STEPS = ['next', 'return', 'throw'];

/** Calls `listener` before each call of these methods, where the object has them. */
export function watchCalls(target: object, methods: string[], listener: () => void): void {
  for (const name of methods) {
    const method: unknown = Reflect.get(target, name);
    if (typeof method !== 'function') continue;
    Reflect.set(target, name, (...args: unknown[]): unknown => (listener(), method.apply(target, args)));
  }
}

/** Has `around` make each call of these methods, where the object has them. Returns the function that undoes it. */
export function replaceMethods(
  target: object,
  names: PropertyKey[],
  around: (call: () => unknown, name: PropertyKey) => unknown,
): () => void {
  const undos = names.map((name) => {
    const method: unknown = Reflect.get(target, name);
    if (typeof method !== 'function') return undefined;
    const own = Reflect.getOwnPropertyDescriptor(target, name);
    const value = (...args: unknown[]): unknown => around(() => method.apply(target, args), name);
    Reflect.defineProperty(target, name, { value, writable: true, configurable: true });
    return (): unknown =>
      Reflect.get(target, name) === value &&
      (own ? Reflect.defineProperty(target, name, own) : Reflect.deleteProperty(target, name));
  });
  return () => undos.forEach((undo) => undo?.());
}
