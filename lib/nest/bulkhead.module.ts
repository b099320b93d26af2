import {
  Inject,
  Module,
  type DynamicModule,
  type OnApplicationShutdown,
  type OnModuleInit,
  type Provider,
} from '@nestjs/common';
import { ApplicationConfig, ModuleRef, ModulesContainer } from '@nestjs/core';
import { BulkheadConfigError } from '../core/model/config-error.js';
import { BulkheadRegistry } from '../core/registry.js';
import { BulkheadFilter } from './bulkhead.filter.js';
import { checkPipesPatch } from './internals/pipes-patch.js';
import { ChangeLog } from './runtime/change-log.js';
import { BulkheadRuntime } from './runtime/bulkhead-runtime.js';
import { compartmentProviders } from './decorators/inject-compartment.decorator.js';
import type { BulkheadModuleAsyncOptions, BulkheadModuleOptions, BulkheadOptionsFactory } from './options.js';
import { Container } from './discovery/container.js';
import { Startup } from './discovery/startup.js';
import { RUNTIME, REGISTRY } from './tokens.js';
import { GracefulShutdown } from './shutdown/graceful-shutdown.js';
import { connectTransports } from './transports/connect.js';

const OPTIONS = Symbol('BulkheadModuleOptions');

/** Gives an application its `BulkheadRegistry` and turns its `@Bulkhead`s on. Import it once; it is global. */
@Module({})
export class BulkheadModule implements OnModuleInit, OnApplicationShutdown {
  @Inject(Startup) private readonly startup!: Startup;
  @Inject(RUNTIME) private readonly runtime!: BulkheadRuntime;

  static forRoot(options: BulkheadModuleOptions = {}): DynamicModule {
    return rootModule([{ provide: OPTIONS, useValue: options }]);
  }

  static forRootAsync({ imports, ...source }: BulkheadModuleAsyncOptions): DynamicModule {
    return rootModule(optionsProviders(source), imports);
  }

  onModuleInit(): void {
    this.startup.finish();
  }

  async onApplicationShutdown(): Promise<void> {
    await this.runtime.shutdown!.close();
    await this.runtime.events?.close();
  }
}

function rootModule(optionsSource: Provider[], imports: DynamicModule['imports'] = []): DynamicModule {
  // Listed only when Nest scans the module: a class that injects a compartment may be loaded after `forRoot` is called.
  return {
    module: BulkheadModule,
    global: true,
    imports,
    get providers(): Provider[] {
      return [
        ...optionsSource,
        { provide: RUNTIME, useFactory: () => new BulkheadRuntime() },
        {
          provide: Startup,
          useFactory: start,
          inject: [OPTIONS, RUNTIME, ModulesContainer, ApplicationConfig, ModuleRef],
        },
        { provide: REGISTRY, useFactory: ({ registry }: Startup) => registry, inject: [Startup] },
        { provide: BulkheadRegistry, useExisting: REGISTRY },
        ...compartmentProviders(),
      ];
    },
    get exports(): DynamicModule['exports'] {
      return [RUNTIME, REGISTRY, BulkheadRegistry, ...compartmentProviders().map(({ provide }) => provide)];
    },
  };
}

async function start(
  options: BulkheadModuleOptions,
  runtime: BulkheadRuntime,
  modules: ModulesContainer,
  config: ApplicationConfig,
  moduleRef: ModuleRef,
): Promise<Startup> {
  const container = new Container(modules);
  if (container.countModules(BulkheadModule) > 1) {
    throw new BulkheadConfigError(
      'BulkheadModule is imported more than once. It is global: keep one forRoot, in the root module.',
    );
  }
  const startup = new Startup(options, runtime, container);
  // Nest asks the last filter first, so as an APP_FILTER ours could come before the user's.
  config.getGlobalFilters().unshift(new BulkheadFilter(moduleRef));
  new ChangeLog(startup.registry).start();
  runtime.shutdown = new GracefulShutdown(startup.registry, modules, moduleRef);
  await connectTransports(container.knownClasses, runtime, modules, moduleRef);
  await checkPipesPatch();
  return startup;
}

function optionsProviders({
  useFactory,
  inject,
  useClass,
  useExisting,
}: BulkheadModuleAsyncOptions): Provider[] {
  if (useFactory) return [{ provide: OPTIONS, useFactory, inject }];
  const source = useClass ?? useExisting;
  if (source === undefined)
    throw new BulkheadConfigError('forRootAsync needs one of useFactory, useClass and useExisting.');
  const create = (factory: BulkheadOptionsFactory): unknown => {
    if (typeof factory.createBulkheadOptions === 'function') return factory.createBulkheadOptions();
    throw new BulkheadConfigError(
      `${source.name} was given to forRootAsync, but has no createBulkheadOptions method. Add one.`,
    );
  };
  return [...(useClass ? [useClass] : []), { provide: OPTIONS, useFactory: create, inject: [source] }];
}
