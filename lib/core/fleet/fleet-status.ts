import type { FleetConnection } from '../model/fleet-store.js';
import type { FleetStatus, ProcessStatus } from '../model/fleet.js';
import { withTimeout } from '../util/promises.js';
import { CompartmentSum } from './compartment-sum.js';
import { decodeReport } from './report-format.js';
import { unavailable } from './state-sync.js';

/** So that even a busy process has its answer within half a second. */
export const ANSWER_TIMEOUT_MS = 400;

/** Asks every process, and adds up each answer as it comes. It never rejects. */
export async function gatherStatus(store: FleetConnection, own: ProcessStatus): Promise<FleetStatus> {
  const processes = new Map<string, ProcessStatus>();
  const sums = new Map<string, CompartmentSum>();
  const add = (report: ProcessStatus | undefined): void => {
    if (report === undefined || processes.has(report.id)) return;
    processes.set(report.id, report);
    for (const [name, status] of Object.entries(report.compartments)) {
      if (!sums.has(name)) sums.set(name, new CompartmentSum());
      sums.get(name)!.add(status);
    }
  };
  add(own);

  const asking = new AbortController();
  let alive: string[] | undefined;
  let cause: unknown = `It did not answer within ${ANSWER_TIMEOUT_MS} ms.`;
  const allAnswered = new Promise<void>((resolve, reject) => {
    const check = (): void => {
      if (alive?.every((id) => processes.has(id))) resolve();
    };
    const onReport = (text: string): void => {
      add(decodeReport(text));
      check();
    };
    store.ask(onReport, asking.signal).then((ids) => ((alive = ids), check()), reject);
  });
  await withTimeout(allAnswered, ANSWER_TIMEOUT_MS, () => {}).catch((error: unknown) => (cause = error));
  asking.abort();

  return {
    ...(alive ? { store: 'up' } : { store: 'down', storeError: unavailable(cause).message }),
    processes: [...processes.values()].sort((a, b) => a.startedAt - b.startedAt || (a.id < b.id ? -1 : 1)),
    unanswered: alive?.filter((id) => !processes.has(id)) ?? [],
    compartments: Object.fromEntries([...sums].map(([name, sum]) => [name, sum.status])),
  };
}
