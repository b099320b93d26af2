import type { Caller, TenantTable } from '../limits/tenant-table.js';
import type { CompartmentNode } from './node.js';

/** Names come from callers, so only this many are kept and reported. */
const MAX_UNKNOWN_PLANS = 20;

const unknownPlans = new WeakMap<TenantTable, Set<string>>();

/** Puts the call's tenant on the plan that it names. Call it once for each call, before any limit is asked about it. */
export function notePlan(node: CompartmentNode, call: Caller): void {
  const { plan, partition } = call;
  if (plan === undefined) return;
  let waitingIn: CompartmentNode[] | undefined;
  for (const level of node.lineage) {
    const { tenants } = level.queue;
    const plans = tenants?.settings.plans;
    if (tenants === undefined || plans === undefined) continue;
    if (!plans.has(plan)) warnOnce(level, tenants, plan);
    if (tenants.setPlan(call) && tenants.usageOf(partition).queued > 0) (waitingIn ??= []).push(level);
  }
  // Only once every level has the plan, or a waiter could start under a parent's old limit.
  if (waitingIn !== undefined) review(waitingIn, partition);
}

function review(levels: CompartmentNode[], partition: string | undefined): void {
  levels[0]!.context.scheduler.run(() => levels.forEach(({ queue }) => queue.reviewTenant(partition)));
}

function warnOnce({ name, context }: CompartmentNode, tenants: TenantTable, plan: string): void {
  const known = unknownPlans.get(tenants) ?? new Set<string>();
  if (known.has(plan) || known.size === MAX_UNKNOWN_PLANS) return;
  unknownPlans.set(tenants, known.add(plan));
  context.log.write(
    'warn',
    `'${name}' has no plan ${JSON.stringify(plan)}, so its tenants get the plain limits of partitions. ` +
      'Add it to partitions.plans, as {} if that is what you want.',
  );
}
