import type { FleetConnection } from '../model/fleet-store.js';
import type { FleetCompartmentStatus, FleetStatus, ProcessStatus } from '../model/fleet.js';
import type { CompartmentStatus, PartitionUsage } from '../model/status.js';
import { rankTenants } from '../stats/tenant-usage.js';
import { withTimeout } from '../util/promises.js';
import { unavailable } from './state-sync.js';

/** Leaves time to add up the answers within half a second. */
export const ANSWER_TIMEOUT_MS = 400;
const BEST_TO_WORST: CompartmentStatus['state'][] = ['closed', 'available', 'saturated', 'circuit-open'];

/** Asks every process, and adds up what those say that answer in time. It never rejects. */
export async function gatherStatus(store: FleetConnection, own: ProcessStatus): Promise<FleetStatus> {
  const processes = new Map([[own.id, own]]);
  const asking = new AbortController();
  let alive: string[] | undefined;
  let cause: unknown = `It did not answer within ${ANSWER_TIMEOUT_MS} ms.`;
  const allAnswered = new Promise<void>((resolve, reject) => {
    const check = (): void => void (alive?.every((id) => processes.has(id)) && resolve());
    const onReport = (text: string): void => {
      const report = parseReport(text);
      if (report !== undefined) processes.set(report.id, report);
      check();
    };
    store.ask(onReport, asking.signal).then((ids) => ((alive = ids), check()), reject);
  });
  await withTimeout(allAnswered, ANSWER_TIMEOUT_MS, () => {}).catch((error: unknown) => (cause = error));
  asking.abort();

  const sorted = [...processes.values()].sort((a, b) => a.startedAt - b.startedAt || (a.id < b.id ? -1 : 1));
  return {
    ...(alive ? { store: 'up' } : { store: 'down', storeError: unavailable(cause).message }),
    processes: sorted,
    unanswered: alive?.filter((id) => !processes.has(id)) ?? [],
    compartments: sumByName(sorted),
  };
}

/** A process whose report cannot be read counts as one that did not answer. */
function parseReport(text: string): ProcessStatus | undefined {
  try {
    const report = JSON.parse(text) as ProcessStatus;
    const isWhole = Object.values(report.compartments).every(
      ({ totals, rejectedBy }) => totals && rejectedBy,
    );
    return isWhole && typeof report.id === 'string' ? report : undefined;
  } catch {
    return undefined;
  }
}

function sumByName(processes: ProcessStatus[]): Record<string, FleetCompartmentStatus> {
  const byName = new Map<string, CompartmentStatus[]>();
  for (const { compartments } of processes) {
    for (const [name, status] of Object.entries(compartments)) {
      if (!byName.has(name)) byName.set(name, []);
      byName.get(name)!.push(status);
    }
  }
  return Object.fromEntries([...byName].map(([name, statuses]) => [name, sum(statuses)]));
}

function sum(statuses: CompartmentStatus[]): FleetCompartmentStatus {
  const total = (read: (status: CompartmentStatus) => number): number =>
    statuses.reduce((result, status) => result + read(status), 0);
  const rejectedBy: Record<string, number> = {};
  for (const status of statuses)
    for (const [reason, count] of Object.entries(status.rejectedBy))
      rejectedBy[reason] = (rejectedBy[reason] ?? 0) + count;
  return {
    processes: statuses.length,
    state: BEST_TO_WORST.findLast((state) => statuses.some((status) => status.state === state))!,
    limit: total(({ limit }) => limit),
    active: total(({ active }) => active),
    queued: total(({ queued }) => queued),
    totals: {
      admitted: total(({ totals }) => totals.admitted),
      rejected: total(({ totals }) => totals.rejected),
      cancelled: total(({ totals }) => totals.cancelled),
    },
    rejectedBy,
    ...rankTenants(statuses.flatMap(tenantsOf)),
  };
}

/** A tenant may be in both of a process's lists. */
function tenantsOf({ topPartitions = [], topPartitionsByTime = [] }: CompartmentStatus): PartitionUsage[] {
  const isListed = ({ partition }: PartitionUsage): boolean =>
    topPartitions.some((usage) => usage.partition === partition);
  return topPartitions.concat(topPartitionsByTime.filter((usage) => !isListed(usage)));
}
