import {
  ConfigurableModuleBuilder,
  Inject,
  Logger,
  Module,
  type ConfigurableModuleAsyncOptions,
  type DynamicModule,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
} from '@nestjs/common';
import type { ContextBulkhead } from '../context/index.js';
import { BulkheadConfigError } from '../core/model/config-error.js';
import type { BulkheadRegistry } from '../core/registry.js';
import { CONTEXT_BULKHEAD, REGISTRY } from '../nest/tokens.js';
import { BulkheadAdminServer } from './admin-server.js';
import type { BulkheadAdminOptions } from './options.js';

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<BulkheadAdminOptions>()
    .setClassMethodName('forRoot')
    .setFactoryMethodName('createBulkheadAdminOptions')
    .build();

/** Runs a `BulkheadAdminServer` for as long as the application runs. Import it beside `BulkheadModule`. */
@Module({
  providers: [
    {
      provide: BulkheadAdminServer,
      useFactory: createServer,
      inject: [
        { token: MODULE_OPTIONS_TOKEN, optional: true },
        { token: REGISTRY, optional: true },
        { token: CONTEXT_BULKHEAD, optional: true },
      ],
    },
  ],
  exports: [BulkheadAdminServer],
})
export class BulkheadAdminModule
  extends ConfigurableModuleClass
  implements OnApplicationBootstrap, OnApplicationShutdown
{
  @Inject(BulkheadAdminServer) private readonly server!: BulkheadAdminServer;

  /** With no options, the page is read-only, at `http://127.0.0.1:9470`. */
  static override forRoot(options: BulkheadAdminOptions = {}): DynamicModule {
    return super.forRoot(options);
  }

  /** Takes the options from `useFactory`, or from `createBulkheadAdminOptions()` of `useClass` or `useExisting`. */
  static override forRootAsync(
    options: ConfigurableModuleAsyncOptions<BulkheadAdminOptions, 'createBulkheadAdminOptions'>,
  ): DynamicModule {
    return super.forRootAsync(options);
  }

  async onApplicationBootstrap(): Promise<void> {
    await this.server.listen();
    if (this.server.url !== undefined) new Logger('Bulkhead').log(`The admin page is at ${this.server.url}`);
  }

  onApplicationShutdown(): Promise<void> {
    return this.server.close();
  }
}

function createServer(
  options?: BulkheadAdminOptions,
  registry?: BulkheadRegistry,
  context?: ContextBulkhead,
): BulkheadAdminServer {
  if (registry !== undefined) return new BulkheadAdminServer(registry, { context, ...options });
  throw new BulkheadConfigError(
    'BulkheadAdminModule needs BulkheadModule.forRoot(). Import both in the root module.',
  );
}
