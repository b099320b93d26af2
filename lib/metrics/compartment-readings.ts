import type { Compartment } from '../core/compartment.js';
import type { CircuitState } from '../core/model/events.js';
import { possibleReasonsOf } from '../core/extension.js';
import type { BulkheadRegistry } from '../core/registry.js';
import type { CompartmentStatus } from '../core/model/status.js';
import type { Reading, ReadingGroup } from './backend.js';

const CIRCUIT_STATES: CircuitState[] = ['closed', 'open', 'half-open'];

const READINGS: Reading<CompartmentStatus>[] = [
  {
    name: 'bulkhead.limit',
    kind: 'gauge',
    unit: '{slot}',
    description: 'The limit in force.',
    read: ({ limit }, report) => report(limit),
  },
  {
    name: 'bulkhead.active',
    kind: 'gauge',
    unit: '{slot}',
    description: 'Slots in use, those of child compartments included.',
    read: ({ active }, report) => report(active),
  },
  {
    name: 'bulkhead.queued',
    kind: 'gauge',
    unit: '{call}',
    description: 'Calls that wait.',
    read: ({ queued }, report) => report(queued),
  },
  {
    name: 'bulkhead.saturated.seconds',
    kind: 'gauge',
    unit: 's',
    description: 'How long the compartment has been saturated without a break.',
    read: ({ saturatedForMs }, report) => report(saturatedForMs / 1000),
  },
  {
    name: 'bulkhead.oldest_call.seconds',
    kind: 'gauge',
    unit: 's',
    description: 'The age of the oldest running call.',
    read: ({ oldestCallMs }, report) => report(oldestCallMs / 1000),
  },
  {
    name: 'bulkhead.advised_limit',
    kind: 'gauge',
    unit: '{slot}',
    description: "A limit for the normal peak of the compartment's own traffic.",
    read: ({ advice }, report) => report(advice?.maxConcurrentCalls),
  },
  {
    name: 'bulkhead.cpu.utilization',
    kind: 'gauge',
    unit: '{loop}',
    description: "The part of the event loop that the compartment's own calls use, from 0 to 1.",
    read: ({ cpu }, report) => report(cpu?.utilization),
  },
  {
    name: 'bulkhead.cpu.call.seconds',
    kind: 'gauge',
    unit: 's',
    description: 'The mean time on the event loop of one call.',
    read: ({ cpu }, report) => report(cpu && cpu.msPerCall / 1000),
  },
  {
    name: 'bulkhead.cpu.paced',
    kind: 'gauge',
    unit: '{state}',
    description: 'Is 1 while calls are held back for the event loop.',
    read: ({ cpu }, report) => report(cpu?.paced),
  },
  {
    name: 'bulkhead.cpu.bound',
    kind: 'gauge',
    unit: '{state}',
    description: 'Is 1 if the calls are bound by CPU, and belong on workers.',
    read: ({ cpu, advice }, report) => report(cpu && advice?.cpuBound === true),
  },
  {
    name: 'bulkhead.circuit',
    kind: 'gauge',
    unit: '{state}',
    description: 'Is 1 for the state that the circuit breaker is in, and 0 for the others.',
    labels: ['state'],
    read: ({ circuit }, report) =>
      CIRCUIT_STATES.forEach((state) => report(circuit && circuit === state, { state })),
  },
  {
    name: 'bulkhead.quota.available',
    kind: 'gauge',
    unit: '{token}',
    description: "Quota tokens left: of the local quota or the cluster's, whichever has fewer.",
    read: ({ quotaAvailable, cluster }, report) => {
      const tokens = [quotaAvailable, cluster?.quotaAvailable].filter((left) => left !== undefined);
      if (tokens.length > 0) report(Math.min(...tokens));
    },
  },
  {
    name: 'bulkhead.store.up',
    kind: 'gauge',
    unit: '{state}',
    description: 'Is 1 while the lease store of the cluster limit answers.',
    read: ({ cluster }, report) => report(cluster && cluster.store === 'up'),
  },
  {
    name: 'bulkhead.admitted',
    kind: 'counter',
    unit: '{call}',
    description: 'Calls that got a slot.',
    read: ({ totals }, report) => report(totals.admitted),
  },
  {
    name: 'bulkhead.rejected',
    kind: 'counter',
    unit: '{call}',
    description: 'Calls that were refused.',
    labels: ['reason'],
    read: ({ rejectedBy }, report) =>
      Object.entries(rejectedBy).forEach(([reason, calls]) => report(calls, { reason })),
  },
  {
    name: 'bulkhead.cancelled',
    kind: 'counter',
    unit: '{call}',
    description: 'Calls whose caller left before they got a slot.',
    read: ({ totals }, report) => report(totals.cancelled),
  },
  {
    name: 'bulkhead.would_reject',
    kind: 'counter',
    unit: '{call}',
    description: 'Calls that a compartment in observe mode would have refused.',
    read: ({ wouldReject }, report) => report(wouldReject),
  },
];

/** Every compartment that exists at each collection. */
export function compartmentReadings(
  registry: BulkheadRegistry,
  beforeCollection: () => void,
): ReadingGroup<CompartmentStatus> {
  return {
    readings: READINGS,
    labels: ['compartment'],
    subjects() {
      beforeCollection();
      return Object.entries(registry.status()).map(([compartment, status]) => [
        { compartment },
        { ...status, rejectedBy: { ...noRejections(registry.get(compartment)), ...status.rejectedBy } },
      ]);
    },
  };
}

/** Zero for each limit that applies: `rate()` cannot see the first burst of a series that did not exist before it. */
function noRejections(compartment: Compartment): CompartmentStatus['rejectedBy'] {
  return Object.fromEntries(possibleReasonsOf(compartment).map((reason) => [reason, 0]));
}
