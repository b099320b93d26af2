// What state a compartment is in, and which compartment is the cause of it.
import { age, count, counted, joined, percent, quota } from './format.js';
import { lineageOf, roomIn } from './tree.js';

// The tone, the label in a row, and how a sentence goes on after the name. The worst comes first.
const WORDS = {
  'circuit-open': ['bad', 'Circuit open', 'is failing, so its circuit is open'],
  'store-down': ['bad', 'Lease store down', 'cannot reach its lease store'],
  paced: ['bad', 'Held back for CPU', 'uses too much CPU and is held back'],
  stopped: ['bad', 'Stopped at 0 slots', 'is stopped at 0 slots'],
  reserved: ['bad', 'Only reserved slots left', 'has only reserved slots left'],
  'quota-spent': ['bad', 'Quota spent', 'has spent its quota'],
  saturated: ['bad', 'Saturated', 'is full'],
  paused: ['warn', 'Paused', 'is paused'],
  'half-open': ['warn', 'Circuit half-open', 'is testing whether it has recovered'],
  refusing: ['warn', 'Refused calls just now', 'is refusing calls'],
  'would-refuse': ['warn', 'Observing, would refuse', 'only observes, but would refuse calls'],
  available: ['good', 'Available'],
  observing: ['off', 'Observing'],
  disabled: ['off', 'Disabled'],
  closed: ['off', 'Closed'],
};
const STOPS_CHILDREN = ['circuit-open', 'store-down', 'stopped', 'quota-spent', 'paused'];

// `cause` is the compartment itself, or the ancestor that stops it. The lower the `rank`, the worse.
export function stateOf(compartment) {
  const { cause, condition } = causeOf(compartment);
  const [tone, own, says] = WORDS[condition];
  const label = joined([
    cause === compartment ? own : `Held back: ${cause.name} ${says}`,
    condition === 'paused' && `${age(cause.pausedForMs)} left`,
    isTroubled({ tone }) && cause.affected < cause.processes && whereOf(cause),
  ]);
  return { cause, condition, tone, label, says, rank: Object.keys(WORDS).indexOf(condition) };
}

export const isTroubled = ({ tone }) => tone === 'bad' || tone === 'warn';
export const whereOf = ({ affected, processes }) => `in ${affected} of ${processes} processes`;

function causeOf(compartment) {
  const own = { cause: compartment, condition: compartment.condition };
  if (own.condition === 'closed' || own.condition === 'disabled') return own;
  // From the top, since a child reports its parent's pause too.
  for (const cause of lineageOf(compartment).toReversed()) {
    if (STOPS_CHILDREN.includes(cause.condition)) return { cause, condition: cause.condition };
    // A parent may reserve all that it has, as long as no call is made on it.
    const isOnlyParent = cause === compartment && cause.children.length > 0;
    if (!isOnlyParent && roomIn(cause, compartment) === 0) return { cause, condition: 'reserved' };
  }
  const full = compartment.ancestors.find(({ condition }) => condition === 'saturated');
  const waitsForParent = own.condition === 'saturated' && compartment.available > 0 && full;
  return waitsForParent ? { cause: full, condition: 'saturated' } : own;
}

export function limitNotes(compartment) {
  const { limit, maxConcurrentCalls, configuredCalls, processes, limits, cluster } = compartment;
  const isAlike = limit === maxConcurrentCalls * processes;
  const left = (tokens, of) => `${count(Math.max(0, Math.floor(tokens)))} left of ${quota(of)}`;
  return joined([
    processes > 1 && (isAlike ? `${count(maxConcurrentCalls)} a process` : 'processes differ'),
    maxConcurrentCalls !== configuredCalls && `resized from ${count(configuredCalls)}`,
    processes === 1 && !isAlike && `adapted down from ${count(maxConcurrentCalls)}`,
    compartment.reservedCalls && `${count(compartment.reservedCalls)} reserved`,
    limits.partitions?.maxConcurrentCalls >= 0 &&
      `${counted(limits.partitions.maxConcurrentCalls, 'slot')} a tenant`,
    compartment.quotaAvailable !== undefined && `quota: ${left(compartment.quotaAvailable, limits.quota)}`,
    cluster?.limit !== undefined && `cluster limit ${count(cluster.limit)}`,
    limits.cluster?.quota &&
      cluster?.quotaAvailable !== undefined &&
      `cluster quota: ${left(cluster.quotaAvailable, limits.cluster.quota)}`,
    compartment.advice?.cpuBound && 'Use workers',
  ]);
}

export function cpuOf({ cpu }) {
  if (cpu === undefined) return '';
  const perCall = cpu.msPerCall < 10 ? `${count(cpu.msPerCall)} ms` : age(cpu.msPerCall);
  return `${percent(cpu.utilization)} CPU · ${perCall} a call`;
}
