import { inspect } from 'node:util';
import { HttpException } from '@nestjs/common';
import { BulkheadConfigError, BulkheadFullException, BulkheadRegistry } from 'nestjs-bulkhead';
import { describe, expect, test } from 'vitest';
import {
  advance,
  attempt,
  compartmentWith,
  family,
  hold,
  holdMany,
  states,
  useFakeClock,
} from './support.js';

useFakeClock();

describe('BulkheadFullException', () => {
  test.each([
    ['full', 503],
    ['parent-full', 503],
    ['cluster-full', 503],
    ['quota-exhausted', 503],
    ['circuit-open', 503],
    ['store-unavailable', 503],
    ['closed', 503],
    ['partition-full', 429],
    ['too-large', 413],
  ] as const)('%s is HTTP %i', (reason, status) => {
    expect(new BulkheadFullException({ compartment: 'c', reason }).getStatus()).toBe(status);
  });

  test('says what happened, and shows the tenant only to code that asks', async () => {
    const { stackTraceLimit } = Error;
    const call = hold(compartmentWith({ maxConcurrentCalls: 0, maxWaitDuration: 30 }), {
      partition: 'secret',
    });
    await advance(30);
    const { error } = call;
    expect([error instanceof BulkheadFullException, error instanceof HttpException]).toEqual([true, true]);
    expect(error).toMatchObject({
      name: 'BulkheadFullException',
      code: 'BULKHEAD_FULL',
      partition: 'secret',
      waitedMs: 30,
    });
    expect(error.stack).toBe("BulkheadFullException: Compartment 'c' is full.");
    expect(error.getResponse()).toEqual({
      statusCode: 503,
      error: 'Service Unavailable',
      message: "Compartment 'c' is full.",
      code: 'BULKHEAD_FULL',
      compartment: 'c',
      reason: 'full',
      retryAfterMs: 1000,
    });
    expect(inspect(error) + JSON.stringify(error)).not.toContain('secret');
    expect(Error.stackTraceLimit).toBe(stackTraceLimit);
  });

  test('names the first limit: tenant, compartment, parent, quota, breaker', async () => {
    const { server, c } = family({
      server: {},
      c: {
        parent: 'server',
        partitions: { overrides: { banned: { maxConcurrentCalls: 0 } } },
        quota: { tokens: 1, per: '1s' },
        circuitBreaker: { slidingWindowSize: 1 },
      },
    });
    await hold(c).throw();
    for (const compartment of [server, c]) compartment.resize({ maxConcurrentCalls: 0 });
    const reasons = [await attempt(c, { partition: 'banned' }), await attempt(c)];
    for (const compartment of [c, server]) {
      compartment.resize({ maxConcurrentCalls: 1 });
      reasons.push(await attempt(c));
    }
    await advance(1000);
    expect([...reasons, await attempt(c)]).toEqual([
      'partition-full',
      'full',
      'parent-full',
      'quota-exhausted',
      'circuit-open',
    ]);
  });
});

