import type { CompartmentReport } from '../core/model/report.js';

/** The worst comes first. */
export const CONDITIONS = [
  'circuit-open',
  'store-down',
  'paced',
  'stopped',
  'paused',
  'quota-spent',
  'saturated',
  'half-open',
  'refusing',
  'would-refuse',
  'available',
  'observing',
  'disabled',
  'closed',
] as const;

/** The one thing to say of a compartment in one process. */
export type Condition = (typeof CONDITIONS)[number];

export function conditionOf(report: CompartmentReport): Condition {
  const { state, mode, cluster, recent } = report;
  const refuses = recent.rejectedPerSecond > 0;
  if (state === 'closed') return 'closed';
  if (mode === 'disabled') return 'disabled';
  if (mode === 'observe') return refuses ? 'would-refuse' : 'observing';
  if (state === 'circuit-open') return 'circuit-open';
  if (cluster?.store === 'down') return 'store-down';
  if (report.cpu?.paced) return 'paced';
  if (report.maxConcurrentCalls === 0) return 'stopped';
  if (report.pausedForMs) return 'paused';
  if (isQuotaSpent(report)) return 'quota-spent';
  if (state === 'saturated') return 'saturated';
  if (report.circuit === 'half-open') return 'half-open';
  return refuses ? 'refusing' : 'available';
}

/** Calls that cost many tokens are held back while some are left. */
function isQuotaSpent({ quotaAvailable, cluster, limits, state, available }: CompartmentReport): boolean {
  const isHeldBack = state === 'saturated' && available > 0;
  const isSpent = (left = Infinity, tokens = 0): boolean => left < 1 || (isHeldBack && left < tokens / 2);
  return (
    isSpent(quotaAvailable, limits.quota?.tokens) ||
    isSpent(cluster?.quotaAvailable, limits.cluster?.quota?.tokens)
  );
}
