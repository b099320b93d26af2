// Work that has no caller to tell. test/nest runs the same rules through brokers, listeners and queues.
import type { CallOptions, Compartment } from 'nestjs-bulkhead';
import { describe, expect, test } from 'vitest';
import { Job } from '../../lib/core/extension.js';
import {
  advance,
  attempt,
  compartmentWith,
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

const job = <T>(work: () => T) => new Job().run(work);
const jobs = (count: number, c: Compartment, options?: CallOptions) =>
  Array.from({ length: count }, () => job(() => hold(c, options)));
const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

/** Counts what runs at once, inside the work. */
function gauge() {
  const seen = { now: 0, peak: 0, done: 0 };
  const during = async (work: () => Promise<unknown>) => {
    seen.peak = Math.max(seen.peak, ++seen.now);
    await work();
    seen.now--;
    seen.done++;
  };
  return Object.assign(seen, { during });
}

describe('a job', () => {
  test('waits past maxWaitDuration and maxQueuedCalls, and takes none of the queue from requests', async () => {
    const c = compartmentWith({ maxConcurrentCalls: 1, maxWaitDuration: 100, maxQueuedCalls: 1 });
    const waiting = jobs(5, c);
    await advance(60_000);
    expect(await tally(waiting, hold(c))).toEqual({ running: 1, waiting: 5 });
  });

  test('waits for a quota, and one that costs more than the whole quota runs when it is full', async () => {
    const c = compartmentWith({ quota: { tokens: 2, per: 1000 } });
    const calls = [...jobs(2, c), ...jobs(1, c, { cost: 5 })];
    await advance(999);
    expect(await states(calls)).toEqual(['running', 'running', 'waiting']);
    await advance(3);
    expect([calls[2]!.state, c.status().quotaAvailable]).toEqual(['running', -3]);
  });

  test('waits out an open circuit, and only the probes start before it closes', async () => {
    const breaker = {
      slidingWindowSize: 1,
      waitDurationInOpenState: 1000,
      permittedNumberOfCallsInHalfOpenState: 1,
    };
    const c = compartmentWith({ maxConcurrentCalls: 3, circuitBreaker: breaker });
    await hold(c).throw();
    const calls = jobs(3, c);
    expect([await attempt(c), await tally(calls)]).toEqual(['circuit-open', { waiting: 3 }]);
    await advance(1000);
    expect(await states(calls)).toEqual(['running', 'waiting', 'waiting']);
    await calls[0]!.finish();
    expect(await states(calls)).toEqual(['done', 'running', 'running']);
  });

  test('that is too heavy runs alone, also if the limit falls while it waits', async () => {
    const c = compartmentWith({ maxConcurrentCalls: 4 });
    const first = hold(c);
    const calls = [...jobs(1, c, { weight: 9 }), ...jobs(1, c)];
    c.resize({ maxConcurrentCalls: 2 });
    await first.finish();
    expect(await states(calls)).toEqual(['running', 'waiting']);
    expect(log).toEqual([expect.stringContaining("too large for 'c'")]);
  });

  test('with an invalid tenant key runs in the shared partition, and the key is not logged', async () => {
    const c = compartmentWith({ partitions: { maxConcurrentCalls: 1 } });
    const calls = [hold(c), ...jobs(2, c, { partition: 'secret'.repeat(50) })];
    await calls[0]!.finish();
    expect(await states(calls)).toEqual(['done', 'running', 'waiting']);
    expect(log).toEqual([expect.stringContaining('invalid tenant key')]);
    expect(log[0]).not.toContain('secret');
  });

  test('makes ordinary calls once it has ended', async () => {
    const c = compartmentWith({ maxConcurrentCalls: 0 });
    const event = new Job();
    const late = event.run(() => sleep(10).then(() => attempt(c)));
    event.end();
    await advance(10);
    expect(await late).toBe('full');
  });

  test('is lost only past 100,000, from the tenant with the most, and that is logged as an error', async () => {
    const c = compartmentWith({ maxConcurrentCalls: 0 });
    const lost: string[] = [];
    const send = (partition: string) =>
      job(() => c.execute(() => {}, { partition })).catch(() => lost.push(partition));
    for (let count = 0; count < 100_000; count++) void send(count < 10 ? 'quiet' : 'noisy');
    for (const partition of ['quiet', 'new', 'noisy']) void send(partition);
    await advance(0);
    expect(lost).toEqual(['noisy', 'noisy', 'noisy']);
    expect(c.status()).toMatchObject({ queued: 100_000, totals: { rejected: 3 } });
    // On a busy machine this takes long enough for the log to report its repeats.
    expect(log.filter((line) => !line.includes(' more time'))).toEqual([
      expect.stringMatching(/^warn: .*no slot for them/),
      expect.stringMatching(/^error: .*'c'.*too many are waiting/),
    ]);
  });
});

test('a request gets its turn beside a backlog when both its compartment and the parent limit its tenant', async () => {
  const { child } = family({
    parent: { partitions: { maxConcurrentCalls: 3 } },
    child: {
      parent: 'parent',
      maxConcurrentCalls: 2,
      maxWaitDuration: '1s',
      partitions: { maxConcurrentCalls: 4 },
    },
  });
  const [first, second] = jobs(5, child, { partition: 'acme', weight: 2 });
  await first.finish();
  const request = hold(child, { partition: 'acme' });
  jobs(1, child, { partition: 'acme', weight: 2 });
  await second.finish();
  expect(request.state).toBe('running');
});

test("a request gets its tenant's token beside a backlog whose own quota refills in step", async () => {
  const partitions = { maxConcurrentCalls: 5, quota: { tokens: 4, per: 256 } };
  const { events, requests } = family({
    parent: { partitions },
    events: { parent: 'parent', partitions },
    requests: { parent: 'parent', maxWaitDuration: '1s' },
  });
  for (let count = 0; count < 40; count++)
    void job(() => events.execute(() => sleep(20), { partition: 'acme' }));
  await advance(50);
  const request = hold(requests, { partition: 'acme' });
  await advance(200);
  expect(request.state).toBe('running');
});

describe('calls inside a job', () => {
  test('share the parent that it holds, and keep their own limit', async () => {
    const { handler, provider } = family({
      server: { maxConcurrentCalls: 4 },
      handler: { parent: 'server' },
      provider: { parent: 'server', maxConcurrentCalls: 2 },
    });
    const inner = gauge();
    for (let count = 0; count < 20; count++)
      void job(() => handler.execute(() => provider.execute(() => inner.during(() => sleep(100)))));
    await advance(1000);
    expect([inner.done, inner.peak, log]).toEqual([20, 2, []]);
  });

  test('that take two compartments in opposite orders all end, and the cycle is named', async () => {
    const { a, b } = family({ a: { maxConcurrentCalls: 2 }, b: { maxConcurrentCalls: 2 } });
    let done = 0;
    for (let count = 0; count < 40; count++) {
      const [outer, inner] = count % 2 ? [a, b] : [b, a];
      void job(() => outer.execute(() => sleep(5).then(() => inner.execute(() => sleep(5))))).then(
        () => done++,
      );
    }
    await advance(2000);
    expect(done).toBe(40);
    expect(log).toEqual([expect.stringContaining("'a' -> 'b' -> 'a'")]);
  });

  test('go past a waiter whose compartment has just been filled to undo a cycle', async () => {
    const { a, parent, child, other } = family({
      a: { maxConcurrentCalls: 1 },
      parent: { maxConcurrentCalls: 3 },
      child: { parent: 'parent', maxConcurrentCalls: 3 },
      other: {},
    });
    const started: string[] = [];
    const inner = (afterMs: number, name: string, c: Compartment, weight: number) => () =>
      sleep(afterMs).then(() => c.execute(() => (started.push(name), sleep(1000)), { weight }));
    void job(() => a.execute(() => parent.execute(inner(1, 'forced', child, 3))));
    void job(() => child.execute(inner(2, 'in the cycle', a, 1)));
    void job(() => other.execute(inner(3, 'ahead', child, 2)));
    void job(() => other.execute(inner(4, 'behind', parent, 1)));
    await advance(10);
    expect(started).toEqual([]);
    await advance(100);
    expect(started).toEqual(['forced', 'behind']);
    await advance(5000);
  });

  test("end also when one is the probe of its tenant's breaker, beside another tenant's call", async () => {
    const circuitBreaker = {
      slidingWindowSize: 1,
      waitDurationInOpenState: 1000,
      permittedNumberOfCallsInHalfOpenState: 1,
    };
    const { a, b } = family({ a: { partitions: { circuitBreaker } }, b: { maxConcurrentCalls: 1 } });
    const acme = { partition: 'acme' };
    await hold(a, acme).throw();
    hold(a, { partition: 'other' });
    await advance(1000);
    let done = 0;
    for (const [outer, inner] of [
      [a, b],
      [b, a],
    ] as const)
      void job(() => outer.execute(() => sleep(5).then(() => inner.execute(() => done++)), acme));
    await advance(100);
    expect([done, log]).toEqual([2, [expect.stringContaining("'a' -> 'b' -> 'a'")]]);
  });

  test('end also when the first permit came from acquire', async () => {
    const c = compartmentWith({ maxConcurrentCalls: 1 });
    const result = job(async () => {
      using _permit = await c.acquire();
      return await attempt(c);
    });
    await advance(100);
    expect(await result).toBe('admitted');
  });

  test('keep the limit in a loop that acquires permit after permit', async () => {
    const c = compartmentWith({ maxConcurrentCalls: 2 });
    const work = gauge();
    void job(async () => {
      for (let count = 0; count < 6; count++) {
        const permit = await c.acquire();
        void work.during(() => sleep(1000)).then(() => permit.release());
      }
    });
    await advance(3000);
    expect([work.done, work.peak]).toEqual([6, 2]);
  });
});

describe('requests beside a backlog', () => {
  const cases = {
    'in the same compartment': [{ maxConcurrentCalls: 10 }, {}, 'shared', undefined],
    'under the same parent': [{ maxConcurrentCalls: 10 }, { parent: 'shared' }, 'routes', undefined],
    'of the same tenant': [{ partitions: { maxConcurrentCalls: 4 } }, {}, 'shared', 'acme'],
    'on the same quota': [{ quota: { tokens: 100, per: 1000 } }, {}, 'shared', undefined],
  } as const;

  test.each(Object.entries(cases))(
    '%s are served though they cannot wait',
    async (_name, [shared, routes, name, partition]) => {
      const all = family({ shared, routes });
      const events = gauge();
      for (let count = 0; count < 2000; count++)
        void job(() => all.shared.execute(() => events.during(() => sleep(50)), { partition }));
      await advance(1010);
      const before = events.done;
      let served = 0;
      for (let count = 0; count < 50; count++) {
        all[name]
          .execute(() => sleep(20), { partition })
          .then(
            () => served++,
            () => {},
          );
        await advance(60);
      }
      expect(served).toBeGreaterThanOrEqual(48);
      expect(events.done - before).toBeGreaterThan(100);
    },
  );

  test('that can wait do not stand behind it', async () => {
    const c = compartmentWith({ maxConcurrentCalls: 1, maxWaitDuration: '1s' });
    const backlog = Array.from({ length: 50 }, (_, index) => jobs(1, c, { partition: `t${index}` })[0]!);
    const requests = holdMany(2, c);
    await backlog[0]!.finish();
    if (requests[0]!.state === 'waiting') await backlog[1]!.finish();
    expect(requests[0]!.state).toBe('running');
    await requests[0]!.finish();
    // Nor does it stand behind them.
    expect([requests[1]!.state, (await tally(backlog)).running]).toEqual(['waiting', 1]);
  });
});