describe('BulkheadConfigError', () => {
  const build = (options: any) => () => new BulkheadRegistry(options);

  test.each<[object, string]>([
    [{ maxConcurentCalls: 1 }, 'maxConcurentCalls is not an option. Did you mean maxConcurrentCalls?'],
    [{ maxConcurrentCalls: -1 }, 'maxConcurrentCalls must be a whole number of 0 or more, but is -1.'],
    [{ maxConcurrentCalls: 1.5 }, 'maxConcurrentCalls must be a whole number of 0 or more, but is 1.5.'],
    [{ maxConcurrentCalls: '' }, "maxConcurrentCalls must be a whole number of 0 or more, but is ''."],
    [{ maxConcurrentCalls: 'ten' }, "maxConcurrentCalls must be a whole number of 0 or more, but is 'ten'."],
    [{ maxQueuedCalls: Infinity }, 'maxQueuedCalls must be a whole number of 0 or more, but is Infinity.'],
    [{ maxWaitDuration: Infinity }, 'maxWaitDuration must be a duration such as'],
    [{ maxWaitDuration: 'soon' }, 'maxWaitDuration must be a duration such as'],
    [{ maxWaitDuration: '30d' }, 'maxWaitDuration must be a duration such as'],
    [{ maxCallDuration: 0 }, 'maxCallDuration must be a duration such as'],
    [
      { parent: 'sever' },
      "parent is 'sever', which is not a compartment. Add it to compartments. Did you mean server?",
    ],
    [{ parent: 'c' }, "parent is 'c', which makes a cycle: c -> c."],
    [{ reservedCalls: 1 }, 'reservedCalls is 1, but there is no parent to reserve them in.'],
    [
      { parent: 'server', reservedCalls: 11 },
      "reservedCalls is 11, which brings the reservations in 'server' to 11, above its limit of 10.",
    ],
    [{ reservedForCritical: 26 }, 'reservedForCritical is 26, above its maxConcurrentCalls of 25.'],
    [{ partitions: 3 }, 'partitions must be an object, but is 3.'],
    [
      { partitions: { overrides: { a: { maxQueuedCalls: -1 } } } },
      'partitions.overrides.a.maxQueuedCalls must be a whole',
    ],
    [{ quota: { tokens: 5 } }, 'quota.per is required.'],
    [{ quota: { tokens: 0, per: '1s' } }, 'quota.tokens must be a number above 0, but is 0.'],
    [{ circuitBreaker: 'yes' }, "circuitBreaker must be true or false, but is 'yes'."],
    [
      { circuitBreaker: { failureRateThreshold: 0.5 } },
      'circuitBreaker.failureRateThreshold must be a percentage from 1 to 100',
    ],
    [{ isFailure: true }, 'isFailure must be a function, but is true.'],
    [
      { adaptive: { minConcurrentCalls: 30 } },
      'adaptive.minConcurrentCalls is 30, above its maxConcurrentCalls of 25.',
    ],
    [{ cluster: { maxConcurrentCalls: 1 } }, 'cluster.onUnavailable is required.'],
    [{ cluster: { maxConcurrentCalls: 1, onUnavailable: 'reject' } }, 'cluster needs a store.'],
    [{ mode: 'watch' }, "mode must be one of 'enforce', 'observe', but is 'watch'."],
    [{ reentrant: 1 }, 'reentrant must be true or false, but is 1.'],
  ])('for %j', (c, message) => {
    const attempt = build({ compartments: { server: { maxConcurrentCalls: 10 }, c } });
    expect(attempt).toThrow(BulkheadConfigError);
    expect(attempt).toThrow(`compartments.c.${message}`);
  });

  test.each<[object, string]>([
    [{ compartment: {} }, 'compartment is not an option. Did you mean compartments?'],
    [{ compartments: [] }, 'compartments must be an object'],
    [{ defaults: { maxConcurrentCalls: -1 } }, 'defaults.maxConcurrentCalls must be a whole number'],
    [{ leaseStore: {} }, 'leaseStore must be a lease store'],
    [{ shutdownTimeout: -1 }, 'shutdownTimeout must be a duration'],
    [{ compartments: { a: { parent: 'b' }, b: { parent: 'a' } } }, 'makes a cycle: a -> b -> a.'],
  ])('for the registry options %j', (options, message) => {
    expect(build(options)).toThrow(message);
  });

  test('for an unknown, taken or empty name, and a bad resize', () => {
    const { registry, payment } = family({ payment: {} });
    expect(() => registry.get('paymnt')).toThrow(/There is no compartment 'paymnt'.*Did you mean payment\?/);
    expect(() => registry.create('payment')).toThrow("There is already a compartment 'payment'.");
    expect(() => registry.create('')).toThrow("A compartment's name must not be empty");
    expect(() => payment.resize({ maxConcurrentCalls: -1 })).toThrow(
      'payment.resize.maxConcurrentCalls must be a whole',
    );
  });
});

test.each<[any, string]>([
  [{ weight: 0 }, 'weight must be a whole number of 1 or more, but is 0.'],
  [{ weight: 1.5 }, 'weight must be'],
  [{ weight: NaN }, 'weight must be'],
  [{ cost: -1 }, 'cost must be a finite number of 0 or more, but is -1.'],
  [{ cost: Infinity }, 'cost must be'],
  [{ priority: 'high' }, "priority must be 'critical', 'normal' or 'low', but is 'high'."],
  [{ signal: new AbortController() }, 'signal must be an AbortSignal'],
  [{ partition: ['a'] }, 'The tenant key must be a string, but its type is object.'],
  [{ partition: 'k'.repeat(257) }, 'The tenant key has 257 characters. Use at most 256, or hash it.'],
  ['tenant', 'options must be an object'],
])('bad call options fail the call and take nothing (%#)', async (options, message) => {
  const compartment = compartmentWith({ quota: { tokens: 5, per: '1h' } });
  await expect(compartment.execute(() => {}, options)).rejects.toThrow(message);
  await expect(compartment.acquire(options)).rejects.toThrow(message);
  expect(() => compartment.tryAcquire(options)).toThrow(message);
  expect(compartment.status()).toMatchObject({ active: 0, quotaAvailable: 5 });
});

test.each([
  [250, 250],
  ['250', 250],
  ['250ms', 250],
  [' 1.1 S ', 1100],
  ['2m', 120_000],
  ['1h', 3_600_000],
  ['PT0.5S', 500],
  ['P1DT1M', 86_460_000],
])('the duration %j is %i ms, beside a numeric string', async (maxWaitDuration, ms) => {
  const calls = holdMany(2, compartmentWith({ maxConcurrentCalls: '1', maxWaitDuration }));
  await advance(ms);
  expect([await states(calls), calls[1]!.error.waitedMs]).toEqual([['running', 'full'], ms]);
});
