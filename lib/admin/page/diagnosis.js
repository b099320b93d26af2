// Says in one sentence what is wrong, and who causes it.
import { isTroubled, stateOf, whereOf } from './conditions.js';
import { age, clock, counted, percent, quoted, sum } from './format.js';
import { familyOf } from './tree.js';
import { tenantsOf } from './usage.js';

const REMEMBERED_MS = 15 * 60000;
const COMES_FROM_LOAD = ['paced', 'quota-spent', 'saturated', 'refusing', 'would-refuse'];
const OF_TENANT = {
  'partition-full': 'is over its limit',
  'partition-quota-exhausted': 'has spent its quota',
  'partition-circuit-open': 'has an open circuit',
  'partition-paused': 'is paused',
};

// Gives { tone, headline, facts }, and the `compartment` and `tenant` that it speaks of. Figures go in the facts, so
// that a screen reader does not repeat the headline every second.
export function diagnose(view) {
  const states = [...view.compartments.values()].map(stateOf).filter(isTroubled);
  const refused = ({ cause }) => sum(familyOf(cause).map(({ recent }) => recent.rejectedPerSecond));
  const [worst] = states.sort((a, b) => a.rank - b.rank || refused(b) - refused(a));
  return worst ? present(worst, view) : past(view);
}

function present({ cause: compartment, condition, tone, says }, { now }) {
  const { name, pausedForMs, processes, queued } = compartment;
  const isLoad = COMES_FROM_LOAD.includes(condition);
  const tenant = isLoad ? blameTenant(compartment, condition) : undefined;
  const child = isLoad && compartment.children.find(({ active }) => active > compartment.active / 2);
  const culprit = [tenant && `tenant ${quoted(tenant.partition)}`, child && child.name].filter(Boolean);
  const since = Math.min(...familyOf(compartment).map(({ trouble }) => sinceIfOngoing(trouble, now)));
  const headline = tenant?.says
    ? `Tenant ${quoted(tenant.partition)} ${tenant.says} in ${name}.`
    : `${name} ${says}${culprit.length ? `, mostly because of ${culprit.join(' in ')}` : ''}.`;
  const facts = [
    since < Infinity && `Since ${clock(since)} (${age(now - since)})`,
    processes > 1 && whereOf(compartment),
    pausedForMs && `resumes at ${clock(now + pausedForMs)}`,
    queued && `${counted(queued, 'call')} waiting`,
    tenant && `that tenant ${tenant.fact}`,
  ];
  return { tone, headline, facts, compartment, tenant };
}

const sinceIfOngoing = (trouble, now) => (trouble?.until > now - 60000 ? trouble.since : Infinity);

// A flood that has paused may return, so its cause stays on show.
function past({ compartments, now }) {
  const calm = { tone: 'good', headline: 'No compartment needs attention.', facts: [] };
  const [compartment] = [...compartments.values()]
    .filter(({ trouble }) => trouble?.until > now - REMEMBERED_MS)
    .sort((a, b) => sum(b.recent.rejected) - sum(a.recent.rejected) || b.trouble.until - a.trouble.until);
  if (compartment === undefined) return calm;
  const { name, trouble } = compartment;
  const tenant = blameTenant(compartment, 'refusing');
  const facts = [
    `${name} was in trouble from ${clock(trouble.since)} to ${clock(trouble.until)}`,
    tenant && `tenant ${quoted(tenant.partition)} ${tenant.fact}`,
  ];
  return { ...calm, facts, compartment, tenant };
}

// A tenant with over half of what ran short. `says` is set if it is the tenant's own limit that refuses it.
function blameTenant(compartment, condition) {
  const by = (key, what) => {
    const tenant = tenantsOf(compartment).find(({ shares }) => shares[key] > 0.5);
    return (
      tenant && { ...tenant, fact: `had ${percent(tenant.shares[key])} of the ${what} in the last 15 min` }
    );
  };
  // One that is not saturated is no longer full, whatever it has refused before.
  const [reason] = Object.entries(compartment.recent.rejectedBy)
    .sort((a, b) => b[1] - a[1])
    .map(([each]) => each)
    .filter((each) => each !== 'full' && each !== 'parent-full');
  const says = condition === 'refusing' && OF_TENANT[reason];
  if (!says) return (condition === 'saturated' && by('slotMs', 'slot time')) || by('calls', 'calls');
  const refused = by('rejected', 'refusals');
  return refused && { ...refused, says };
}
