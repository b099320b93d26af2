import { describe, expect, it } from 'vitest';
import { findNormalPeak } from '../../../lib/cli/size/normal-peak.js';
import { Timeline } from '../../../lib/cli/size/timeline.js';
import { adviseLimit, refusedShare } from '../../../lib/core/model/sizing.js';
import { csv, randomNumbers, sizeLog, START, steady } from './support.js';

const adviceFor = async (phases, ...args) => (await sizeLog(csv(phases.flatMap(steady)), ...args)).advice[0];
const normal = { rate: 40, ms: 500 };

describe('the normal peak', () => {
  it('is the busiest minute, at the latency of that minute', async () => {
    const quiet = { seconds: 200, rate: 5, ms: 250 };
    expect(
      await adviceFor([quiet, { ...normal, from: 200, seconds: 60 }, { ...quiet, from: 260 }]),
    ).toMatchObject({
      callsPerSecond: 40,
      holdMs: 500,
      peakAt: '2026-03-14T10:03:20.000Z',
      outageCalls: 0,
    });
  });

  it('is a short burst, given a short window', async () => {
    const phases = [
      { ...normal, seconds: 10 },
      { from: 10, seconds: 100, rate: 1, ms: 500 },
    ];
    expect((await adviceFor(phases)).callsPerSecond).toBe(7.5);
    expect((await adviceFor(phases, '--window', '10s')).callsPerSecond).toBe(40);
  });

  it('is shared among processes', async () => {
    expect(
      (await adviceFor([{ seconds: 10, rate: 160, ms: 500 }], '--processes', '4')).maxConcurrentCalls,
    ).toBe(30);
  });

  it.each([
    ['a hang', { seconds: 30, rate: 40, ms: 10_000 }],
    ['a hang with retries that is most of the log', { seconds: 120, rate: 80, ms: 10_000 }],
    ['a hang of one call in five', { seconds: 30, rate: 40, ms: (n) => (n % 5 ? 500 : 30_000) }],
    ['fast failures with retries', { seconds: 30, rate: 160, ms: 2, status: 503 }],
  ])('is not %s', async (_, outage) => {
    const phases = [
      { ...normal, seconds: 32 },
      { ...outage, from: 32 },
      { ...normal, from: 32 + outage.seconds, seconds: 32 },
    ];
    const { advice, notes } = await sizeLog(csv(phases.flatMap(steady)));
    expect(advice[0]).toMatchObject({ callsPerSecond: 40, holdMs: 500, maxConcurrentCalls: 30 });
    expect(notes.join()).toContain('GET /orders has an outage');
  });

  it('is the slow stretch, given --keep-outages', async () => {
    const phases = [
      { ...normal, seconds: 30 },
      { from: 30, seconds: 60, rate: 50, ms: 2000 },
    ];
    expect((await adviceFor(phases)).slotsAtPeak).toBe(20);
    expect((await adviceFor(phases, '--keep-outages')).slotsAtPeak).toBe(100);
  });

  it('includes slow calls that are always there', async () => {
    const advice = await adviceFor([{ seconds: 100, rate: 50, ms: (n) => (n % 500 ? 10 : 5010) }]);
    expect(advice).toMatchObject({ holdMs: 20, outageCalls: 0 });
  });

  it.each([
    [300, 100],
    [40, 500],
    [5, 200],
  ])('of %d random calls a second at %d ms gives a limit that is enough, and not much more', (rate, ms) => {
    for (let seed = 1; seed <= 5; seed++) {
      const random = randomNumbers(seed);
      const exponential = (mean) => -mean * Math.log(1 - random());
      const timeline = new Timeline();
      const series = new Map();
      for (let at = 0; at < 600_000; at += exponential(1000 / rate))
        timeline.add(series, START + at, at > 200_500 && at < 290_500 ? 10_000 : exponential(ms), false);

      const { callsPerSecond, holdMs } = findNormalPeak(series, timeline, 60_000);
      const limit = adviseLimit((callsPerSecond * holdMs) / 1000);
      expect(refusedShare((rate * ms) / 1000, limit)).toBeLessThan(0.01);
      expect(limit).toBeLessThanOrEqual(1.25 * adviseLimit((rate * ms) / 1000));
    }
  });

  it('survives the wider slices that keep a long log in bounded memory', () => {
    const timeline = new Timeline();
    const series = new Map();
    for (let second = 0; second < 400_000; second++) timeline.add(series, START + second * 1000, 500, false);
    for (let n = 0; n < 39 * 60; n++) timeline.add(series, START + 600_000 + (n % 60) * 1000, 500, false);

    expect(series.size).toBe(80_000);
    expect(findNormalPeak(series, timeline, 60_000)).toMatchObject({
      calls: 402_340,
      callsPerSecond: 40,
      holdMs: 500,
    });
  });
});
