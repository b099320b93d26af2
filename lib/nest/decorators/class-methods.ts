import type { Type } from '@nestjs/common';
import { ownGuardedMethods, type Declaration, type GuardedMethod } from './guarded-method.js';
import { isSkippedClass, isSkippedMember } from './skip-bulkhead.decorator.js';
import { methodsOf, prototypesOf } from '../reflection.js';
import { isHandler } from '../transports/transports.js';

/** Kept on the prototype, which a class shares with a Proxy of it. */
export const CLASS_DECLARATIONS = Symbol.for('nestjs-bulkhead.class');

/** Called by Nest or by the language, not by callers. */
const NEVER_GUARDED = new Set([
  'onModuleInit',
  'onApplicationBootstrap',
  'onModuleDestroy',
  'beforeApplicationShutdown',
  'onApplicationShutdown',
  'toJSON',
  'toString',
]);

/** A class's own `@Bulkhead`s from the top down, or else those of its nearest decorated ancestor. */
export function classDeclarations(type: Type): Declaration[] {
  const nearest = prototypesOf(type).find(
    (prototype) => Reflect.hasOwnMetadata(CLASS_DECLARATIONS, prototype) || isSkippedClass(prototype),
  );
  return (nearest && Reflect.getOwnMetadata(CLASS_DECLARATIONS, nearest)) ?? [];
}

/** Every wrapped method that an instance can reach, `super` included. For one key, the outermost comes first. */
export function guardedMethodsOf(type: Type): GuardedMethod[] {
  return prototypesOf(type).flatMap(ownGuardedMethods);
}

/**
 * What `@Bulkhead` on a class covers: its handlers if it has any, and otherwise every method and every one of
 * `properties` but hooks and fallbacks.
 */
export function coveredByClass(type: Type, properties: string[] = []): string[] {
  const declarations = classDeclarations(type);
  if (declarations.length === 0) return [];
  const methods = [...methodsOf(type)];
  const handlers = methods.filter(([, method]) => isHandler(method));
  const isKept = (key: string): boolean => !isSkippedMember(type, key);
  if (handlers.length > 0) return handlers.map(([key]) => key).filter(isKept);

  const fallbacks = [...declarations, ...guardedMethodsOf(type).flatMap((method) => method.declarations)].map(
    (declaration) => (typeof declaration === 'object' ? declaration?.fallback : undefined),
  );
  return [...methods.map(([key]) => key), ...properties].filter(
    (key) => isKept(key) && !NEVER_GUARDED.has(key) && !fallbacks.includes(key),
  );
}

/** The wrapper that a call of `instance[key]` meets first, if the definition that instances use has one. */
export function nearestGuardedMethod(type: Type, key: string): GuardedMethod | undefined {
  const owner = prototypesOf(type).find((prototype) => Object.hasOwn(prototype, key));
  return owner && ownGuardedMethods(owner).find((method) => method.key === key);
}
