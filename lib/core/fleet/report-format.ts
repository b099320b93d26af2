// Format 1 of a report: a `ProcessStatus` as JSON. Lists of tenants would be most of it, so each is one flat array.
import type { ProcessStatus } from '../model/fleet.js';
import type { PartitionUsage } from '../model/status.js';

const LISTS = ['topPartitions', 'topPartitionsByTime'] as const;

/** It changes `status`. */
export function encodeReport(status: ProcessStatus): string {
  for (const compartment of Object.values(status.compartments))
    for (const list of LISTS) (compartment[list] as unknown) = flatten(compartment[list] ?? []);
  return JSON.stringify(status);
}

/** Undefined for a report that cannot be read, whose process then counts as one that did not answer. */
export function decodeReport(text: string): ProcessStatus | undefined {
  try {
    const status = JSON.parse(text) as ProcessStatus;
    for (const compartment of Object.values(status.compartments)) {
      if (!compartment.totals || !compartment.rejectedBy) return undefined;
      for (const list of LISTS) compartment[list] = unflatten(compartment[list]!);
    }
    return status;
  } catch {
    return undefined;
  }
}

function flatten(usages: PartitionUsage[]): unknown[] {
  const flat: unknown[] = [];
  for (const { partition, calls, rejected, slotMs } of usages) flat.push(partition, calls, rejected, slotMs);
  return flat;
}

function unflatten(flat: unknown[]): PartitionUsage[] {
  const usages = [];
  for (let i = 0; i < flat.length; i += 4)
    usages.push({ partition: flat[i], calls: flat[i + 1], rejected: flat[i + 2], slotMs: flat[i + 3] });
  return usages as PartitionUsage[];
}
