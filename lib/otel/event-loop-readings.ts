import type { Meter } from '@opentelemetry/api';
import type { EventLoopStatus } from '../core/model/status.js';
import type { BulkheadRegistry } from '../core/registry.js';
import { observe, type Reading } from './readings.js';

const READINGS: Reading<EventLoopStatus>[] = [
  {
    name: 'bulkhead.event_loop.delay.seconds',
    kind: 'gauge',
    unit: 's',
    description: 'How late timers fire.',
    read: ({ delayMs }, report) => report(delayMs / 1000),
  },
  {
    name: 'bulkhead.event_loop.utilization',
    kind: 'gauge',
    unit: '{loop}',
    description: 'How busy the event loop is, from 0 to 1.',
    read: ({ utilization }, report) => report(utilization),
  },
  {
    name: 'bulkhead.event_loop.unattributed',
    kind: 'gauge',
    unit: '{loop}',
    description: 'The part of the event loop that no compartment was charged for.',
    read: ({ unattributed }, report) => report(unattributed),
  },
];

/** Reports the process's event loop, if the registry watches it. Returns what ends that. */
export function observeEventLoop(meter: Meter, registry: BulkheadRegistry): () => void {
  return observe(meter, READINGS, () => {
    const status = registry.eventLoopStatus();
    return status === undefined ? [] : [[{}, status]];
  });
}
