import fc from 'fast-check';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import { expect, it } from 'vitest';
import { mergeReports } from '../../lib/admin/merge-reports.js';

const idle = new BulkheadRegistry({ compartments: { c: {} } }).fleet.reporter.compartments().c!;
const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

it('adds up histories of any length so that they end together', () => {
  const histories = fc.array(fc.array(fc.nat(99), { maxLength: 60 }), { minLength: 1 });
  fc.assert(
    fc.property(histories, (all) => {
      const { recent } = mergeReports(
        all.map((rejected) => ({ ...idle, recent: { ...idle.recent, rejected } })),
      );
      expect(sum(recent.rejected)).toBe(sum(all.flat()));
      expect(recent.rejected.at(-1) ?? 0).toBe(sum(all.map((rejected) => rejected.at(-1) ?? 0)));
    }),
    { seed: 7 },
  );
});

it('dates trouble from the first process that it reached, and not from an earlier one', () => {
  const troubles = [{ since: 0, until: 10 }, { since: 50, until: 90 }, undefined, { since: 30, until: 60 }];
  expect(mergeReports(troubles.map((trouble) => ({ ...idle, trouble }))).trouble).toEqual({
    since: 30,
    until: 90,
  });
});

it('shows the worst process, and how many are like it', () => {
  const states = ['saturated', 'available', 'circuit-open', 'saturated'] as const;
  expect(mergeReports(states.map((state) => ({ ...idle, state })))).toMatchObject({
    condition: 'circuit-open',
    affected: 1,
    processes: 4,
    limit: 100,
  });
});
