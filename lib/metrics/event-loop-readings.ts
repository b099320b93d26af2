import type { EventLoopStatus } from '../core/model/status.js';
import type { BulkheadRegistry } from '../core/registry.js';
import type { Reading, ReadingGroup } from './backend.js';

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

/** The process's event loop, if the registry watches it. */
export function eventLoopReadings(registry: BulkheadRegistry): ReadingGroup<EventLoopStatus> {
  return {
    readings: READINGS,
    labels: [],
    subjects() {
      const status = registry.eventLoopStatus();
      return status === undefined ? [] : [[{}, status]];
    },
  };
}
