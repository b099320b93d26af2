import * as v from 'valibot';
import type { ContextBulkhead } from '../context/index.js';
import { observe } from '../core/extension.js';
import type { BulkheadRegistry } from '../core/registry.js';
import type { MetricsBackend } from './backend.js';
import { CallInstruments } from './call-instruments.js';
import { compartmentReadings } from './compartment-readings.js';
import { contextReadings } from './context-readings.js';
import { eventLoopReadings } from './event-loop-readings.js';

export const contextOption = v.optional(
  v.custom<ContextBulkhead>(
    (input) => typeof (input as ContextBulkhead | null)?.status === 'function',
    'must be a ContextBulkhead',
  ),
);

/** Gives a backend every metric of a registry, and of a context bulkhead. Returns what ends that. */
export function reportMetrics(
  backend: MetricsBackend,
  registry: BulkheadRegistry,
  context: ContextBulkhead | undefined,
): () => void {
  const calls = new CallInstruments(backend);
  const beforeCollection = (): void => {
    calls.flushHolds();
    calls.startSeries(registry.names, registry.eventLoopStatus() !== undefined);
  };
  const stops = [
    backend.observe(compartmentReadings(registry, beforeCollection)),
    backend.observe(eventLoopReadings(registry)),
    context && backend.observe(contextReadings(context)),
    observe(registry, {
      onHeld: (compartment, heldMs) => calls.noteHold(compartment, heldMs),
      onSlowPathCall: (event) => calls.noteSlowPathCall(event),
      onChange: (event) => {
        if (event.type === 'event-loop-blocked') calls.noteBlock(event.compartment);
      },
    }),
  ];
  return () => stops.forEach((stop) => stop?.());
}
