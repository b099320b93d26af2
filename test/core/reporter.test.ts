import { BulkheadRegistry } from 'nestjs-bulkhead';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Reporter } from '../../lib/core/admission/reporter.js';

beforeEach(() => void vi.useFakeTimers({ now: 0 }));
afterEach(() => void vi.useRealTimers());

function reported(options) {
  const registry = new BulkheadRegistry({ compartments: { c: options } });
  const reporter = new Reporter(registry.tree);
  reporter.start();
  return { c: registry.get('c'), report: () => reporter.compartments().c! };
}

test('trouble keeps its start through a lull, and starts anew after a calm minute', () => {
  const { c, report } = reported({ maxConcurrentCalls: 0 });
  const flood = (seconds: number) => {
    for (let step = 0; step < seconds * 10; step++) {
      c.tryAcquire();
      vi.advanceTimersByTime(100);
    }
  };
  vi.advanceTimersByTime(12_000);
  expect(report().trouble).toBeUndefined();
  flood(6);
  vi.advanceTimersByTime(1500);
  flood(400);
  expect(report().trouble).toEqual({ since: 12_000, until: 419_500 });
  vi.advanceTimersByTime(70_000);
  flood(1);
  expect(report().trouble!.since).toBe(489_500);
});

test('a calm compartment reports no zeros, and an observing one what it would have refused', () => {
  const { c, report } = reported({ mode: 'observe', partitions: { maxConcurrentCalls: 1 } });
  vi.advanceTimersByTime(60_000);
  expect(report().recent.rejected).toEqual([]);
  for (let call = 0; call < 4; call++) c.tryAcquire({ partition: 'acme' });
  return vi.advanceTimersByTimeAsync(5000).then(() => {
    expect(report().recent).toMatchObject({ rejected: [3, 0], rejectedBy: { 'partition-full': 3 } });
  });
});
