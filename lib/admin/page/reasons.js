// Why calls were refused, in plain words and with the limit that refused them.
import { count, counted, quota } from './format.js';
import { lineageOf, reservedIn } from './tree.js';

const slots = (value) => counted(value, 'slot');

// Each continues "906 …".
const WORDS = {
  full: (compartment) => `over its limit of ${slotsOf(compartment)}`,
  'parent-full': ({ ancestors }) =>
    `over the limit of ${ancestors.map((parent) => `${parent.name}, ${slotsOf(parent)}`).join(', or of ')}`,
  'partition-full': (compartment) =>
    `over a tenant's limit${of(tenantLimits(compartment, 'maxConcurrentCalls', 'maxConcurrentCallsPerPartition'), slots)}`,
  'partition-quota-exhausted': (compartment) =>
    `over a tenant's quota${of(tenantLimits(compartment, 'quota', 'quotaPerPartition'), quota)}`,
  'quota-exhausted': (compartment) =>
    `over the quota${of(
      lineageOf(compartment).flatMap(({ limits }) => [limits.quota, limits.cluster?.quota]),
      quota,
    )}`,
  'cluster-full': (compartment) =>
    `over the cluster's limit${of(
      lineageOf(compartment).map(({ cluster }) => cluster?.limit),
      slots,
    )}`,
  'circuit-open': () => 'while the circuit was open after too many failures',
  'partition-circuit-open': () => "while a tenant's circuit was open after too many failures",
  paused: () => 'during a pause',
  'partition-paused': () => "during a tenant's pause",
  'store-unavailable': () => 'while the lease store was down',
  'event-loop-busy': () => 'over its share of the CPU',
  'deadline-exceeded': () => 'past their deadline before they could start',
  'too-large': () => 'with a weight or cost that can never fit',
  closed: () => 'during shutdown',
};

// The most frequent first. A newer deploy in the fleet may know a reason that this page does not.
export function reasonsOf(compartment) {
  return Object.entries(compartment.recent.rejectedBy)
    .sort((a, b) => b[1] - a[1])
    .map(([reason, calls]) => `${count(calls)} ${WORDS[reason]?.(compartment) ?? reason}`);
}

function slotsOf(compartment) {
  const { maxConcurrentCalls, limit, processes } = compartment;
  const reserved = reservedIn(compartment);
  const each = processes > 1 ? `${slots(maxConcurrentCalls)} a process` : slots(limit);
  return reserved ? `${each} (${count(reserved)} reserved)` : each;
}

// Those of the tenants that were refused, since a plan or an override may set them.
function tenantLimits(compartment, key, clusterKey) {
  return lineageOf(compartment).flatMap(({ refusedPartitions = [], limits }) => [
    ...(refusedPartitions.length ? refusedPartitions : [limits.partitions]).map((tenant) => tenant?.[key]),
    limits.cluster?.[clusterKey],
  ]);
}

function of(limits, format) {
  const known = [...new Set(limits.filter((limit) => limit !== undefined).map(format))];
  return known.length ? ` of ${known.slice(0, 3).join(' or ')}` : '';
}
