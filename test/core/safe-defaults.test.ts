import { Readable } from 'node:stream';
import { BulkheadRegistry, type CompartmentOptions, type LeaseStore } from 'nestjs-bulkhead';
import { filter, tap } from 'rxjs';
import { describe, expect, test, vi } from 'vitest';
import { deferred } from '../support/async.js';
import {
  advance,
  attempt,
  compartmentWith,
  eventsOf,
  family,
  hold,
  holdMany,
  states,
  tally,
  useFakeClock,
  useLog,
} from './support.js';

useFakeClock();
const log = useLog();

const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));
const granting: LeaseStore = {
  acquire: async () => ({ granted: true, release: async () => {} }),
  ping: async () => {},
};
const clustered = (options: CompartmentOptions, leaseStore = granting) =>
  new BulkheadRegistry({ leaseStore }).create('c', options);
const cluster = { maxConcurrentCalls: 100, onUnavailable: 'reject' } as const;

describe('the default limit', () => {
  test('does not undercut a cluster limit', async () => {
    expect(await tally(holdMany(101, clustered({ cluster })))).toEqual({ running: 100, full: 1 });
  });

  test.each([{ maxConcurrentCalls: 25 }, { overrides: { big: { maxConcurrentCalls: 50 } } }])(
    'is asked for when a tenant could take all of it, as with %j',
    (partitions) => {
      expect(() => compartmentWith({ partitions })).toThrow(/Set compartments\.c\.maxConcurrentCalls/);
      expect(compartmentWith({ partitions, maxConcurrentCalls: 25 }).status().limit).toBe(25);
    },
  );
});

test.each([
  ['in observe mode', () => compartmentWith({ maxConcurrentCalls: 8, mode: 'observe' })],
  ['when disabled', () => new BulkheadRegistry({ enabled: false }).create('c', { maxConcurrentCalls: 8 })],
  ['inside a reentrant call', () => compartmentWith({ maxConcurrentCalls: 8, reentrant: true })],
])('map keeps its backpressure %s', async (_name, create) => {
  const c = create();
  let [running, peak, done] = [0, 0, 0];
  const work = async () => {
    peak = Math.max(peak, ++running);
    await sleep(10);
    running--;
  };
  void c.execute(async () => {
    for await (const _ of c.map(Array<number>(80).fill(0), work)) done++;
  });
  await advance(100);
  expect([done, peak]).toEqual([80, 8]);
});

test("a tenant's waiter at its own limit, here or in a parent, does not saturate a compartment with room", async () => {
  const { top, child } = family({
    top: { maxConcurrentCalls: 3, maxWaitDuration: '1m', partitions: { maxConcurrentCalls: 2 } },
    child: { parent: 'top', maxWaitDuration: '1m' },
  });
  holdMany(3, top, { partition: 'noisy' });
  hold(child, { partition: 'noisy' });
  await advance(5000);
  expect([top, child].map((c) => c.status())).toMatchObject(Array(2).fill({ state: 'available', queued: 1 }));
  const others = holdMany(2, top, { partition: 'quiet' });
  expect(top.status().state).toBe('saturated');
  await others[0]!.finish();
  await others[1]!.finish();
  expect(top.status().state).toBe('available');
});

describe('after maxCallDuration', () => {
  test("the work's error is an event and a log line, without the error's fields", async () => {
    const { registry, c } = family({ c: { maxCallDuration: 100 } });
    const events = eventsOf(registry);
    const [failing, aborted] = holdMany(2, c);
    await advance(100);
    const error = Object.assign(new Error('disk full'), { headers: { authorization: 'Bearer key' } });
    await failing!.throw(error);
    await aborted!.throw(aborted!.permit.signal.reason);
    expect(events.filter(({ type }) => type === 'failed-after-timeout')).toMatchObject([{ error }]);
    expect(log).toEqual([expect.stringMatching(/^error: .*'c'.*disk full/)]);
    expect(log[0]).not.toContain('Bearer');
  });

  test('a stream that comes late is closed', async () => {
    const stream = Readable.from(['late']);
    void compartmentWith({ maxCallDuration: 10 })
      .execute(() => sleep(20).then(() => stream))
      .catch(() => {});
    await advance(20);
    expect(stream.destroyed).toBe(true);
  });
});

