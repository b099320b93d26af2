import {
  Inject,
  Module,
  type DynamicModule,
  type FactoryProvider,
  type ModuleMetadata,
  type OnApplicationShutdown,
} from '@nestjs/common';
import { BulkheadConfigError } from '../core/model/config-error.js';
import type { BulkheadRegistry } from '../core/registry.js';
import { nonEmptyText, parseOptions } from '../core/config/schema.js';
import { REGISTRY } from '../nest/tokens.js';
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
      // Nest shuts global modules down last, so other modules can use the pool in their own hooks.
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
        { provide: SHUTDOWN, inject: [token, { token: REGISTRY, optional: true }], useFactory: shutdownHook },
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

/** A test may have replaced the pool with a stand-in that has only `run`, and may have no registry. */
function shutdownHook(pool: Partial<WorkerBulkhead>, registry?: BulkheadRegistry): OnApplicationShutdown {
  return {
    async onApplicationShutdown() {
      // One shutdownTimeout covers every compartment and pool, whichever module Nest closes first.
      await registry?.close();
      await pool.close?.();
    },
  };
}
