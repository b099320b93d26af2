import { BulkheadConfigError, BulkheadRegistry } from 'nestjs-bulkhead';
import { describe, expect, test } from 'vitest';
import {
  advance,
  attempt,
  compartmentWith,
  eventsOf,
  family,
  hold,
  states,
  useFakeClock,
} from './support.js';

useFakeClock();

describe('pause', () => {
  test('lets running calls go on, and refuses new ones with the time left', async () => {
    const compartment = compartmentWith({ maxConcurrentCalls: 1 });
    const running = hold(compartment);
    compartment.pause('5s');
    await advance(2000);
    const calls = [hold(compartment), hold(compartment, { priority: 'critical' })];
    expect(await states(running, calls)).toEqual(['running', 'paused', 'paused']);
    expect([calls[0].error.getStatus(), calls[0].error.retryAfterMs]).toEqual([503, 3000]);
    expect(compartment.status()).toMatchObject({ state: 'available', pausedForMs: 3000 });
    await running.finish();
    await advance(2999);
    expect(await attempt(compartment)).toBe('paused');
    await advance(1);
    expect(await attempt(compartment)).toBe('admitted');
    expect(compartment.status()).not.toHaveProperty('pausedForMs');
  });

  test('holds the calls that can wait it out, and is never saturation', async () => {
    const { registry, c } = family({ c: { maxWaitDuration: '1s' } });
    const events = eventsOf(registry);
    c.pause(1500);
    const early = hold(c);
    expect(await states(early)).toEqual(['paused']);
    await advance(500);
    const calls = [hold(c), hold(c)];
    await advance(999);
    expect(await states(calls)).toEqual(['waiting', 'waiting']);
    expect(c.status().state).toBe('available');
    await advance(1);
    expect(await states(calls)).toEqual(['running', 'running']);
    expect(events.filter((event) => !('priority' in event))).toEqual([
      { type: 'paused', compartment: 'c', durationMs: 1500 },
      { type: 'resumed', compartment: 'c' },
    ]);
  });

  test('keeps a freed slot from those who were waiting, until resume', async () => {
    const compartment = compartmentWith({ maxConcurrentCalls: 1, maxWaitDuration: '1s' });
    const [running, waiter] = [hold(compartment), hold(compartment)];
    compartment.pause('1h');
    await running.finish();
    expect(await states(waiter)).toEqual(['waiting']);
    compartment.resume();
    expect(await states(waiter)).toEqual(['running']);
  });

  test('is never cut by a shorter one, nor by configure', async () => {
    const compartment = compartmentWith();
    compartment.pause('60d');
    compartment.pause(10);
    compartment.configure({ maxConcurrentCalls: 3 });
    await advance(59 * 86_400_000);
    expect(await attempt(compartment)).toBe('paused');
    await advance(86_400_000);
    expect(await attempt(compartment)).toBe('admitted');
  });

  test('covers children, and neither the parent nor siblings', async () => {
    const { top, a, below, b } = family({
      top: {},
      a: { parent: 'top' },
      below: { parent: 'a' },
      b: { parent: 'top' },
    });
    a.pause(100);
    const results = await Promise.all([top, a, below, b].map((compartment) => attempt(compartment)));
    expect(results).toEqual(['admitted', 'paused', 'paused', 'admitted']);
    expect(below.status().pausedForMs).toBe(100);
  });

  test('lets a reentrant call finish its work', async () => {
    const compartment = compartmentWith({ reentrant: true });
    const inner = compartment.execute(() => (compartment.pause(100), attempt(compartment)));
    expect(await inner).toBe('admitted');
  });

  test('is only counted in observe mode, and does nothing in a disabled registry', async () => {
    const observed = compartmentWith({ mode: 'observe' });
    const disabled = new BulkheadRegistry({ enabled: false }).create('c');
    for (const compartment of [observed, disabled]) {
      compartment.pause(100);
      expect(await attempt(compartment)).toBe('admitted');
    }
    expect(observed.status().wouldReject).toBe(1);
  });

  test.each([undefined, -1, 'soon', NaN])('refuses a duration of %s', (duration) => {
    expect(() => compartmentWith().pause(duration)).toThrow(BulkheadConfigError);
  });
});

const answer = (retryAfter, status = 429) =>
  Object.assign(new Error('slow down'), { status, headers: { 'Retry-After': retryAfter } });
const meet = (compartment, error, call?) =>
  compartment.execute(() => Promise.reject(error), call).catch((thrown) => expect(thrown).toBe(error));

