import type { ProcessStatus } from '../core/model/fleet.js';
import type { CompartmentReport } from '../core/model/report.js';
import type { BulkheadRegistry } from '../core/registry.js';
import { mergeReports } from './merge-reports.js';

/** What `GET /fleet` tells: the fleet's compartments, or with `picked` those of that process, if it has answered. */
export async function viewFleet({ fleet }: BulkheadRegistry, picked: string | null): Promise<object> {
  const [status, overrides] = await Promise.all([fleet.status(), fleet.overrides()]);
  const one = status.processes.find(({ id }) => id === picked);
  const compartments = Object.keys((one ?? status).compartments).map((name) => {
    const merged = mergeReports(reportsOf(name, one ? [one] : status.processes));
    return [name, { ...merged, ...(one ? undefined : status.compartments[name]) }] as const;
  });
  return {
    ...status,
    now: Date.now(),
    processId: fleet.processId,
    picked: one?.id,
    processes: status.processes.map(summaryOf),
    compartments: Object.fromEntries(compartments),
    overrides,
  };
}

function reportsOf(name: string, processes: ProcessStatus[]): CompartmentReport[] {
  return processes.flatMap(({ compartments }) =>
    Object.hasOwn(compartments, name) ? compartments[name]! : [],
  );
}

/** Without its compartments, which for a large fleet come to megabytes. */
function summaryOf({ compartments, ...process }: ProcessStatus): object {
  const reports = Object.entries(compartments);
  return {
    ...process,
    rejectedPerSecond: reports.reduce(
      (sum, [, { mode, recent }]) => sum + (mode === 'enforce' ? recent.rejectedPerSecond : 0),
      0,
    ),
    resized: reports.flatMap(([compartment, { resizedTo }]) =>
      resizedTo === undefined ? [] : { compartment, maxConcurrentCalls: resizedTo },
    ),
  };
}
