// `pause`, `resume` and `obeyRetryAfter`.
import { TenantPauses } from '../limits/pause/tenant-pauses.js';
import { isRejection } from '../model/exceptions.js';
import { httpStatusOf } from '../model/outcome.js';
import { parseRetryAfter } from '../model/retry-after.js';
import { now } from '../util/clock.js';
import type { CompartmentNode } from './node.js';

export function pause(node: CompartmentNode, durationMs: number): void {
  if (durationMs > node.pause.remainingMs) node.context.onPause?.(node, durationMs);
  node.pause.extend(durationMs);
}

/** It also ends the pauses of tenants. */
export function resume(node: CompartmentNode): void {
  node.context.onPause?.(node, 0);
  node.pause.end();
  if (node.settings.mode === 'observe' && node.shadow !== undefined) resume(node.shadow.node);
  node.context.scheduler.run(() => {
    for (const partition of tenantPausesOf(node)?.clear() ?? []) node.queue.wakeTenant(partition);
  });
}

/** By the headers of an answer, since the error that holds them may be wrapped on its way out. */
const obeyed = new WeakMap<object, { by: CompartmentNode; at: number }>();

/** Call it with what the work threw, or the response that it returned, before its slot is free. */
export function obeyRetryAfter(
  node: CompartmentNode,
  partition: string | undefined,
  startedAt: number,
  answer: unknown,
): void {
  const owner = node.lineage.find(({ settings }) => settings.obeyRetryAfter);
  if (!owner?.settings.obeyRetryAfter || !owner.slots.enforces || isRejection(answer)) return;
  const { status, headers, header } = httpStatusOf(answer) ?? {};
  const ms = status === 429 || status === 503 ? parseRetryAfter(header!('retry-after')) : 0;
  if (ms === 0) return;
  const inner = obeyed.get(headers!);
  if (
    inner !== undefined &&
    inner.by !== owner &&
    inner.by.context === owner.context &&
    inner.at >= startedAt
  )
    return;
  obeyed.set(headers!, { by: owner, at: now() });
  const durationMs = Math.min(ms, owner.settings.obeyRetryAfter.max);
  const tenants = tenantPausesOf(owner);
  // The same answer may open a circuit when its slot is freed, so no waiter may start before that.
  owner.context.scheduler.prepare(() => {
    if (tenants === undefined) return pause(owner, durationMs);
    tenants.extend(partition, durationMs);
    owner.queue.wakeTenant(partition);
  });
}

function tenantPausesOf({ limits }: CompartmentNode): TenantPauses | undefined {
  return limits.own.find((limit) => limit instanceof TenantPauses);
}
