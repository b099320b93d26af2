import { isRejection, type BulkheadFullException } from '../model/exceptions.js';
import type { Check } from '../limits/compartment-limits.js';
import type { EnclosingCall } from './call-context.js';

const SLOT_REASONS = new Set(['full', 'parent-full', 'partition-full']);

/** The slots that the calls around a refused one hold, by limit, as far as its error has travelled. */
const heldAround = new WeakMap<BulkheadFullException, Map<Check['limit'], number>>();

/**
 * Call it when work fails. A refusal that comes out of running work was made inside it, which takes no async context
 * to know. If the calls that it came through fill a limit by themselves, its message says what to do.
 */
export function explainOwnRefusal({ node, call }: EnclosingCall, error: unknown): void {
  if (!isRejection(error) || !SLOT_REASONS.has(error.reason) || error.message.includes(HINT)) return;
  const held = heldAround.get(error) ?? new Map<Check['limit'], number>();
  heldAround.set(error, held);
  for (const level of node.lineage) {
    if (level.limits.depth < call.sharedLevels || !isAtOrBelow(error.compartment, level)) continue;
    for (const { limit, owner } of node.limits.checks) {
      if (owner !== level.limits || (limit.perTenant && error.partition !== call.partition)) continue;
      held.set(limit, (held.get(limit) ?? 0) + call.weight);
      if (held.get(limit)! < (limit.maxWeight?.(call) ?? Infinity)) continue;
      error.message += ` ${HINT} Set reentrant: true on '${level.name}' to let them share a slot.`;
      Object.assign(error.getResponse(), { message: error.message });
      return;
    }
  }
}

const HINT = 'The call that made this one holds the slot that it needs.';

function isAtOrBelow(name: string, level: EnclosingCall['node']): boolean {
  return level.name === name || [...level.children].some((child) => isAtOrBelow(name, child));
}
