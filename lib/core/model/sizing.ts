// A load is arrivals a second × hold time in seconds: by Little's Law, the slots in use on average.

const HEADROOM = 1.5;
const MOST_REFUSED = 0.01;

/**
 * The limit to set for a load: 50% more than the load, and more still where that would refuse over 1% of
 * random arrivals, as it does for small pools. At least 1.
 */
export function adviseLimit(load: number): number {
  // Rounded first, so that a load of 0.07 × 400 = 28.000000000000004 does not cost a slot.
  let slots = Math.max(1, Math.ceil(Number((load * HEADROOM).toPrecision(14))));
  while (refusedShare(load, slots) > MOST_REFUSED) slots++;
  return slots;
}

/** The share of random (Poisson) arrivals, from 0 to 1, that find all `slots` taken and cannot wait: Erlang B. */
export function refusedShare(load: number, slots: number): number {
  // 1/B = Σ slots! / ((slots − k)! × loadᵏ). The terms soon vanish or overflow, so this takes about √load
  // steps at worst, where the textbook recurrence takes one for each slot.
  let sum = 1;
  for (let k = 0, term = 1; k < slots && term > sum * Number.EPSILON; k++) {
    term *= (slots - k) / load;
    sum += term;
  }
  return 1 / sum;
}
