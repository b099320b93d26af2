import { lastValueFrom, range, Subject, toArray } from 'rxjs';
import { describe, expect, test, vi } from 'vitest';
import { deferred, settle } from '../support/async.js';
import { advance, compartmentWith, family, hold, useFakeClock } from './support.js';

useFakeClock();

async function collect<T>(results: AsyncIterable<T>, into: T[] = []) {
  for await (const result of results) into.push(result);
  return into;
}

function endless() {
  const source = { pulled: 0, closed: false, items: count() };
  function* count() {
    try {
      while (true) yield source.pulled++;
    } finally {
      source.closed = true;
    }
  }
  return source;
}

describe('an iterable', () => {
  test('is pulled only as slots free up, and waits past maxWaitDuration', async () => {
    const source = endless();
    const gates = Array.from({ length: 10 }, () => deferred<string>());
    const results: string[] = [];
    void collect(
      compartmentWith({ maxConcurrentCalls: 3 }).map(source.items, (item) => gates[item]!.promise),
      results,
    );
    await advance(60_000);
    expect(source.pulled).toBe(4);
    gates[1]!.resolve('second');
    await settle();
    expect([source.pulled, results]).toEqual([5, ['second']]);
  });

  test('is not pulled while results go unread, and is closed when the reader leaves', async () => {
    const compartment = compartmentWith({ maxConcurrentCalls: 3 });
    const source = endless();
    const results = compartment.map(source.items, async (item) => item);
    await results.next();
    await settle();
    expect(source.pulled).toBeLessThanOrEqual(5);
    await results.return();
    await settle();
    expect([source.closed, compartment.status().active, compartment.status().queued]).toEqual([true, 0, 0]);
  });

  test.each([1, 2, 7])('gives every result once at limit %i, whenever the work ends', async (limit) => {
    const items = Array.from({ length: 300 }, (_, index) => index);
    async function* source() {
      yield* items;
    }
    let [running, most] = [0, 0];
    const work = async (item: number) => {
      most = Math.max(most, ++running);
      for (let turn = 0; turn < (item * 7) % 61; turn++) await Promise.resolve();
      running--;
      return item;
    };
    const results = await collect(compartmentWith({ maxConcurrentCalls: limit }).map(source(), work));
    expect(results.sort((a, b) => a - b)).toEqual(items);
    expect(most).toBeLessThanOrEqual(limit);
  });

  test('after a failure starts nothing more, delivers what was running, and then throws', async () => {
    const gates = [deferred<string>(), deferred<string>()];
    const work = vi.fn((item: number) => gates[item]!.promise);
    const results: string[] = [];
    const ended = collect(
      compartmentWith({ maxConcurrentCalls: 2 }).map(endless().items, work),
      results,
    ).catch(String);
    await settle();
    gates[0]!.reject('broken');
    await settle();
    gates[1]!.resolve('late');
    expect([await ended, results, work.mock.calls.length]).toEqual(['broken', ['late'], 2]);
  });

  test("passes on the source's error", async () => {
    function* source() {
      yield 1;
      throw new Error('unreadable');
    }
    await expect(collect(compartmentWith().map(source(), String))).rejects.toThrow('unreadable');
  });

  test('ends at a refusal, unless onRejected takes it', async () => {
    const compartment = compartmentWith({ maxConcurrentCalls: 3 });
    const classify = (weight: number) => ({ weight });
    await expect(collect(compartment.map([1, 9, 2], String, { classify }))).rejects.toMatchObject({
      reason: 'too-large',
    });
    const onRejected = vi.fn();
    expect(await collect(compartment.map([1, 9, 2], String, { classify, onRejected }))).toEqual(['1', '2']);
    expect(onRejected.mock.calls).toMatchObject([[9, { reason: 'too-large' }]]);
  });

  test('that is refused without end leaves the event loop free, and stops at close', async () => {
    const { registry, c } = family({ c: { circuitBreaker: { slidingWindowSize: 1 } } });
    await hold(c).throw();
    const ended = collect(c.map(endless().items, String, { onRejected: () => {} })).catch(
      ({ reason }) => reason,
    );
    await settle();
    await registry.close();
    expect(await ended).toBe('closed');
  });

  test('is paced by a quota', async () => {
    const results: string[] = [];
    void collect(compartmentWith({ quota: { tokens: 2, per: '2s' } }).map(endless().items, String), results);
    await settle();
    for (let second = 0; second < 3; second++) await advance(1000);
    expect(results).toHaveLength(5);
  });
});

test.each(['iterable', 'Observable'])("the work's own abort in a map of an %s is a failure", async (kind) => {
  const compartment = compartmentWith({ circuitBreaker: { minimumNumberOfCalls: 1 } });
  const error = new DOMException('Its own.', 'AbortError');
  const work = () => Promise.reject(error);
  const ended =
    kind === 'iterable'
      ? collect(compartment.map([1], work))
      : lastValueFrom(compartment.map(range(1), work));
  await expect(ended).rejects.toBe(error);
  expect(compartment.status().circuit).toBe('open');
});

describe('an Observable', () => {
  test('waits in the bounded queue, and what does not fit is refused', async () => {
    const compartment = compartmentWith({ maxConcurrentCalls: 2, maxQueuedCalls: 2, maxWaitDuration: '1s' });
    const refused: number[] = [];
    const results = compartment.map(range(0, 6), async (item) => item, {
      onRejected: (item) => void refused.push(item),
    });
    expect([await lastValueFrom(results.pipe(toArray())), refused]).toEqual([
      [0, 1, 2, 3],
      [4, 5],
    ]);
    await expect(lastValueFrom(compartment.map(range(0, 6), async (item) => item))).rejects.toMatchObject({
      reason: 'full',
    });
  });

  test.each(['throws', 'rejects'])(
    'starts no waiting item once one %s, and ends with that error',
    async (how) => {
      const compartment = compartmentWith({ maxConcurrentCalls: 1, maxWaitDuration: '1s' });
      const running = hold(compartment);
      const broken = new Error('broken');
      const [started, seen]: unknown[][] = [[], []];
      const work = (item: number) => {
        started.push(item);
        if (item !== 1) return item;
        if (how === 'throws') throw broken;
        return Promise.reject(broken);
      };
      const note = (value: unknown) => seen.push(value);
      compartment.map(range(0, 5), work).subscribe({ next: note, error: note });
      await running.finish();
      expect([started, seen]).toEqual([
        [0, 1],
        [0, broken],
      ]);
    },
  );

  test('frees a slot as soon as its work has settled', async () => {
    const source = new Subject<number>();
    const results = compartmentWith({ maxConcurrentCalls: 1 }).map(source, async (item) => item);
    const all = lastValueFrom(results.pipe(toArray()));
    for (const item of [0, 1, 2]) await Promise.resolve(source.next(item));
    source.complete();
    expect(await all).toEqual([0, 1, 2]);
  });

  test('unsubscribing cancels the waiters and aborts the signals of running work, which keeps its slots', async () => {
    const compartment = compartmentWith({ maxConcurrentCalls: 1, maxWaitDuration: '1s' });
    const source = new Subject<number>();
    const signals: AbortSignal[] = [];
    const subscription = compartment
      .map(source, (_, { signal }) => (signals.push(signal), deferred().promise))
      .subscribe();
    [1, 2].forEach((item) => source.next(item));
    subscription.unsubscribe();
    await settle();
    expect([signals.map(({ aborted }) => aborted), source.observed]).toEqual([[true], false]);
    expect(compartment.status()).toMatchObject({ active: 1, queued: 0 });
  });
});
