import { types } from 'node:util';
import type { Type } from '@nestjs/common';
import { MetadataScanner } from '@nestjs/core';

export type Method = (this: unknown, ...args: unknown[]) => unknown;

/** The prototypes of a class's instances, nearest first, without `Object.prototype`. */
export function prototypesOf(type: Type): object[] {
  const prototypes: object[] = [];
  for (
    let next = type.prototype;
    next && Object.getPrototypeOf(next) !== null;
    next = Object.getPrototypeOf(next)
  ) {
    prototypes.push(next);
  }
  return prototypes;
}

export const isClass = (value: unknown): value is Type =>
  typeof value === 'function' && value.prototype !== undefined;

/** Without reading a property, since a provider may be a proxy that objects to that. */
export function classOf(instance: unknown): Type | undefined {
  const type: unknown =
    typeof instance === 'object' && instance !== null
      ? Object.getPrototypeOf(instance)?.constructor
      : undefined;
  return isClass(type) ? type : undefined;
}

/** The class that instances name as their constructor, where a class decorator has replaced it with a Proxy. */
export function unproxied(type: Type): Type {
  const { constructor } = type.prototype;
  return constructor?.prototype === type.prototype ? constructor : type;
}

/** Every method that instances of the class have, inherited ones too. Accessors are never read. */
export function methodsOf({ prototype }: Type): Map<string, Method> {
  return new Map(new MetadataScanner().getAllMethodNames(prototype).map((key) => [key, prototype[key]]));
}

/**
 * Makes `wrapper` pass for `original`. Routes, guards and Swagger keep their metadata on the function, and other
 * decorators read its name, its length, its kind, or its parameters' names from its source.
 */
export function impersonate(wrapper: Method, original: Method): void {
  for (const key of Reflect.getOwnMetadataKeys(original)) {
    Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, original), wrapper);
  }
  const {
    prototype: _prototype,
    arguments: _arguments,
    caller: _caller,
    ...properties
  } = Object.getOwnPropertyDescriptors<object>(original) as PropertyDescriptorMap;
  const source = { value: () => original.toString(), writable: true, configurable: true };
  Object.defineProperties(wrapper, { toString: source, ...properties });
  // A real generator could not admit a call until its first `next()`.
  if (types.isGeneratorFunction(original)) Object.setPrototypeOf(wrapper, Object.getPrototypeOf(original));
}
