import type { CompartmentStatus, StatusOptions } from '../model/status.js';
import { now } from '../util/clock.js';
import type { CompartmentNode } from './node.js';

export function statusOf(node: CompartmentNode, options: StatusOptions = {}): CompartmentStatus {
  const { limits, counters, settings, context, queue } = node;
  const { limit, active, max } = limits.slots;
  queue.updateSaturation();
  const saturatedForMs = node.saturation.durationMs;
  const status: CompartmentStatus = {
    state: saturatedForMs === undefined ? 'available' : 'saturated',
    limit,
    active,
    available: Math.max(0, limit - active),
    queued: queue.waiters.size,
    totals: { ...counters.totals },
    rejectedBy: { ...counters.rejectedBy },
    maxConcurrentCalls: max,
    maxQueuedCalls: settings.maxQueuedCalls,
    mode: context.enabled ? settings.mode : 'disabled',
    saturatedForMs: Math.floor(saturatedForMs ?? 0),
    oldestCallMs: Math.max(0, Math.round(now() - oldestStart(node))),
  };
  if (settings.parent !== undefined) status.parent = settings.parent;
  if (settings.reservedCalls > 0) status.reservedCalls = settings.reservedCalls;
  for (const own of limits.own) own.report?.(status, options);
  if (status.mode === 'observe') {
    const { totals, rejectedBy, partitions } = statusOf(node.shadow!.node, options);
    status.wouldReject = totals.rejected - (rejectedBy.closed ?? 0);
    if (partitions !== undefined) status.partitions = partitions;
  }
  const { advice } = node.traffic;
  if (advice !== undefined) status.advice = advice;
  if (context.phase === 'closed') status.state = 'closed';
  return status;
}

function oldestStart({ running, children }: CompartmentNode): number {
  return [...children].reduce((oldest, child) => Math.min(oldest, oldestStart(child)), running.oldestStart);
}
