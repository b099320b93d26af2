import type { Type } from '@nestjs/common';
import type { ModuleRef, ModulesContainer } from '@nestjs/core';
import { BulkheadFilter } from '../bulkhead.filter.js';
import { addLastFilter } from '../internals/filters-patch.js';

/**
 * Puts our filter behind all others, on each handler of this application. Global filters reach neither gateways nor
 * a hybrid application's microservices, and a filter on the class would come before the user's global ones.
 */
export function filterEveryHandler(modules: ModulesContainer, moduleRef: ModuleRef): void {
  addLastFilter(
    modules,
    (instance, handler) => new BulkheadFilter(moduleRef, instance.constructor as Type, handler),
  );
}
