import type { CompartmentReport } from '../core/model/report.js';
import { conditionOf, CONDITIONS, type Condition } from './condition.js';

/** One compartment over several processes. Figures are sums; limits and states are those of the worst process. */
export interface MergedReport extends CompartmentReport {
  processes: number;
  condition: Condition;
  /** How many processes are in that condition. */
  affected: number;
}

export function mergeReports(reports: CompartmentReport[]): MergedReport {
  const conditions = reports.map(conditionOf);
  const condition = CONDITIONS.find((each) => conditions.includes(each))!;
  const worst = reports[conditions.indexOf(condition)]!;
  const total = (read: (report: CompartmentReport) => number | undefined): number =>
    reports.reduce((sum, report) => sum + (read(report) ?? 0), 0);
  const steps = Math.max(...reports.map(({ recent }) => recent.rejected.length));
  return {
    ...worst,
    processes: reports.length,
    condition,
    affected: conditions.filter((each) => each === condition).length,
    limit: total(({ limit }) => limit),
    active: total(({ active }) => active),
    available: total(({ available }) => available),
    queued: total(({ queued }) => queued),
    wouldReject: worst.wouldReject && total(({ wouldReject }) => wouldReject),
    callsIn15Minutes: total(({ callsIn15Minutes }) => callsIn15Minutes),
    oldestCallMs: Math.max(...reports.map(({ oldestCallMs }) => oldestCallMs)),
    cluster: worst.cluster && { ...worst.cluster, quotaAvailable: lowestClusterQuota(reports) },
    trouble: latestTrouble(reports),
    recent: {
      admittedPerSecond: total(({ recent }) => recent.admittedPerSecond),
      rejectedPerSecond: total(({ recent }) => recent.rejectedPerSecond),
      rejected: Array.from({ length: steps }, (_, step) =>
        total(({ recent }) => recent.rejected.at(step - steps)),
      ),
      rejectedBy: sumByKey(reports.map(({ recent }) => recent.rejectedBy)),
    },
  };
}

/** All share one bucket, and the process that has heard of it last knows the lowest figure. */
function lowestClusterQuota(reports: CompartmentReport[]): number | undefined {
  const known = reports.flatMap(({ cluster }) => cluster?.quotaAvailable ?? []);
  return known.length > 0 ? Math.min(...known) : undefined;
}

/** The latest trouble, back to the start of any that overlaps it in another process. */
function latestTrouble(reports: CompartmentReport[]): CompartmentReport['trouble'] {
  const [latest, ...others] = reports
    .flatMap(({ trouble }) => trouble ?? [])
    .sort((a, b) => b.until - a.until);
  return others.reduce(
    (whole, { since, until }) => (until >= whole.since && since < whole.since ? { ...whole, since } : whole),
    latest!,
  );
}

function sumByKey(records: Record<string, number>[]): Record<string, number> {
  const sums: Record<string, number> = {};
  for (const [key, value] of records.flatMap(Object.entries<number>)) sums[key] = (sums[key] ?? 0) + value;
  return sums;
}
