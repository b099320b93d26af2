import { expect, it, onTestFinished, vi } from 'vitest';
import { LONGEST_TIMER_MS, Timer } from '../../lib/core/util/timer.js';

it('never rounds a long wait up to one that Node would end at once', () => {
  const [clock, timers] = [vi.spyOn(performance, 'now'), vi.spyOn(globalThis, 'setTimeout')];
  onTestFinished(() => void vi.restoreAllMocks());
  for (let time = 0.1; time < 5; time += 0.1) {
    clock.mockReturnValue(1000 + time);
    const timer = new Timer(() => {});
    timer.fireBy(9e12);
    timer.stop();
  }
  expect(new Set(timers.mock.calls.map(([, ms]) => ms))).toEqual(new Set([LONGEST_TIMER_MS]));
});
