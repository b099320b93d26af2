import { InternalServerErrorException, NotFoundException } from '@nestjs/common';
import { BulkheadFullException, type Compartment } from 'nestjs-bulkhead';
import { expect, test } from 'vitest';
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
} from './support.js';

useFakeClock();

const circuitBreaker = {
  slidingWindowSize: 4,
  waitDurationInOpenState: '5s',
  permittedNumberOfCallsInHalfOpenState: 2,
};
const circuit = (compartment: Compartment) => compartment.status().circuit;

/** One call for each letter: x fails, and any other succeeds. */
async function play(compartment: Compartment, outcomes: string, error: unknown = new Error('broken')) {
  for (const outcome of outcomes)
    await compartment.execute(() => (outcome === 'x' ? Promise.reject(error) : undefined)).catch(() => {});
  return circuit(compartment);
}

async function halfOpen(options = {}) {
  const compartment = compartmentWith({ circuitBreaker, ...options });
  await play(compartment, 'xxxx');
  await advance(5000);
  return compartment;
}

test('by default it opens at half of 20 calls, for 10 s, and then allows three probes', async () => {
  const compartment = compartmentWith({ circuitBreaker: true });
  expect(await play(compartment, 'x'.repeat(10) + '.'.repeat(9))).toBe('closed');
  expect(await play(compartment, '.')).toBe('open');
  await advance(9999);
  await expect(compartment.execute(() => {})).rejects.toMatchObject({
    reason: 'circuit-open',
    retryAfterMs: 1,
  });
  await advance(1);
  expect(await tally(holdMany(4, compartment))).toEqual({ running: 3, 'circuit-open': 1 });
});

test('it judges only the latest calls, by the threshold and the minimum', async () => {
  const options = { slidingWindowSize: 4, failureRateThreshold: 75, minimumNumberOfCalls: 2 };
  const compartment = compartmentWith({ circuitBreaker: options });
  expect(await play(compartment, '.x.x.x.x')).toBe('closed');
  expect(await play(compartment, 'x')).toBe('open');
  expect(await play(compartmentWith({ circuitBreaker: options }), 'xx')).toBe('open');
});

test.each([
  ['..', 'closed'],
  ['.', 'half-open'],
  ['x.', 'open'],
])('probes %s leave it %s', async (probes, state) => {
  expect(await play(await halfOpen(), probes)).toBe(state);
});

test('opening refuses those who wait, in children too', async () => {
  const { a, b } = family({
    database: { maxConcurrentCalls: 1, circuitBreaker: { slidingWindowSize: 1 } },
    a: { parent: 'database', maxWaitDuration: '1m' },
    b: { parent: 'database', maxWaitDuration: '1m' },
  });
  const calls = [hold(a), hold(a), hold(b)];
  await calls[0]!.throw();
  expect(await states(calls, hold(b))).toEqual(['failed', 'circuit-open', 'circuit-open', 'circuit-open']);
});

test('1,000 rejections, its own or from further down, leave it closed', async () => {
  const compartment = compartmentWith({ maxConcurrentCalls: 0, circuitBreaker });
  await play(compartment, '.'.repeat(1000));
  compartment.resize({ maxConcurrentCalls: 1 });
  const rejection = new BulkheadFullException({ compartment: 'other', reason: 'full' });
  expect(await play(compartment, 'x'.repeat(1000), rejection)).toBe('closed');
});

test.each([
  ['a 404', new NotFoundException(), 'closed'],
  ["a client's 400", { response: { status: 400 } }, 'closed'],
  ["the work's own abort", AbortSignal.abort().reason, 'open'],
  ['a 500', new InternalServerErrorException(), 'open'],
  ['null', null, 'open'],
])('%s leaves it as the default isFailure says', async (_, error, state) => {
  expect(await play(compartmentWith({ circuitBreaker }), 'xxxx', error)).toBe(state);
});

test('isFailure decides, and one that throws counts a failure', async () => {
  const withRule = (isFailure: (error: any) => boolean) => compartmentWith({ circuitBreaker, isFailure });
  expect(
    await play(
      withRule(() => false),
      'xxxx',
    ),
  ).toBe('closed');
  expect(
    await play(
      withRule((error) => error.status === 404),
      'xxxx',
      new NotFoundException(),
    ),
  ).toBe('open');
  expect(
    await play(
      withRule((error) => error.no.such.key),
      'xxxx',
    ),
  ).toBe('open');
});

test.each([
  ['its reason', 'gone', 'closed'],
  ['an error caused by it', new Error('stopped', { cause: 'gone' }), 'closed'],
  ["axios's cancel", { name: 'CanceledError' }, 'closed'],
  ['another error', new Error('broken'), 'open'],
])('after the caller aborts, work that throws %s', async (_, error, state) => {
  const compartment = compartmentWith({ circuitBreaker: { slidingWindowSize: 1 } });
  const call = hold(compartment);
  await call.abort('gone');
  await call.throw(error);
  expect(circuit(compartment)).toBe(state);
});