describe('obeyRetryAfter', () => {
  test.each([
    ['2', 2000],
    [' 1.5 ', 1500],
    [3, 3000],
    ['86400', 60_000],
    ['9'.repeat(30), 60_000],
    ['Fri, 01 Jan 2100 00:00:00 GMT', 60_000],
    ['Fri Jan  1 00:00:00 2100', 60_000],
    ['Sunday, 06-Nov-94 08:49:37 GMT', undefined],
    ['0', undefined],
    ['-5', undefined],
    ['in 3000 years', undefined],
    ['Mon, never 25:61:61', undefined],
    ['', undefined],
    [undefined, undefined],
  ])('reads %j', async (header, pausedForMs) => {
    const compartment = compartmentWith({ obeyRetryAfter: true });
    await meet(compartment, answer(header));
    expect(compartment.status().pausedForMs).toBe(pausedForMs);
  });

  test('is off by default, keeps to max, and heeds only 429 and 503', async () => {
    const plain = compartmentWith();
    const capped = compartmentWith({ obeyRetryAfter: { max: '5s' } });
    await meet(plain, answer('9'));
    await meet(capped, answer('9', 500));
    await meet(capped, answer('9', 413));
    expect([await attempt(plain), await attempt(capped)]).toEqual(['admitted', 'admitted']);
    await meet(capped, answer('9', 503));
    expect(capped.status().pausedForMs).toBe(5000);
  });

  test("gives the work's own error and frees the slot if the headers cannot be read", async () => {
    const compartment = compartmentWith({ obeyRetryAfter: true });
    const error = { status: 429, headers: Object.create(Headers.prototype) };
    await expect(compartment.execute(() => Promise.reject(error))).rejects.toSatisfy((its) => its === error);
    expect(compartment.status().active).toBe(0);
  });

  test('keeps half of the queue from a paused tenant', async () => {
    const queue = { maxConcurrentCalls: 1, maxQueuedCalls: 4, maxWaitDuration: '5s' } as const;
    const compartment = compartmentWith({ ...queue, obeyRetryAfter: { scope: 'partition' } });
    await meet(compartment, answer('2'), { partition: 'a' });
    const calls = ['a', 'a', 'a', 'a', 'b', 'b'].map((partition) => hold(compartment, { partition }));
    const refused = 'partition-paused';
    expect(await states(calls)).toEqual(['waiting', 'waiting', refused, refused, 'running', 'waiting']);
  });

  test('pauses before the freed slot goes to a waiter', async () => {
    const compartment = compartmentWith({
      maxConcurrentCalls: 1,
      maxWaitDuration: '5s',
      obeyRetryAfter: true,
    });
    const [first, second] = [hold(compartment), hold(compartment)];
    await first.throw(answer('2'));
    await advance(1999);
    expect(await states(second)).toEqual(['waiting']);
    await advance(1);
    expect(await states(second)).toEqual(['running']);
  });

  test('starts no waiter between the pause and the circuit that the same answer opens', async () => {
    const { top, child } = family({
      top: {
        maxConcurrentCalls: 2,
        maxWaitDuration: '1s',
        circuitBreaker: { slidingWindowSize: 1 },
        isFailure: () => true,
      },
      child: { parent: 'top', maxWaitDuration: '1s', obeyRetryAfter: true },
    });
    const running = hold(child);
    const waiters = [hold(child, { weight: 2 }), hold(top)];
    expect(await states(waiters)).toEqual(['waiting', 'waiting']);
    await running.throw(answer('5'));
    expect(await states(waiters)).toEqual(['circuit-open', 'circuit-open']);
  });

  test('takes no data of the user for a response', async () => {
    const compartment = compartmentWith({ obeyRetryAfter: true });
    await compartment.execute(() => ({ status: 429, headers: { 'retry-after': '5' } }));
    expect(await attempt(compartment)).toBe('admitted');
  });

  test('pauses only the innermost compartment, also when the error is wrapped', async () => {
    const obeys = { obeyRetryAfter: true };
    const { top, child, outer } = family({ top: obeys, child: { ...obeys, parent: 'top' }, outer: obeys });
    const wrap = (cause) => Promise.reject(new Error('could not send', { cause }));
    await outer.execute(() => child.execute(() => Promise.reject(answer('5'))).catch(wrap)).catch(() => {});
    // The child's own refusal passes through too.
    await outer.execute(() => child.execute(() => {})).catch(() => {});
    const results = await Promise.all([top, child, outer].map((compartment) => attempt(compartment)));
    expect(results).toEqual(['admitted', 'paused', 'admitted']);
  });

  test("pauses a parent for its child's call", async () => {
    const { a, b } = family({ top: { obeyRetryAfter: true }, a: { parent: 'top' }, b: { parent: 'top' } });
    await meet(a, answer('5'));
    expect(await attempt(b)).toBe('paused');
  });

  test('with partitions, pauses that tenant alone', async () => {
    const compartment = compartmentWith({ obeyRetryAfter: true, partitions: {}, maxWaitDuration: '1s' });
    await meet(compartment, answer('2'), { partition: 'a' });
    const [refused, other] = [hold(compartment, { partition: 'a' }), hold(compartment, { partition: 'b' })];
    expect(await states(refused, other)).toEqual(['partition-paused', 'running']);
    expect([refused.error.getStatus(), refused.error.retryAfterMs]).toEqual([429, 2000]);
    expect(compartment.partitionStatus('a').pausedForMs).toBe(2000);
    await advance(1500);
    const [waiter, passing] = [hold(compartment, { partition: 'a' }), hold(compartment, { partition: 'b' })];
    await advance(499);
    expect(await states(waiter, passing)).toEqual(['waiting', 'running']);
    expect(compartment.status().state).toBe('available');
    await advance(1);
    expect(await states(waiter)).toEqual(['running']);
  });

  test.each([
    [{ obeyRetryAfter: { scope: 'compartment' }, partitions: {} }, ['paused', 'paused']],
    [{ obeyRetryAfter: { scope: 'partition' } }, ['partition-paused', 'admitted']],
  ])('follows the scope of %j, until resume', async (options, expected) => {
    const compartment = compartmentWith(options);
    const both = () => Promise.all(['a', 'b'].map((partition) => attempt(compartment, { partition })));
    await meet(compartment, answer('2'), { partition: 'a' });
    expect(await both()).toEqual(expected);
    compartment.resume();
    expect(await both()).toEqual(['admitted', 'admitted']);
  });

  test('in observe mode, counts what the pause would refuse', async () => {
    const compartment = compartmentWith({ obeyRetryAfter: true, mode: 'observe' });
    await meet(compartment, answer('2'));
    expect(await attempt(compartment)).toBe('admitted');
    expect(compartment.status().wouldReject).toBe(1);
    compartment.resume();
    await attempt(compartment);
    expect(compartment.status().wouldReject).toBe(1);
  });
});
