import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { adviseLimit, refusedShare } from '../../lib/core/model/sizing.js';

function textbookErlangB(load, slots) {
  let refused = 1;
  for (let n = 1; n <= slots; n++) refused = (load * refused) / (n + load * refused);
  return refused;
}

const loads = fc.integer({ min: 1, max: 200_000 }).map((hundredths) => hundredths / 100);

describe('refusedShare', () => {
  it.each([
    [1, 1, 1 / 2],
    [2, 2, 2 / 5],
    [1, 5, 1 / 326],
    [5, 0, 1],
    [0, 1, 0],
  ])('a load of %d on %d slots loses %d', (load, slots, share) => {
    expect(refusedShare(load, slots)).toBeCloseTo(share, 12);
  });

  it('agrees with the textbook recurrence', () => {
    fc.assert(
      fc.property(loads, fc.nat(3000), (load, slots) => {
        expect(refusedShare(load, slots)).toBeCloseTo(textbookErlangB(load, slots), 10);
      }),
      { seed: 1, numRuns: 500 },
    );
  });

  it('answers for a load that the recurrence could not finish', () => {
    expect(refusedShare(1e12, 5e11)).toBeCloseTo(0.5, 6);
    expect(refusedShare(1e12, 1e12) / Math.sqrt(2 / Math.PI / 1e12)).toBeCloseTo(1, 4);
  });
});

describe('adviseLimit', () => {
  it.each([
    [300 * 0.1, 45],
    [40 * 0.5, 30],
    [400 * 0.07, 42],
    [1e15, 1.5e15],
  ])('adds half to a load of %d', (load, limit) => {
    expect(adviseLimit(load)).toBe(limit);
  });

  it.each([
    [0, 1],
    [0.01, 1],
    [1, 5],
    [5, 11],
    [10, 18],
  ])('gives a small load of %d the %d slots that chance demands', (load, limit) => {
    expect(adviseLimit(load)).toBe(limit);
  });

  it('is the least limit with both the headroom and at most 1% refused', () => {
    const isEnough = (load, slots) => slots >= load * 1.5 - 1e-9 && textbookErlangB(load, slots) <= 0.01;
    fc.assert(
      fc.property(
        fc.oneof(
          loads,
          loads.map((load) => load / 100),
        ),
        (load) => {
          expect(isEnough(load, adviseLimit(load))).toBe(true);
          expect(isEnough(load, adviseLimit(load) - 1)).toBe(false);
        },
      ),
      { seed: 2, numRuns: 500 },
    );
  });
});