test('a probe that is cancelled, before it runs or while it does, lets another in', async () => {
  const compartment = await halfOpen({ maxConcurrentCalls: 1, maxWaitDuration: '1s' });
  const [running, waiting] = holdMany(2, compartment);
  await waiting!.abort();
  await running!.abort('gone');
  await running!.throw('gone');
  expect(await play(compartment, '..')).toBe('closed');
});

test('a call from before it opened is no probe', async () => {
  const compartment = compartmentWith({ circuitBreaker });
  const old = holdMany(2, compartment);
  await play(compartment, 'xxxx');
  await advance(5000);
  expect(circuit(compartment)).toBe('half-open');
  for (const call of old) await call.finish();
  expect(circuit(compartment)).toBe('half-open');
});

test('work that hangs counts at maxCallDuration', async () => {
  const compartment = compartmentWith({ circuitBreaker, maxCallDuration: 100 });
  holdMany(4, compartment);
  await advance(100);
  expect(await attempt(compartment)).toBe('circuit-open');
});

test('an acquired permit reports a failure with fail', async () => {
  const compartment = compartmentWith({ circuitBreaker: { slidingWindowSize: 1 } });
  const permit = await compartment.acquire();
  permit.fail(new Error('broken'));
  permit.release();
  expect(compartment.status().state).toBe('circuit-open');
});

/** One call for each duration, all of which succeed. */
async function last(compartment: Compartment, ...durations: number[]) {
  for (const ms of durations) {
    const call = hold(compartment);
    await advance(ms);
    await call.finish();
  }
  return circuit(compartment);
}

const slowCalls = { ...circuitBreaker, slowCallRateThreshold: 75, slowCallDurationThreshold: '100ms' };

test('slow calls open it at their own rate, and slow probes open it again', async () => {
  const compartment = compartmentWith({ circuitBreaker: slowCalls });
  expect(await last(compartment, 101, 100, 100, 101, 101)).toBe('closed');
  expect(await last(compartment, 101)).toBe('open');
  await advance(5000);
  expect(await last(compartment, 101, 101)).toBe('open');
  await advance(5000);
  expect(await last(compartment, 101, 1)).toBe('closed');
});

test('slow calls count for nothing by default, and the wait for a slot is not slowness', async () => {
  expect(await last(compartmentWith({ circuitBreaker }), 1e5, 1e5, 1e5, 1e5)).toBe('closed');
  const queued = compartmentWith({ circuitBreaker: slowCalls, maxConcurrentCalls: 1, maxWaitDuration: '1s' });
  for (const call of holdMany(6, queued)) await advance(90).then(call.finish);
  expect(circuit(queued)).toBe('closed');
});

test('a window by time judges every call of its last seconds, and no older one', async () => {
  const byTime = { slidingWindowType: 'time', slidingWindowSize: 2, minimumNumberOfCalls: 6 } as const;
  const compartment = compartmentWith({ circuitBreaker: byTime });
  expect(await play(compartment, 'xxxxx')).toBe('closed');
  await advance(2000);
  expect(await play(compartment, 'x.......')).toBe('closed');
  await advance(1999);
  expect(await play(compartment, 'xxxxx')).toBe('closed');
  await advance(1);
  expect(await play(compartment, 'x')).toBe('open');
});

test('a timeout is announced before the refusals that it causes', async () => {
  const { registry, api } = family({
    api: {
      maxConcurrentCalls: 1,
      maxWaitDuration: '1s',
      maxCallDuration: 100,
      circuitBreaker: { slidingWindowSize: 1 },
    },
  });
  holdMany(2, api);
  const events = eventsOf(registry);
  await advance(100);
  const types = events.map(({ type }) => type);
  expect(types.filter((type) => type === 'timed-out' || type === 'rejected')).toEqual([
    'timed-out',
    'rejected',
  ]);
});

test('a longer wait does not open a circuit again whose wait was over, though nobody had looked', async () => {
  const circuitBreaker = { slidingWindowSize: 1, waitDurationInOpenState: 100 };
  const api = compartmentWith({ partitions: { circuitBreaker } });
  await hold(api, { partition: 'acme' }).throw();
  await advance(200);
  api.configure({ partitions: { circuitBreaker: { ...circuitBreaker, waitDurationInOpenState: 1000 } } });
  expect(await attempt(api, { partition: 'acme' })).toBe('admitted');
});

test('a longer window by time does not bring back calls that had left it, though nobody had looked', async () => {
  const byTime = { slidingWindowType: 'time', slidingWindowSize: 1, minimumNumberOfCalls: 2 } as const;
  const api = compartmentWith({ circuitBreaker: byTime });
  await play(api, 'x');
  await advance(3000);
  api.configure({ circuitBreaker: { ...byTime, slidingWindowSize: 60 } });
  expect(await play(api, 'o')).toBe('closed');
});
