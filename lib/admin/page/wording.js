// Puts a compartment's status into words, for both its row and its dialog.
import { age, count, joined, percent, setLongText, setText, sum } from './view.js';

// The tone 'bad' or 'warn' means that it needs attention.
export function stateOf({ state, mode, circuit, cluster, cpu, maxConcurrentCalls, saturatedForMs, recent }) {
  const refuses = recent.rejectedPerSecond > 0;
  if (state === 'closed') return { tone: 'off', label: 'Closed' };
  if (mode === 'disabled') return { tone: 'off', label: 'Disabled' };
  if (mode === 'observe')
    return refuses ? { tone: 'warn', label: 'Observing, would refuse' } : { tone: 'off', label: 'Observing' };
  if (maxConcurrentCalls === 0) return { tone: 'warn', label: 'Paused' };
  if (state === 'circuit-open') return { tone: 'bad', label: 'Circuit open' };
  if (cluster?.store === 'down') return { tone: 'bad', label: 'Lease store down' };
  if (cpu?.paced) return { tone: 'bad', label: 'Held back for CPU' };
  if (state === 'saturated')
    return {
      tone: 'bad',
      label: saturatedForMs < 1000 ? 'Saturated' : `Saturated for ${age(saturatedForMs)}`,
    };
  if (circuit === 'half-open') return { tone: 'warn', label: 'Circuit half-open' };
  return refuses ? { tone: 'warn', label: 'Refused calls just now' } : { tone: 'good', label: 'Available' };
}

export const isTroubled = (status) => ['bad', 'warn'].includes(stateOf(status).tone);

export function limitNotes({
  limit,
  maxConcurrentCalls,
  configuredCalls,
  reservedCalls,
  quotaAvailable,
  cluster,
}) {
  return joined([
    maxConcurrentCalls !== configuredCalls && `resized from ${count(configuredCalls)}`,
    limit < maxConcurrentCalls && `adapted down from ${count(maxConcurrentCalls)}`,
    reservedCalls && `${count(reservedCalls)} reserved`,
    quotaAvailable !== undefined && `${count(quotaAvailable)} quota left`,
    cluster && `cluster limit ${count(cluster.limit)}`,
  ]);
}

export function cpuOf({ cpu }) {
  if (cpu === undefined) return '';
  const perCall = cpu.msPerCall < 10 ? `${count(cpu.msPerCall)} ms` : age(cpu.msPerCall);
  return `${percent(cpu.utilization)} CPU · ${perCall} a call`;
}

export function eventLoopOf({ eventLoop }) {
  return eventLoop
    ? `Event loop ${percent(eventLoop.utilization)} busy · ${age(eventLoop.delayMs)} late`
    : '';
}

export function reasonsOf({ mode, wouldReject, recent }) {
  const total = sum(recent.rejected);
  if (mode === 'observe' && wouldReject) return total ? `${count(total)} if enforced` : '';
  const reasons = Object.entries(recent.rejectedBy).sort((a, b) => b[1] - a[1]);
  return joined(reasons.map(([reason, calls]) => `${count(calls)} ${reason}`));
}

// Keyed by rank, since tenants come and go with every refresh.
export function showTenants(list, partitions) {
  list([...partitions.entries()], (fields, { partition, active, queued }) => {
    setLongText(fields.key, partition ?? 'no tenant');
    fields.key.classList.toggle('unnamed', partition === null);
    setText(fields.load, count(active) + (queued ? ` + ${count(queued)} waiting` : ''));
  });
}
