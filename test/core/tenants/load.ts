import type { CallOptions, Compartment } from 'nestjs-bulkhead';
import { vi } from 'vitest';

/** No waiter of these tests gives up. */
export const WAITS = { maxWaitDuration: '24h' } as const;

/**
 * A client that keeps `parallel` calls open, on the fake clock. It frees each slot from its timer, with no promise
 * between, so that `run` can simulate minutes in one synchronous step.
 */
export function client(compartment: Compartment, options: CallOptions, ms: number, parallel = 30) {
  const self = { ms, isStopped: false, starts: 0, running: 0, longestWaitMs: 0, slotMs: () => 0 };
  let [total, countedAt] = [0, 0];
  self.slotMs = () => {
    total += self.running * (performance.now() - countedAt);
    countedAt = performance.now();
    return total;
  };
  const call = () => {
    const arrivedAt = performance.now();
    void compartment.execute((permit) => {
      self.longestWaitMs = Math.max(self.longestWaitMs, performance.now() - arrivedAt);
      self.slotMs();
      self.starts++;
      self.running += options.weight ?? 1;
      setTimeout(() => {
        self.slotMs();
        self.running -= options.weight ?? 1;
        permit.release();
        if (!self.isStopped) call();
      }, self.ms);
      return new Promise(() => {});
    }, options);
  };
  for (let index = 0; index < parallel; index++) call();
  return self;
}

export type Client = ReturnType<typeof client>;

export const run = (ms: number) => void vi.advanceTimersByTime(ms);

/** Each client's part of the starts and of the slot time in the next `ms`. */
export function partsOver(ms: number, ...clients: Client[]) {
  const before = clients.map(({ starts, slotMs }) => ({ starts, slotMs: slotMs() }));
  run(ms);
  const parts = (values: number[]) => values.map((value) => value / values.reduce((sum, one) => sum + one));
  return {
    starts: parts(clients.map(({ starts }, index) => starts - before[index]!.starts)),
    time: parts(clients.map(({ slotMs }, index) => slotMs() - before[index]!.slotMs)),
  };
}
