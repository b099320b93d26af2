import { afterEach, describe, expect, test, vi } from 'vitest';
import { SimulatedBackend } from './adaptive-backend.js';
import { advance, compartmentWith, family, holdMany, tally, useFakeClock } from './support.js';

type Random = () => number;
const normal = (random: Random) => Math.sqrt(-2 * Math.log(random())) * Math.cos(2 * Math.PI * random());
const healthy = {
  callsPerSecond: 450,
  serviceMs: (random: Random) => 40 + 10 * normal(random),
  deadlineMs: 120,
};

function setUp(options = {}) {
  const compartment = compartmentWith({ maxConcurrentCalls: 100, adaptive: true, ...options });
  return { compartment, backend: new SimulatedBackend(compartment), limit: () => compartment.status().limit };
}

describe('under random arrivals', () => {
  afterEach(() => void vi.unstubAllGlobals());

  const noises: [string, (random: Random) => number][] = [
    ['uniform', (random) => 10 + 60 * random()],
    ['exponential', (random) => -40 * Math.log(random())],
    ['log-normal', (random) => 24 * Math.exp(normal(random))],
    ['mostly cache hits', (random) => (random() < 0.9 ? 2 : 400)],
    ['rare cache hits', (random) => (random() < 0.03 ? 2 : 40)],
    ['rare stalls', (random) => (random() < 0.01 ? 2000 : 20)],
  ];
  test.each(noises)('the limit holds under harmless latency: %s', (_, serviceMs) => {
    for (const [seconds, callsPerSecond, failureShare] of [
      [200, 30, 0],
      [60, 300, 0.05],
      [15, 1500, 0],
    ] as const) {
      const { backend } = setUp({ maxConcurrentCalls: 400 });
      expect(backend.run(seconds, { callsPerSecond, serviceMs, failureShare }).lowestLimit).toBe(400);
    }
  });

  test.each(noises)('it shrinks with capacity and grows back: %s', (_, serviceMs) => {
    const { backend, limit } = setUp();
    backend.run(12, { ...healthy, serviceMs });
    expect(backend.run(10, { ...healthy, serviceMs, workers: 6 }).lowestLimit).toBeLessThan(15);
    backend.run(10, { ...healthy, serviceMs });
    expect(limit()).toBe(100);
  });

  test('a sudden drop builds no long queue, however far above its use the limit stood', () => {
    const { backend, compartment } = setUp({ maxConcurrentCalls: 1000 });
    backend.run(12, healthy);
    let peak = 0;
    for (let step = 0; step < 100; step++) {
      backend.run(0.01, { ...healthy, workers: 6 });
      peak = Math.max(peak, compartment.status().active);
    }
    // 18 slots are in use on average before the drop.
    expect(peak).toBeLessThan(4 * 18);
  });

  test('a lasting overload never becomes usual: answers stay within the deadline', () => {
    const { backend } = setUp();
    backend.run(5, healthy);
    backend.run(300, { ...healthy, workers: 6 });
    // Six workers serve 150 calls a second.
    expect(backend.run(10, { ...healthy, workers: 6 }).inTime).toBeGreaterThan(0.9 * 1500);
  });

  test('a dependency that is slower at any load is limited for a while, and then accepted', () => {
    const { backend, limit } = setUp();
    const slower = { ...healthy, serviceMs: () => 150 };
    backend.run(15, healthy);
    expect(backend.run(20, slower).lowestLimit).toBeGreaterThan(4);
    expect(limit()).toBeLessThan(30);
    backend.run(20, slower);
    expect(limit()).toBe(100);
  });

  test('failures take it down to minConcurrentCalls, and it comes back', () => {
    const { backend, limit } = setUp({ adaptive: { minConcurrentCalls: 4 } });
    backend.run(2, healthy);
    expect(backend.run(60, { ...healthy, failureShare: 1 }).lowestLimit).toBe(4);
    backend.run(10, healthy);
    expect(limit()).toBe(100);
  });

  describe.each([
    [10, 2000],
    [1, 5000],
    [40, 5000],
    [50, 400],
  ])('at %d calls a second of %d ms', (callsPerSecond, ms) => {
    const usual = { callsPerSecond, serviceMs: (random: Random) => ms * (0.8 + 0.4 * random()) };
    const durations = (count: number) => (count * ms) / 1000;

    test.each([
      ['slow failures', 30, { failureShare: 1 }],
      ['quick failures', 30, { failureShare: 1, serviceMs: () => 5 }],
      ['failures from the start', 0, { failureShare: 1 }],
      ['a loss of capacity', 30, { workers: Math.ceil(durations(callsPerSecond) / 4) }],
    ])('it serves all again ten call durations after %s', (_, before, trouble) => {
      const { backend } = setUp({ maxConcurrentCalls: 400 });
      backend.run(durations(before), usual);
      expect(backend.run(durations(25), { ...usual, ...trouble }).lowestLimit).toBeLessThan(100);
      backend.run(durations(10), usual);
      const { refused, offered } = backend.run(durations(20), usual);
      expect(refused / offered).toBeLessThan(0.01);
    });
  });

  test.each([
    ['fail at once', { failureShare: 1, serviceMs: () => 5 }],
    ['fail late', { failureShare: 1 }],
    ['time out', { failureShare: 1, serviceMs: () => 5000 }],
    ['mostly fail', { failureShare: 0.8 }],
  ])('it is back soon after a short outage in which calls %s', (_, outage) => {
    const usual = { callsPerSecond: 10, serviceMs: () => 2000 };
    for (const seconds of [3, 4, 5, 6, 8, 10]) {
      const { backend } = setUp();
      backend.run(60 + seconds, usual);
      backend.run(seconds, { ...usual, ...outage });
      backend.run(20, usual);
      expect(backend.run(30, usual).refused, `after ${seconds} s`).toBeLessThan(6);
    }
  });

  test('errors that isFailure excuses leave it alone', () => {
    const { backend } = setUp({ isFailure: () => false });
    expect(backend.run(5, { ...healthy, failureShare: 1 }).lowestLimit).toBe(100);
  });

  test('it stays above the reservations, and within a resize', () => {
    const { server } = family({ server: { adaptive: true }, reads: { parent: 'server', reservedCalls: 5 } });
    const backend = new SimulatedBackend(server);
    expect(backend.run(10, { ...healthy, failureShare: 1 }).lowestLimit).toBe(6);
    server.resize({ maxConcurrentCalls: 12 });
    backend.run(10, healthy);
    expect(server.status()).toMatchObject({ limit: 12, maxConcurrentCalls: 12 });
  });
});

describe('under batches', () => {
  useFakeClock();

  test('a spread of latencies is no queue', async () => {
    const compartment = compartmentWith({ maxConcurrentCalls: 100, adaptive: true });
    for (let batch = 0; batch < 5; batch++) {
      const calls = holdMany(100, compartment);
      expect(await tally(calls)).toEqual({ running: 100 });
      for (const call of calls) await advance(10).then(call.finish);
    }
  });

  test('it shrinks when all get slower, and grows back', async () => {
    const compartment = compartmentWith({ maxConcurrentCalls: 40, adaptive: true });
    async function limitAfter(batches: number, ms: number) {
      for (let batch = 0; batch < batches; batch++) {
        const permits = Array.from({ length: 40 }, () => compartment.tryAcquire());
        await advance(ms);
        for (const permit of permits) permit?.release();
      }
      return compartment.status().limit;
    }
    expect(await limitAfter(20, 20)).toBe(40);
    expect(await limitAfter(10, 200)).toBeLessThan(20);
    expect(await limitAfter(200, 20)).toBe(40);
  });
});
