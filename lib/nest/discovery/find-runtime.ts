import type { INestApplicationContext } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { Container } from '../internals/container.js';
import type { BulkheadRuntime } from '../runtime/bulkhead-runtime.js';
import { RUNTIME } from '../tokens.js';

/** Undefined if the application has neither `BulkheadModule` nor an instance of a decorated class. */
export function runtimeIn(app: INestApplicationContext): BulkheadRuntime | undefined {
  const { instances } = new Container(app.get(ModulesContainer)) as { instances: (Holder | undefined)[] };
  // Without the module no provider is the runtime, but each guarded instance holds it.
  return [...instances, ...instances.map((instance) => instance?.[RUNTIME])].find(
    (found): found is BulkheadRuntime => found?.isRuntime === true,
  );
}

interface Holder {
  isRuntime?: unknown;
  [RUNTIME]?: Holder;
}
