import type { INestApplicationContext } from '@nestjs/common';
import { BulkheadConfigError } from '../core/model/config-error.js';
import type { BulkheadRegistry } from '../core/registry.js';
import { describeValue } from '../core/util/describe-value.js';
import { runtimeIn } from '../nest/discovery/find-runtime.js';

export function findRegistry(target: INestApplicationContext | BulkheadRegistry): BulkheadRegistry {
  // Not by instanceof: it may come from the other copy of the library (ESM or CommonJS).
  if ((target as BulkheadRegistry | undefined)?.tree !== undefined) return target as BulkheadRegistry;
  if (typeof target?.get !== 'function') {
    throw new BulkheadConfigError(
      `testBulkheads needs an application, a compiled testing module or a registry, but got ${describeValue(target)}.`,
    );
  }
  const registry = runtimeIn(target as INestApplicationContext)?.registry;
  if (registry !== undefined) return registry;
  throw new BulkheadConfigError(
    'testBulkheads found no bulkheads in this application. Import BulkheadModule.forRoot().',
  );
}
