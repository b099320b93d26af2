import {
  ConfigurableModuleBuilder,
  Module,
  type ConfigurableModuleAsyncOptions,
  type DynamicModule,
} from '@nestjs/common';
import type { ContextBulkhead } from '../context/index.js';
import { BulkheadConfigError } from '../core/model/config-error.js';
import type { BulkheadRegistry } from '../core/registry.js';
import { CONTEXT_BULKHEAD, REGISTRY } from '../nest/tokens.js';
import { BulkheadMetrics, type BulkheadMetricsOptions } from './bulkhead-metrics.js';

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<BulkheadMetricsOptions>()
    .setClassMethodName('forRoot')
    .setFactoryMethodName('createBulkheadMetricsOptions')
    .build();

/** Reports the application's bulkheads to OpenTelemetry. Import it once, beside `BulkheadModule`. */
@Module({
  providers: [
    {
      provide: BulkheadMetrics,
      useFactory: createMetrics,
      inject: [
        { token: MODULE_OPTIONS_TOKEN, optional: true },
        { token: REGISTRY, optional: true },
        { token: CONTEXT_BULKHEAD, optional: true },
      ],
    },
  ],
})
export class BulkheadMetricsModule extends ConfigurableModuleClass {
  /** With no options, it reports to the global `MeterProvider`. */
  static override forRoot(options: BulkheadMetricsOptions = {}): DynamicModule {
    return super.forRoot(options);
  }

  /** Takes the options from `useFactory`, or from `createBulkheadMetricsOptions()` of `useClass` or `useExisting`. */
  static override forRootAsync(
    options: ConfigurableModuleAsyncOptions<BulkheadMetricsOptions, 'createBulkheadMetricsOptions'>,
  ): DynamicModule {
    return super.forRootAsync(options);
  }
}

function createMetrics(
  options?: BulkheadMetricsOptions,
  registry?: BulkheadRegistry,
  context?: ContextBulkhead,
): BulkheadMetrics {
  if (registry !== undefined) return new BulkheadMetrics(registry, { context, ...options });
  throw new BulkheadConfigError(
    'BulkheadMetricsModule needs BulkheadModule.forRoot(). Import both in the root module.',
  );
}
