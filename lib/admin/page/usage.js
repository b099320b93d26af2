// A compartment's heaviest tenants, each with its share of the calls, the slot time and the refusals.
import { sum } from './format.js';
import { familyOf } from './tree.js';

export function tenantsOf(compartment) {
  const { topPartitions = [], topPartitionsByTime = [] } = compartment;
  const byKey = new Map([...topPartitions, ...topPartitionsByTime].map((usage) => [usage.partition, usage]));
  const tenants = [...byKey.values()];
  const listed = (key) => sum(tenants.map((tenant) => tenant[key]));
  const calls = Math.max(listed('calls'), sum(familyOf(compartment).map((each) => each.callsIn15Minutes)));
  // Only listed tenants have a known slot time. The other calls are taken to last as long as the least a listed one does.
  const shortestMs = Math.min(
    ...tenants.map((each) => each.slotMs / (each.calls - each.rejected) || Infinity),
  );
  const slotMs = listed('slotMs') + ((calls - listed('calls')) * shortestMs || 0);
  return tenants.map((tenant) => ({
    ...tenant,
    compartment,
    shares: {
      calls: tenant.calls / calls,
      slotMs: tenant.slotMs / slotMs || 0,
      rejected: tenant.rejected / listed('rejected') || 0,
    },
  }));
}
