import type { Advice, CpuStatus } from '../model/status.js';
import type { CompartmentNode } from './node.js';

/** Below this a call is cheaper than its trip to a thread. */
const MIN_CPU_BOUND_MS = 1;

/** The limit that its traffic needs, as far as the compartment could use it. */
export function adviceOf(node: CompartmentNode): Advice | undefined {
  const { peak } = node.traffic;
  if (peak === undefined) return undefined;
  const { advice, isFromOverload } = peak;
  const cpu = node.cpu?.status;
  const cpuBound = cpu !== undefined && isCpuBound(cpu, advice);
  // Overload says nothing of the normal peak, but does show that more slots will not help.
  if (isFromOverload && !cpuBound) return undefined;
  // Reserved slots may lie idle, so they come on top.
  const needed = Math.max(advice.maxConcurrentCalls + node.slots.reserved, node.settings.reservedCalls);
  return ceilingsOf(node).reduce<Advice>(
    (lowest, ceiling) =>
      ceiling.maxConcurrentCalls < lowest.maxConcurrentCalls ? { ...lowest, ...ceiling } : lowest,
    { ...advice, maxConcurrentCalls: needed, ...(cpuBound && { cpuBound }) },
  );
}

function isCpuBound({ msPerCall, paced }: CpuStatus, { holdMs }: Advice): boolean {
  return msPerCall >= MIN_CPU_BOUND_MS && (paced || msPerCall > holdMs / 2);
}

type Ceiling = Pick<Advice, 'maxConcurrentCalls' | 'limitedBy'>;

function ceilingsOf({ lineage, traffic: { poolSize = Infinity } }: CompartmentNode): Ceiling[] {
  const ofParents = lineage.flatMap(({ parent, settings: { reservedCalls } }): Ceiling[] => {
    // A limit of 0 is a pause and not a size.
    if (!parent?.slots.enforces || parent.slots.max === 0) return [];
    const { max, reserved } = parent.slots;
    const slots = Math.min(max, reservedCalls + Math.max(0, max - reserved));
    return [{ maxConcurrentCalls: Math.max(1, slots), limitedBy: { parent: parent.name } }];
  });
  return [...ofParents, { maxConcurrentCalls: poolSize, limitedBy: { pool: true } }];
}
