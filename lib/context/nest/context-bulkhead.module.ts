import {
  ConfigurableModuleBuilder,
  Global,
  Module,
  type ConfigurableModuleAsyncOptions,
  type DynamicModule,
  type OnApplicationShutdown,
  type OnModuleInit,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { ContextBulkhead } from '../context-bulkhead.js';
import type { ContextBulkheadOptions } from '../options.js';
import { Container } from '../../nest/internals/container.js';
import { CONTEXT_BULKHEAD } from '../../nest/tokens.js';
import { bindContext, runningContexts } from './context-binding.js';

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<ContextBulkheadOptions>()
    .setClassMethodName('forRoot')
    .setFactoryMethodName('createContextBulkheadOptions')
    .build();

/** Provides one `ContextBulkhead` to the whole application, and to its `@CapToolOutput` methods. */
@Global()
@Module({
  providers: [
    {
      provide: ContextBulkhead,
      inject: [MODULE_OPTIONS_TOKEN],
      useFactory: (options: ContextBulkheadOptions) => new ContextBulkhead(options),
    },
    { provide: CONTEXT_BULKHEAD, useExisting: ContextBulkhead },
  ],
  exports: [ContextBulkhead, CONTEXT_BULKHEAD],
})
export class ContextBulkheadModule
  extends ConfigurableModuleClass
  implements OnModuleInit, OnApplicationShutdown
{
  private readonly container: Container;

  /** Takes the options of `ContextBulkhead`. */
  static override forRoot(options: ContextBulkheadOptions = {}): DynamicModule {
    return super.forRoot(options);
  }

  /** Takes them from `useFactory`, or from `createContextBulkheadOptions()` of `useClass` or `useExisting`. */
  static override forRootAsync(
    options: ConfigurableModuleAsyncOptions<ContextBulkheadOptions, 'createContextBulkheadOptions'>,
  ): DynamicModule {
    return super.forRootAsync(options);
  }

  constructor(
    modules: ModulesContainer,
    private readonly context: ContextBulkhead,
  ) {
    super();
    runningContexts.add(context);
    this.container = new Container(modules);
  }

  /** Nest injects no property into what `useFactory` and `useValue` provide. */
  onModuleInit(): void {
    for (const instance of this.container.instances) bindContext(instance, this.context);
  }

  onApplicationShutdown(): void {
    runningContexts.delete(this.context);
  }
}
