// What a new limit would do, said before it is set.
import { count, counted, listed } from './format.js';
import { familyOf, reservedIn, roomIn } from './tree.js';

const DRASTIC_FACTOR = 10;

// Gives what is wrong with the number in `input`, and keeps its form from being sent.
export function checkSlots(input) {
  const slots = input.valueAsNumber;
  const problem =
    slots > Number.MAX_SAFE_INTEGER
      ? 'That number is too large.'
      : Number.isInteger(slots) && slots >= 0
        ? ''
        : 'Give a whole number of 0 or more.';
  input.setCustomValidity(problem);
  return problem;
}

// Gives { warnings, remarks }. A change with a warning has to be confirmed.
export function impactOf(compartment, slots) {
  const { name, mode, maxConcurrentCalls: before, active, processes } = compartment;
  if (mode !== 'enforce')
    return { warnings: [], remarks: ['It enforces no limit, so every call still runs.'] };
  const stopped = familyOf(compartment)
    .filter((each) => each.children.length === 0 || each.totals.admitted > 0)
    .filter((each) => roomIn(compartment, each, slots) === 0)
    .map((each) => each.name);
  // The way back to what is configured is never drastic.
  const isFarFrom = (limit) => slots >= limit * DRASTIC_FACTOR || slots * DRASTIC_FACTOR <= limit;
  const isDrastic = slots > 0 && isFarFrom(before) && isFarFrom(compartment.configuredCalls);
  const reserved = reservedIn(compartment);
  const warnings = [
    slots === 0 && `This stops ${listed([...new Set([name, ...stopped])])}: no new call starts.`,
    slots > 0 &&
      stopped.length &&
      `This stops ordinary calls to ${listed(stopped)}: the ${counted(reserved, 'reserved slot')} would leave none for them.`,
    isDrastic && `That is a drastic change, from ${count(before)} to ${count(slots)}.`,
  ];
  const [ceiling] = ceilingsOf(compartment).sort((a, b) => a.slots - b.slots);
  const remarks = [
    slots > ceiling?.slots &&
      `More than ${count(ceiling.slots)} is pointless: ${ceiling.giver} gives it no more.`,
    slots * processes < active && 'Running calls finish first.',
  ];
  return { warnings: warnings.filter(Boolean), remarks: remarks.filter(Boolean) };
}

function ceilingsOf(compartment) {
  const { ancestors, limits, cluster } = compartment;
  return [
    ...ancestors.map((parent) => ({
      slots: roomIn(parent, compartment),
      giver: `its parent ${parent.name}`,
    })),
    { slots: limits.poolSize, giver: 'its connection pool' },
    { slots: cluster?.limit, giver: 'its cluster limit' },
  ].filter(({ slots }) => slots < Infinity);
}
