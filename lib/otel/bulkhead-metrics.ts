import { createNoopMeter, metrics, type MeterProvider } from '@opentelemetry/api';
import { Subscription } from 'rxjs';
import * as v from 'valibot';
import type { ContextBulkhead } from '../context/index.js';
import { observe } from '../core/extension.js';
import type { BulkheadRegistry } from '../core/registry.js';
import { optionsObject, parseOptions } from '../core/config/schema.js';
import { CallInstruments } from './call-instruments.js';
import { observeCompartments } from './compartment-readings.js';
import { observeContext } from './context-readings.js';
import { observeEventLoop } from './event-loop-readings.js';
import { noteOnSpan } from './span-events.js';

/** Where metrics go, and what they cover besides the compartments. */
export interface BulkheadMetricsOptions {
  /** Default: the global one, which may be registered later. */
  meterProvider?: MeterProvider;
  /** Adds its tools and agents. Default: the application's own under Nest, and otherwise none. */
  context?: ContextBulkhead;
}

const PROVIDER_CHECK_MS = 250;

const withMethod = <T>(method: keyof T, message: string): v.GenericSchema<unknown, T> =>
  v.custom<T>((input) => typeof (input as T | null)?.[method] === 'function', message);

const schema = optionsObject({
  meterProvider: v.optional(withMethod<MeterProvider>('getMeter', 'must be an OpenTelemetry MeterProvider')),
  context: v.optional(withMethod<ContextBulkhead>('status', 'must be a ContextBulkhead')),
});

/** Reports a registry through the OpenTelemetry API, as metrics and span events, until the registry closes. */
export class BulkheadMetrics {
  private readonly running = new Subscription();
  private calls: CallInstruments | undefined;

  constructor(registry: BulkheadRegistry, options: BulkheadMetricsOptions = {}) {
    const { meterProvider, context } = parseOptions(schema, options, 'metrics');
    // Unlike a tracer, a meter that was taken before its provider was registered never records anything.
    const connect = (): void => {
      const meter = (meterProvider ?? metrics).getMeter('nestjs-bulkhead');
      if (meter === createNoopMeter()) return;
      clearInterval(timer);
      const calls = (this.calls = new CallInstruments(meter));
      this.running.add(observe(registry, { onHeld: calls.noteHold.bind(calls) }));
      const beforeCollection = (): void => {
        calls.flushHolds();
        calls.startSeries(registry.names, registry.eventLoopStatus() !== undefined);
      };
      this.running.add(observeCompartments(meter, registry, beforeCollection));
      this.running.add(observeEventLoop(meter, registry));
      if (context) this.running.add(observeContext(meter, context));
    };
    const timer = setInterval(connect, PROVIDER_CHECK_MS).unref();
    this.running.add(() => clearInterval(timer));
    connect();

    this.running.add(
      observe(registry, {
        onSlowPathCall: (event) => {
          this.calls?.noteSlowPathCall(event);
          noteOnSpan(event);
        },
        onChange: (event) => {
          if (event.type === 'event-loop-blocked') this.calls?.noteBlock(event.compartment);
        },
        onClose: () => this.close(),
      }),
    );
  }

  /** Stops early. The next collection still gets the final totals. */
  close(): void {
    this.running.unsubscribe();
  }
}
