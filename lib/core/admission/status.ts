import type { CompartmentStatus, PartitionStatus, PartitionUsage, StatusOptions } from '../model/status.js';
import { rankTenants, sumByTenant } from '../stats/tenant-usage.js';
import { now } from '../util/clock.js';
import { adviceOf } from './advice.js';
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
  if (options.partitions) Object.assign(status, rankTenants(sumByTenant(usageBelow(node))));
  const pausedForMs = Math.ceil(Math.max(...node.lineage.map(({ pause }) => pause.remainingMs)));
  if (pausedForMs > 0) status.pausedForMs = pausedForMs;
  if (status.mode === 'observe') {
    const { totals, rejectedBy, partitions } = statusOf(node.shadow!.node, options);
    status.wouldReject = totals.rejected - (rejectedBy.closed ?? 0);
    if (partitions !== undefined) status.partitions = partitions;
  }
  const advice = adviceOf(node);
  const cpu = node.cpu?.status;
  if (cpu !== undefined) status.cpu = cpu;
  if (advice !== undefined) status.advice = advice;
  if (context.phase === 'closed') status.state = 'closed';
  return status;
}

/** Its limits are those of the nearest compartment on the way up that has `partitions`. */
export function partitionStatusOf(node: CompartmentNode, partition: string): PartitionStatus {
  const status: PartitionStatus = { partition, active: 0, queued: 0 };
  const levels = node.lineage.map((level) =>
    level.settings.mode === 'observe' ? level.shadow!.node : level,
  );
  const nearest = levels.find(({ queue }) => queue.tenants !== undefined);
  for (const level of levels)
    for (const own of level.limits.own)
      if (level === nearest || own.isPause) own.reportTenant?.(partition, status);
  if (nearest === levels[0]) return status;
  return { ...status, active: slotsBelow(node, partition), queued: node.queue.waitersOf(partition).length };
}

function slotsBelow({ counters, children }: CompartmentNode, partition: string): number {
  return [...children].reduce(
    (sum, child) => sum + slotsBelow(child, partition),
    counters.tenants.slotsOf(partition),
  );
}

function usageBelow({ counters, children }: CompartmentNode): PartitionUsage[][] {
  const lists = counters.tenants.recent();
  for (const child of children) for (const list of usageBelow(child)) lists.push(list);
  return lists;
}

function oldestStart({ running, children }: CompartmentNode): number {
  return [...children].reduce((oldest, child) => Math.min(oldest, oldestStart(child)), running.oldestStart);
}
