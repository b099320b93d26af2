import type { Type } from '@nestjs/common';
import { BulkheadConfigError } from '../../core/model/config-error.js';
import { classOf, prototypesOf, unproxied } from '../reflection.js';
import { classDeclarations, coveredByClass } from './class-methods.js';

// A function in a property cannot be guarded: it exists only once the constructor runs, which may hand it out at once.

const ASYNC_PROPERTY = /(?:^|[;{}])\s*(?:this\.)?([\w$]+)\s*=\s*async\b/gm;

/** Reads the class's source, and so also serves a class of which start-up sees no instance. */
export function refuseAsyncProperties(type: Type): void {
  const source = sourceOf(unproxied(type));
  const isVariable = (name: string): boolean =>
    source.includes(`let ${name}`) || source.includes(`var ${name}`);
  const names = [...source.matchAll(ASYNC_PROPERTY)].map(([, name]) => name!);
  refuseCovered(
    type,
    names.filter((name) => !isVariable(name)),
  );
}

/** A function that the instance was given, such as a dependency, is not in the source of its class. */
export function refuseFunctionProperties(instance: object): void {
  const type = classOf(instance)!;
  const sources = prototypesOf(type)
    .map(({ constructor }) => constructor as Type)
    .filter((ancestor) => classDeclarations(ancestor).length > 0)
    .map(sourceOf);
  if (sources.length === 0) return;
  const isAssignedIn = (source: string, key: string, value: object): boolean =>
    source
      .split(sourceOf(value))
      .slice(0, -1)
      .some((before) => before.slice(before.lastIndexOf('\n') + 1).includes(key));
  const written = Object.entries(Object.getOwnPropertyDescriptors(instance)).filter(
    ([key, { value }]) =>
      typeof value === 'function' && sources.some((source) => isAssignedIn(source, key, value)),
  );
  refuseCovered(
    type,
    written.map(([key]) => key),
  );
}

function sourceOf(value: object): string {
  return Function.prototype.toString.call(value);
}

function refuseCovered(type: Type, properties: string[]): void {
  const key = coveredByClass(type, properties).find((covered) => properties.includes(covered));
  if (key === undefined) return;
  throw new BulkheadConfigError(
    `${type.name}.${key} is a property that holds a function, which @Bulkhead on the class cannot guard. ` +
      'Make it a method, or give it @SkipBulkhead() if it needs no limit.',
  );
}
