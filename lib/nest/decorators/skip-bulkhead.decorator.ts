import type { Type } from '@nestjs/common';
import { prototypesOf } from '../reflection.js';

const SKIP = Symbol.for('nestjs-bulkhead.skip');

/** Exempts a method, or all of a class, from `endpoints['*']` and from a `@Bulkhead` on its class or a base class. */
export function SkipBulkhead(): ClassDecorator & MethodDecorator & PropertyDecorator {
  return (target: object, key?: string | symbol, descriptor?: PropertyDescriptor): void => {
    if (key === undefined) return Reflect.defineMetadata(SKIP, true, (target as Type).prototype);
    // On the function for the wrappers that copy it to a subclass, and on the prototype for those that drop it.
    if (typeof descriptor?.value === 'function') Reflect.defineMetadata(SKIP, true, descriptor.value);
    Reflect.defineMetadata(SKIP, true, target, key);
  };
}

export function isSkippedClass(prototype: object): boolean {
  return Reflect.hasOwnMetadata(SKIP, prototype);
}

/** An override of a skipped method is not skipped. */
export function isSkippedMember(type: Type, key: string): boolean {
  const owner = prototypesOf(type).find((prototype) => Object.hasOwn(prototype, key));
  if (owner === undefined) return Reflect.hasMetadata(SKIP, type.prototype, key);
  return Reflect.hasOwnMetadata(SKIP, owner, key) || Reflect.hasOwnMetadata(SKIP, type.prototype[key]);
}
