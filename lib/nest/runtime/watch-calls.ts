/** Calls `listener` before each call of these methods, where the object has them. */
export function watchCalls(target: object, methods: string[], listener: () => void): void {
  for (const name of methods) {
    const method: unknown = Reflect.get(target, name);
    if (typeof method !== 'function') continue;
    Reflect.set(target, name, (...args: unknown[]): unknown => (listener(), method.apply(target, args)));
  }
}
