import type { Type } from '@nestjs/common';
import { BulkheadConfigError } from '../../core/model/config-error.js';
import { guardWithoutModule } from '../discovery/without-module.js';
import { injectRuntime } from '../runtime/applications.js';
import { refuseAsyncProperties } from './arrow-functions.js';
import { CLASS_DECLARATIONS, coveredByClass, nearestGuardedMethod } from './class-methods.js';
import { installWrapper, ownGuardedMethods, wrapMethod, type Declaration } from './guarded-method.js';
import type { BulkheadOptions } from '../options.js';

/**
 * Runs a handler, a provider's method, or each method of a class in a compartment.
 * With no name, each method has its own, named `Class.method`. A method's decorator replaces its class's.
 */
export function Bulkhead(nameOrOptions?: string | BulkheadOptions): ClassDecorator & MethodDecorator {
  return (target: object, key?: string | symbol, descriptor?: PropertyDescriptor): void => {
    if (key === undefined) decorateClass(target as Type, nameOrOptions);
    else decorateMethod(target, key, descriptor, nameOrOptions);
    const prototype = key === undefined ? (target as Type).prototype : target;
    injectRuntime(prototype);
    guardWithoutModule(prototype);
  };
}

function decorateClass(type: Type, declaration: Declaration): void {
  const below: Declaration[] = Reflect.getOwnMetadata(CLASS_DECLARATIONS, type.prototype) ?? [];
  Reflect.defineMetadata(CLASS_DECLARATIONS, [declaration, ...below], type.prototype);
  refuseAsyncProperties(type);
  for (const key of coveredByClass(type)) if (!nearestGuardedMethod(type, key)) installWrapper(type, key);
}

function decorateMethod(
  prototype: object,
  key: string | symbol,
  descriptor: PropertyDescriptor | undefined,
  declaration: Declaration,
): void {
  if (typeof prototype === 'function' || typeof key !== 'string' || typeof descriptor?.value !== 'function') {
    const { name } = typeof prototype === 'function' ? prototype : prototype.constructor;
    throw new BulkheadConfigError(
      `@Bulkhead on ${name}.${String(key)} needs an instance method with a name. It cannot guard a static method, an accessor or a property.`,
    );
  }
  let method = ownGuardedMethods(prototype).find((wrapped) => wrapped.key === key);
  if (method === undefined) {
    method = wrapMethod(prototype, key, descriptor.value);
    descriptor.value = method.wrapper;
  }
  method.declarations.unshift(declaration);
}
