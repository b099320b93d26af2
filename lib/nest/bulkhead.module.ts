import {
  Inject,
  Module,
  type DynamicModule,
  type NestModule,
  type OnModuleInit,
  type Provider,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { BulkheadConfigError } from '../core/model/config-error.js';
import { BulkheadRegistry } from '../core/registry.js';
import { compartmentProviders } from './decorators/inject-compartment.decorator.js';
import { Startup } from './discovery/startup.js';
import { Container } from './internals/container.js';
import type { BulkheadModuleAsyncOptions, BulkheadModuleOptions, BulkheadOptionsFactory } from './options.js';
import { BulkheadRuntime } from './runtime/bulkhead-runtime.js';
import { OPTIONS, REGISTRY, RUNTIME } from './tokens.js';

/** Gives an application its `BulkheadRegistry` and its options. Import it once; it is global. */
@Module({})
export class BulkheadModule implements NestModule, OnModuleInit {
  @Inject(Startup) private readonly startup!: Startup;

  static forRoot(options: BulkheadModuleOptions = {}): DynamicModule {
    return rootModule([{ provide: OPTIONS, useValue: options }]);
  }

  static forRootAsync({ imports, ...source }: BulkheadModuleAsyncOptions): DynamicModule {
    return rootModule(optionsProviders(source), imports);
  }

  configure(): void {
    this.startup.configureHttp();
  }

  onModuleInit(): void {
    this.startup.finish();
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
        { provide: Container, useFactory: containerOf, inject: [ModulesContainer] },
        { provide: RUNTIME, useFactory: (container) => new BulkheadRuntime(container), inject: [Container] },
        {
          provide: Startup,
          useFactory: (options, runtime, container) => new Startup(options, runtime, container),
          inject: [OPTIONS, RUNTIME, Container],
        },
        { provide: BulkheadRegistry, useFactory: (startup: Startup) => startup.start(), inject: [Startup] },
        // If a test overrides BulkheadRegistry, the factory above never runs, and this one starts with the override.
        {
          provide: REGISTRY,
          useFactory: (startup: Startup, registry: BulkheadRegistry) => startup.start(registry),
          inject: [Startup, BulkheadRegistry],
        },
        ...compartmentProviders(),
      ];
    },
    get exports(): DynamicModule['exports'] {
      return [RUNTIME, REGISTRY, BulkheadRegistry, ...compartmentProviders().map(({ provide }) => provide)];
    },
  };
}

function containerOf(modules: ModulesContainer): Container {
  const container = new Container(modules);
  if (container.countModules(BulkheadModule) > 1) {
    throw new BulkheadConfigError(
      'BulkheadModule is imported more than once. It is global: keep one forRoot, in the root module.',
    );
  }
  return container;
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