test('returned responses with a 5xx open the breaker, and still reach their callers', async () => {
  const c = compartmentWith({ circuitBreaker: true });
  for (let count = 0; count < 20; count++)
    expect((await c.execute(async () => new Response('', { status: 500 }))).status).toBe(500);
  expect(c.status().circuit).toBe('open');
});

test('an unknown call option is an error that names the right one', async () => {
  await expect(compartmentWith().execute(() => {}, { tenant: 'acme' } as never)).rejects.toThrow(
    /Did you mean partition/,
  );
});

describe('one mistake stays with its call', () => {
  test('when a signal throws during dispatch', async () => {
    const c = compartmentWith({ maxConcurrentCalls: 1, maxWaitDuration: '1s' });
    const broken = new Error('broken mock');
    const removeEventListener = () => {
      throw broken;
    };
    const signals = [{ addEventListener() {}, removeEventListener }, { addEventListener() {} }] as never[];
    const calls = [hold(c), ...signals.map((signal) => hold(c, { signal })), hold(c)];
    await calls[0]!.finish();
    expect([calls[1]!.error, calls[2]!.error.message, calls[3]!.state]).toEqual([
      broken,
      expect.stringContaining('AbortSignal'),
      'running',
    ]);
  });

  test('when a listener throws or rejects, also behind operators', async () => {
    const { registry, c } = family({ c: {} });
    let heard = 0;
    const fail = () => {
      heard++;
      throw new Error('bad listener');
    };
    registry.events.subscribe(fail);
    registry.events.subscribe(async () => fail());
    registry.events.pipe(filter(() => true)).subscribe({ next: fail });
    registry.events.pipe(tap(fail)).subscribe();
    expect(await attempt(c)).toBe('admitted');
    await advance(10);
    expect([heard, log]).toEqual([7, [expect.stringContaining('bad listener')]]);
  });
});

test("a waiter that the store refused late keeps its own deadline, ahead of a later one's", async () => {
  const refusal = { granted: false, reason: 'cluster-full' } as const;
  const store = { ...granting, acquire: () => sleep(500).then(() => refusal) };
  const c = clustered({ cluster, maxConcurrentCalls: 1, maxWaitDuration: 600 }, store);
  const first = hold(c);
  await advance(450);
  const second = hold(c);
  await advance(150);
  expect([await states(first, second), first.error.waitedMs]).toEqual([['cluster-full', 'waiting'], 600]);
});

test('tryAcquire with a cluster limit throws in observe mode too', () => {
  expect(() => clustered({ cluster, mode: 'observe' }).tryAcquire()).toThrow(/tryAcquire cannot/);
});

test('synchronous work counts for its real time', () => {
  const c = compartmentWith();
  for (let count = 0; count < 102; count++) void c.execute(() => void vi.advanceTimersByTime(100));
  expect(c.status().advice?.holdMs).toBe(100);
  vi.advanceTimersByTime(300);
  void c.execute(() => deferred().promise);
  expect(c.status().oldestCallMs).toBe(0);
});

test('a call that ended in time does not time out while a nested one keeps its slot', async () => {
  const { registry, c } = family({ c: { reentrant: true, maxCallDuration: 30 } });
  const events = eventsOf(registry);
  void c.execute(() => sleep(10).then(() => void c.execute(() => sleep(25))));
  await advance(50);
  expect(events.map(({ type }) => type)).toEqual(['admitted', 'admitted', 'released', 'released']);
});

test('map goes on with slots of its own once the reentrant call around it has ended', async () => {
  const c = compartmentWith({ maxConcurrentCalls: 1, reentrant: true });
  const drain = async () => {
    for await (const _ of c.map([1, 2, 3], () => sleep(5)));
  };
  void c.execute(() => Promise.race([drain(), sleep(1)]));
  await advance(20);
  expect(c.status()).toMatchObject({ active: 0, totals: { admitted: 4 } });
});
