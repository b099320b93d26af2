import { PARAMTYPES_METADATA } from '../internals/metadata.js';
import { notAsynchronous } from '../runtime/as-promise.js';
import type { Plan } from '../runtime/plan.js';
import type { GuardedMethod } from '../decorators/guarded-method.js';

/** What the compiler recorded of a method's parameters. It records nothing for a method with no decorator. */
export function parametersOf({
  prototype,
  key,
  original,
}: GuardedMethod): Pick<Plan, 'parameters' | 'takesMore'> {
  const declared: number | undefined = Reflect.getMetadata(PARAMTYPES_METADATA, prototype, key)?.length;
  return { parameters: Math.max(declared ?? 0, original.length), takesMore: declared !== original.length };
}

/** Throws for a provider's method that is declared to be synchronous. */
export function returnsOf(
  { prototype, key, original }: GuardedMethod,
  label: string,
  mayBeSynchronous: boolean,
): Plan['returns'] {
  const declared = Reflect.getMetadata('design:returntype', prototype, key);
  if (typeof declared?.prototype?.subscribe === 'function') return 'observable';
  if (typeof declared?.prototype?.then === 'function' || original.constructor.name === 'AsyncFunction')
    return 'promise';
  // The compiler writes these for every type that it cannot name: unions, interfaces, inferred and type-only ones.
  if (mayBeSynchronous || declared === undefined || declared === Object || declared === Function)
    return 'unknown';
  throw notAsynchronous(label, false);
}
