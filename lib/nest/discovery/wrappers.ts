import type { Type } from '@nestjs/common';
import {
  classDeclarations,
  coveredByClass,
  guardedMethodsOf,
  nearestGuardedMethod,
} from '../decorators/class-methods.js';
import {
  installWrapper,
  signalParameters,
  type Declaration,
  type GuardedMethod,
} from '../decorators/guarded-method.js';
import { methodsOf } from '../reflection.js';
import { expose, isHandler } from '../transports/transports.js';
import { parametersOf } from './signature.js';

/** A wrapper of one class that may need a plan. */
export interface Wrapped {
  method: GuardedMethod;
  /** The method's own decorators, or else its class's. */
  declarations: Declaration[];
  /** The class in a generated name. */
  namedAfter: Type;
  /** It is reached only through `super`. */
  isOverridden: boolean;
}

/**
 * Finds the class's wrappers, and adds those that are missing, also for the keys that `isWanted` picks.
 * `forTransports` also gives its handlers their hidden parameter, which must happen before Nest binds them.
 */
export function wrapClass(type: Type, isWanted: (key: string) => boolean, forTransports: boolean): Wrapped[] {
  const covered = coveredByClass(type);
  const wrapped: Wrapped[] = [];
  const sources = new Set<GuardedMethod | undefined>();
  for (const [key, current] of methodsOf(type)) {
    const nearest = nearestGuardedMethod(type, key);
    const source = declaringMethod(nearest);
    sources.add(source);
    const declarations = source?.declarations ?? (covered.includes(key) ? classDeclarations(type) : []);
    if (declarations.length === 0 && !isWanted(key) && signalParameters(type.prototype, key).length === 0)
      continue;
    const method =
      forTransports && isHandler(current)
        ? wrapHandler(type, key, nearest)
        : (nearest ?? installWrapper(type, key));
    wrapped.push({ method, declarations, namedAfter: type, isOverridden: false });
  }
  for (const method of guardedMethodsOf(type)) {
    if (sources.has(method) || method.declarations.length === 0) continue;
    const isNameTaken = wrapped.some((other) => other.method.key === method.key);
    const namedAfter = isNameTaken ? (method.prototype.constructor as Type) : type;
    wrapped.push({ method, declarations: method.declarations, namedAfter, isOverridden: true });
  }
  return wrapped;
}

/** The decorated method behind `nearest`, which may be a bare wrapper that start-up put around it. */
function declaringMethod(nearest: GuardedMethod | undefined): GuardedMethod | undefined {
  let method = nearest;
  while (method !== undefined && method.declarations.length === 0) method = method.around;
  return method;
}

/**
 * A handler's wrapper must be the outermost, or the decorators above it would see the hidden argument.
 * A wrapper inside it then has no plan, and lets calls through.
 */
function wrapHandler(type: Type, key: string, nearest: GuardedMethod | undefined): GuardedMethod {
  const isOutermost = nearest !== undefined && nearest.wrapper === type.prototype[key];
  const method = isOutermost ? nearest : installWrapper(type, key, nearest);
  method.callerParameter ??= expose(type, key, parametersOf(method).parameters);
  method.callerParameter.applyTo(type);
  return method;
}
