import { createNoopMeter, metrics, type MeterProvider } from '@opentelemetry/api';
import { Subscription } from 'rxjs';
import * as v from 'valibot';
import type { ContextBulkhead } from '../context/index.js';
import { observe } from '../core/extension.js';
import type { BulkheadRegistry } from '../core/registry.js';
import { optionsObject, parseOptions } from '../core/config/schema.js';
import { contextOption, reportMetrics } from '../metrics/index.js';
import { meterBackend } from './meter-backend.js';
import { noteOnSpan } from './span-events.js';

/** Where metrics go, and what they cover besides the compartments. */
export interface BulkheadMetricsOptions {
  /** Default: the global one, which may be registered later. */
  meterProvider?: MeterProvider;
  /** Adds its tools and agents. Default: the application's own under Nest, and otherwise none. */
  context?: ContextBulkhead;
}

const PROVIDER_CHECK_MS = 250;

const isMeterProvider = (input: unknown): boolean =>
  typeof (input as MeterProvider | null)?.getMeter === 'function';

const schema = optionsObject({
  meterProvider: v.optional(
    v.custom<MeterProvider>(isMeterProvider, 'must be an OpenTelemetry MeterProvider'),
  ),
  context: contextOption,
});

/** Reports a registry through the OpenTelemetry API, as metrics and span events, until the registry closes. */
export class BulkheadMetrics {
  private readonly running = new Subscription();

  constructor(registry: BulkheadRegistry, options: BulkheadMetricsOptions = {}) {
    const { meterProvider, context } = parseOptions(schema, options, 'metrics');
    // Unlike a tracer, a meter that was taken before its provider was registered never records anything.
    const connect = (): void => {
      const meter = (meterProvider ?? metrics).getMeter('nestjs-bulkhead');
      if (meter === createNoopMeter()) return;
      clearInterval(timer);
      this.running.add(reportMetrics(meterBackend(meter), registry, context));
    };
    const timer = setInterval(connect, PROVIDER_CHECK_MS).unref();
    this.running.add(() => clearInterval(timer));
    connect();
    this.running.add(observe(registry, { onSlowPathCall: noteOnSpan, onClose: () => this.close() }));
  }

  /** Stops early. The next collection still gets the final totals. */
  close(): void {
    this.running.unsubscribe();
  }
}
