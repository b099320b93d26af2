import {
  Inject,
  Module,
  type DynamicModule,
  type FactoryProvider,
  type ModuleMetadata,
} from '@nestjs/common';
import { BulkheadConfigError } from '../core/model/config-error.js';
import type { BulkheadRegistry } from '../core/registry.js';
import { nonEmptyText, parseOptions } from '../core/config/schema.js';
import type { BulkheadRuntime } from '../nest/runtime/bulkhead-runtime.js';
import { REGISTRY, RUNTIME } from '../nest/tokens.js';
import type { WorkerBulkheadOptions } from './options.js';
import { WorkerBulkhead } from './worker-bulkhead.js';

/** Makes a pool's options from other providers, such as `ConfigService`. */
export type WorkerBulkheadAsyncOptions = Pick<ModuleMetadata, 'imports'> &
  Pick<FactoryProvider<WorkerBulkheadOptions>, 'inject' | 'useFactory'>;

/** The provider token of the pool that is registered for a compartment, for `overrideProvider` and `app.get`. */
export function getWorkersToken(compartment: string): string {
  return `WorkerBulkhead:${compartment}`;
}

/** Injects the `WorkerBulkhead` that is registered for a compartment. */
export function InjectWorkers(compartment: string): PropertyDecorator & ParameterDecorator {
  return Inject(getWorkersToken(compartment));
}

const OPTIONS = Symbol('WorkerBulkheadOptions');
const SHUTDOWN = Symbol('WorkerBulkheadShutdown');

/** Declares a pool of threads for a compartment of `BulkheadModule`, and stops it at shutdown. */
@Module({})
export class WorkerBulkheadModule {
  static register(compartment: string, options: WorkerBulkheadOptions): DynamicModule {
    return WorkerBulkheadModule.registerAsync(compartment, { useFactory: () => options });
  }

  static registerAsync(
    compartment: string,
    { imports, inject, useFactory }: WorkerBulkheadAsyncOptions,
  ): DynamicModule {
    parseOptions(nonEmptyText, compartment, "WorkerBulkheadModule's first argument, a compartment's name,");
    const token = getWorkersToken(compartment);
    return {
      module: WorkerBulkheadModule,
      global: true,
      imports,
      providers: [
        { provide: OPTIONS, inject, useFactory },
        {
          provide: token,
          inject: [OPTIONS, { token: REGISTRY, optional: true }],
          useFactory: (options: WorkerBulkheadOptions, registry?: BulkheadRegistry) =>
            new WorkerBulkhead(required(registry).get(compartment), options),
        },
        // The runtime is complete only once the registry exists.
        {
          provide: SHUTDOWN,
          inject: [token, { token: RUNTIME, optional: true }, { token: REGISTRY, optional: true }],
          useFactory: closeAtShutdown,
        },
      ],
      exports: [token],
    };
  }
}

function required(registry: BulkheadRegistry | undefined): BulkheadRegistry {
  if (registry !== undefined) return registry;
  throw new BulkheadConfigError(
    'WorkerBulkheadModule needs a compartment. Import BulkheadModule.forRoot() in the root module.',
  );
}

/**
 * The pool stays open for every module's hooks, under the registry's `shutdownTimeout`. A test may have replaced it
 * with a mock that has only `run`, and may have no `BulkheadModule`.
 */
function closeAtShutdown(pool: Partial<WorkerBulkhead>, runtime?: BulkheadRuntime): void {
  runtime?.shutdown?.onEnd(() => pool.close?.());
}
