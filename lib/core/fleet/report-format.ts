// Format 2 of a report: a `ProcessStatus` as JSON. Keys and tenants' names would be most of it, so each compartment is
// a `Row`, and each tenant is named once. A later release may add fields, which travel in a row's `rest`.
import type { ProcessStatus } from '../model/fleet.js';
import type { CompartmentReport } from '../model/report.js';
import type { PartitionUsage } from '../model/status.js';

const FORMAT = 2;

const COLUMNS = [
  'state',
  'mode',
  'limit',
  'active',
  'available',
  'queued',
  'maxConcurrentCalls',
  'maxQueuedCalls',
  'saturatedForMs',
  'oldestCallMs',
  'configuredCalls',
  'callsIn15Minutes',
] as const;

/** Each list has four numbers for a tenant: its index in `tenants`, its calls, its rejections and its slot time. */
type Row = [name: string, columns: unknown[], byCalls: number[], byTime: number[], rest: object];

interface Report extends Omit<ProcessStatus, 'compartments'> {
  format: number;
  tenants: string[];
  rows: Row[];
}

/** It changes `compartments`. */
export function encodeReport({ compartments, ...process }: ProcessStatus): string {
  const tenants = new Map<string, number>();
  const rows = Object.entries(compartments).map(([name, report]): Row => {
    const columns = COLUMNS.map((key) => takeOut(report, key));
    const byCalls = flatten(takeOut(report, 'topPartitions'), tenants);
    const byTime = flatten(takeOut(report, 'topPartitionsByTime'), tenants);
    return [name, columns, byCalls, byTime, report];
  });
  return JSON.stringify({ ...process, format: FORMAT, tenants: [...tenants.keys()], rows } satisfies Report);
}

/** Undefined for a report that cannot be read, whose process then counts as one that did not answer. */
export function decodeReport(text: string): ProcessStatus | undefined {
  try {
    const { format, tenants, rows, ...process } = JSON.parse(text) as Report;
    if (format !== FORMAT) return undefined;
    return { ...process, compartments: Object.fromEntries(rows.map((row) => decodeRow(row, tenants))) };
  } catch {
    return undefined;
  }
}

function decodeRow(
  [name, columns, byCalls, byTime, rest]: Row,
  tenants: string[],
): [string, CompartmentReport] {
  const report = rest as CompartmentReport;
  if (!report.totals || !report.rejectedBy) throw new Error('The row is incomplete.');
  COLUMNS.forEach((key, index) => ((report[key] as unknown) = columns[index]));
  report.topPartitions = unflatten(byCalls, tenants);
  report.topPartitionsByTime = unflatten(byTime, tenants);
  return [name, report];
}

/** JSON leaves out what is undefined, and `delete` would make the object slow. */
function takeOut<Key extends keyof CompartmentReport>(
  report: CompartmentReport,
  key: Key,
): CompartmentReport[Key] {
  const value = report[key];
  (report[key] as unknown) = undefined;
  return value;
}

function flatten(usages: PartitionUsage[] = [], tenants: Map<string, number>): number[] {
  const flat: number[] = [];
  for (const { partition, calls, rejected, slotMs } of usages) {
    const index = tenants.get(partition) ?? tenants.set(partition, tenants.size).size - 1;
    flat.push(index, calls, rejected, slotMs);
  }
  return flat;
}

function unflatten(flat: number[], tenants: string[]): PartitionUsage[] {
  const usages = [];
  for (let i = 0; i < flat.length; i += 4)
    usages.push({
      partition: tenants[flat[i]!],
      calls: flat[i + 1],
      rejected: flat[i + 2],
      slotMs: flat[i + 3],
    });
  return usages as PartitionUsage[];
}
