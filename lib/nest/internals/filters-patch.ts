import type { ExceptionFilter } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import { BaseExceptionFilterContext } from '@nestjs/core/exceptions/base-exception-filter-context.js';
import type { Method } from '../reflection.js';
import { unsupportedNest } from './unsupported.js';

interface BoundFilter {
  exceptionMetatypes: unknown[];
}

/** What we use of the class with which Nest gathers a handler's filters. */
interface FilterContext {
  container?: { getModules(): ModulesContainer };
  createContext: (
    this: FilterContext,
    instance: object,
    handler: Method,
    ...rest: unknown[]
  ) => BoundFilter[];
  createConcreteContext(filters: ExceptionFilter[]): BoundFilter[];
}

type FilterFactory = (instance: object, handler: Method) => ExceptionFilter;

const factories = new WeakMap<object, FilterFactory>();
let isPatched = false;

/** Gives each handler of the application one more filter, asked last. It replaces others that catch the same. */
export function addLastFilter(modules: ModulesContainer, create: FilterFactory): void {
  factories.set(modules, create);
  isPatched ||= patch();
  const probe = new BaseExceptionFilterContext({
    getModules: () => modules,
  } as never) as unknown as FilterContext;
  if (isPatched && probe.createContext({}, () => {}, 'none').length === 1) return;
  throw unsupportedNest(
    'BaseExceptionFilterContext.createContext',
    'callers would see a refusal as an internal error',
  );
}

function patch(): boolean {
  const prototype = BaseExceptionFilterContext.prototype as unknown as FilterContext;
  const { createContext } = prototype;
  const patched: FilterContext['createContext'] = function (instance, handler, ...rest) {
    const filters = createContext.call(this, instance, handler, ...rest);
    const create = this.container && factories.get(this.container.getModules());
    if (create === undefined) return filters;
    const [last] = this.createConcreteContext([create(instance, handler)]) as [BoundFilter];
    const isReplaced = ({ exceptionMetatypes }: BoundFilter): boolean =>
      exceptionMetatypes.some((caught) => last.exceptionMetatypes.includes(caught));
    // Nest asks the first filter last.
    return [last, ...filters.filter((filter) => !isReplaced(filter))];
  };
  return typeof createContext === 'function' && Reflect.set(prototype, 'createContext', patched);
}
