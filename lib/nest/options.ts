import type { ExecutionContext, FactoryProvider, ModuleMetadata, Type } from '@nestjs/common';
import * as v from 'valibot';
import type { BulkheadRegistryOptions, CallOptions, CompartmentOptions } from '../core/model/options.js';
import {
  callback,
  flag,
  namedEntries,
  nonEmptyText,
  numeric,
  oneOf,
  optionsObject,
} from '../core/config/schema.js';
import { compartmentEntries, compartmentSchema, registryEntries } from '../core/config/settings.js';

/** Tells a call's tenant, priority, weight and cost. It runs after guards, and must be synchronous. */
export type Classifier = (context: ExecutionContext) => CallOptions | undefined;

// oxlint-disable-next-line typescript/no-explicit-any -- it takes the arguments of whichever method it stands in for
export type Fallback = (this: any, ...argsThenError: any[]) => unknown;

/** The options of `@Bulkhead`. */
export interface BulkheadOptions extends CompartmentOptions {
  /** The compartment. Methods that give one name share it. Default: one of its own, named `Class.method`. */
  name?: string;
  /** A method's name or a function, called with `(...args, error)` in place of a refused call. Default: none. */
  fallback?: string | Fallback;
  /** The HTTP status of the fallback's answer. Default: the route's own for GET and HEAD, and else the refusal's. */
  fallbackStatus?: number;
  /** What it returns overrides the module's `classify`, key by key. Default: none. */
  classify?: Classifier;
  /** Says that a provider's method returns an Observable, where its return type does not. */
  returns?: 'observable';
}

export interface BulkheadModuleOptions extends BulkheadRegistryOptions {
  /** Guards routes by `'METHOD /path'`, or all others by `'*'`, with options, a compartment's name or `false`. */
  endpoints?: Record<string, CompartmentOptions | string | false>;
  /** Classifies the calls of every guarded handler. Default: none. */
  classify?: Classifier;
  /** Refuses an HTTP request before its body is read, where the refusal is certain. Default: false. */
  refuseBeforeBody?: boolean;
}

/** What `useClass` and `useExisting` provide. */
export interface BulkheadOptionsFactory {
  createBulkheadOptions(): BulkheadModuleOptions | Promise<BulkheadModuleOptions>;
}

/** Give one of `useFactory`, `useClass` and `useExisting`. */
export interface BulkheadModuleAsyncOptions extends Pick<ModuleMetadata, 'imports'> {
  useFactory?: FactoryProvider<BulkheadModuleOptions>['useFactory'];
  inject?: FactoryProvider['inject'];
  useClass?: Type<BulkheadOptionsFactory>;
  useExisting?: Type<BulkheadOptionsFactory>;
}

const isFallback = (input: unknown): boolean => typeof input === 'string' || typeof input === 'function';

export const decoratorSchema = optionsObject({
  ...compartmentEntries,
  name: v.optional(nonEmptyText),
  fallback: v.optional(v.custom<string | Fallback>(isFallback, "must be a method's name or a function")),
  fallbackStatus: v.optional(
    numeric(
      (status) => Number.isInteger(status) && status >= 200 && status < 600,
      'must be an HTTP status from 200 to 599',
    ),
  ),
  classify: v.optional(callback<Classifier>()),
  returns: v.optional(oneOf('observable')),
});

const nameOrOff = v.union([nonEmptyText, v.literal(false)], "must be options, a compartment's name or false");

export const moduleSchema = optionsObject({
  ...registryEntries,
  endpoints: v.optional(
    namedEntries(v.lazy((input) => (typeof input === 'object' ? compartmentSchema : nameOrOff))),
    {},
  ),
  classify: v.optional(callback<Classifier>()),
  refuseBeforeBody: v.optional(flag, false),
});

export type ModuleSettings = v.InferOutput<typeof moduleSchema>;
