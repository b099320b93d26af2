import { PARAMTYPES_METADATA } from '../internals/metadata.js';
import { notAsynchronous } from '../runtime/as-promise.js';
import type { Method } from '../reflection.js';
import type { Plan } from '../runtime/plan.js';
import type { GuardedMethod } from '../decorators/guarded-method.js';

/** What the compiler recorded of a method's parameters. It records nothing for a method with no decorator. */
export function parametersOf({
  prototype,
  key,
  original,
}: GuardedMethod): Pick<Plan, 'parameters' | 'takesMore'> {
  const declared: number | undefined = Reflect.getMetadata(PARAMTYPES_METADATA, prototype, key)?.length;
  return {
    parameters: Math.max(declared ?? countParameters(original), original.length),
    takesMore: declared !== original.length,
  };
}

const STRING_OR_COMMENT = /(["'`])(?:\\.|(?!\1)[^\\])*\1|\/\/.*|\/\*[^]*?\*\//g;

/** From the source, since `length` stops at the first default value. A rest parameter is not counted. */
function countParameters(method: Method): number {
  const parameters = [''];
  let depth = 0;
  for (const character of method.toString().replace(STRING_OR_COMMENT, '')) {
    if (')]}'.includes(character) && --depth === 0) break;
    if (depth === 1 && character === ',') parameters.push('');
    else if (depth > 0) parameters[parameters.length - 1] += character;
    if ('([{'.includes(character)) depth++;
  }
  return parameters.filter((parameter) => /^\s*[^\s.]/.test(parameter)).length;
}

/** Throws for a provider's method that is declared to be synchronous. */
export function returnsOf(
  { prototype, key, original }: GuardedMethod,
  label: string,
  mayBeSynchronous: boolean,
): Plan['returns'] {
  if (original.constructor.name === 'AsyncGeneratorFunction') return 'generator';
  const declared = Reflect.getMetadata('design:returntype', prototype, key);
  if (typeof declared?.prototype?.subscribe === 'function') return 'observable';
  if (typeof declared?.prototype?.then === 'function' || original.constructor.name === 'AsyncFunction')
    return 'promise';
  // The compiler writes these for every type that it cannot name: unions, interfaces, inferred and type-only ones.
  if (mayBeSynchronous || declared === undefined || declared === Object || declared === Function)
    return 'unknown';
  throw notAsynchronous(label, false);
}
