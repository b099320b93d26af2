import { types } from 'node:util';
import type { Type } from '@nestjs/common';
import type { BulkheadOptions } from '../options.js';
import { impersonate, type Method } from '../reflection.js';
import { applicationOf, type Application } from '../runtime/applications.js';
import type { CallerParameter } from '../transports/transport.js';

const GUARDED_METHODS = Symbol.for('nestjs-bulkhead.methods');
const SIGNAL_PARAMETERS = Symbol.for('nestjs-bulkhead.signals');

/** What one `@Bulkhead` was given. It is checked at start-up, where the error can stop the application. */
export type Declaration = string | BulkheadOptions | undefined;

/** A wrapped method. It belongs to its class, so it holds nothing of any one application. */
export interface GuardedMethod {
  readonly prototype: object;
  readonly key: string;
  readonly original: Method;
  readonly wrapper: Method;
  /** The method's own decorators, from the top down. */
  readonly declarations: Declaration[];
  /** Another wrapper of ours further in, with somebody else's decorator between the two. */
  around?: GuardedMethod;
  /** Set at start-up for a handler. */
  callerParameter?: CallerParameter;
}

/** What a wrapper needs of its application. */
export interface Invoker extends Application {
  /** `owner` is the instance, or the method's prototype if it was called with no instance of its class. */
  invoke(method: GuardedMethod, instance: object, args: unknown[], owner: object): unknown;
}

/** Only a wrapper around the method knows when its work really ends. An interceptor does not, and costs more. */
export function wrapMethod(prototype: object, key: string, original: Method): GuardedMethod {
  function call(this: unknown, ...args: unknown[]): unknown {
    const owner = Object.prototype.isPrototypeOf.call(prototype, this as object)
      ? (this as object)
      : prototype;
    const runtime = applicationOf(owner) as Invoker | undefined;
    return runtime ? runtime.invoke(method, this as object, args, owner) : runUnguarded(method, this, args);
  }
  async function callAsync(this: unknown, ...args: unknown[]): Promise<unknown> {
    return await call.apply(this, args);
  }
  // Some decorators accept only an async function.
  const wrapper = types.isAsyncFunction(original) && !types.isGeneratorFunction(original) ? callAsync : call;
  const method: GuardedMethod = { prototype, key, original, wrapper, declarations: [] };
  impersonate(wrapper, original);
  Reflect.defineMetadata(GUARDED_METHODS, [method, ...ownGuardedMethods(prototype)], prototype);
  return method;
}

/** Wraps a method that has no decorator to do it, inherited or not. */
export function installWrapper(type: Type, key: string, around?: GuardedMethod): GuardedMethod {
  const method = wrapMethod(type.prototype, key, type.prototype[key]);
  method.around = around;
  Object.defineProperty(type.prototype, key, { value: method.wrapper, writable: true, configurable: true });
  return method;
}

/** Outer wrappers come first. */
export function ownGuardedMethods(prototype: object): GuardedMethod[] {
  return Reflect.getOwnMetadata(GUARDED_METHODS, prototype) ?? [];
}

/** Whether the class or an ancestor has anything of ours. */
export function isDecorated({ prototype }: Type): boolean {
  if (!prototype) return false;
  return Reflect.hasMetadata(GUARDED_METHODS, prototype) || Reflect.hasMetadata(SIGNAL_PARAMETERS, prototype);
}

export function addSignalParameter(prototype: object, key: string, index: number): void {
  Reflect.defineMetadata(SIGNAL_PARAMETERS, true, prototype);
  Reflect.defineMetadata(
    SIGNAL_PARAMETERS,
    [...(Reflect.getOwnMetadata(SIGNAL_PARAMETERS, prototype, key) ?? []), index],
    prototype,
    key,
  );
}

export function signalParameters(prototype: object, key: string): number[] {
  return Reflect.getMetadata(SIGNAL_PARAMETERS, prototype, key) ?? [];
}

export function runUnguarded(method: GuardedMethod, instance: unknown, args: unknown[]): unknown {
  method.callerParameter?.takeCaller(args);
  for (const index of signalParameters(method.prototype, method.key))
    args[index] ??= new AbortController().signal;
  return method.original.apply(instance, args);
}
