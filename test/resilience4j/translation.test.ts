import { availableParallelism } from 'node:os';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import { fromResilience4j } from 'nestjs-bulkhead/resilience4j';
import { describe, expect, it } from 'vitest';
import { deferred } from '../support/async.js';

const file = (section, ...lines) => lines.map((line) => `resilience4j.${section}.${line}\n`).join('');

function leniently(text) {
  const unsupported: string[] = [];
  return {
    ...fromResilience4j(text, { onUnsupported: (setting) => unsupported.push(setting) }),
    unsupported,
  };
}

describe('inheritance', () => {
  it('goes from the instance through baseConfig to configs.default', () => {
    const text = file(
      'bulkhead',
      'configs.default.maxConcurrentCalls=100',
      'configs.default.maxWaitDuration=1s',
      'configs.small.maxConcurrentCalls=5',
      'configs.hasty.baseConfig=small',
      'configs.hasty.maxWaitDuration=0',
      'instances.plain=',
      'instances.based.baseConfig=small',
      'instances.own.baseConfig=small',
      'instances.own.maxConcurrentCalls=7',
      'backends.chained.baseConfig=hasty',
    );
    expect(fromResilience4j(text)).toEqual({
      defaults: { maxConcurrentCalls: 100, maxWaitDuration: 1000 },
      compartments: {
        plain: { maxConcurrentCalls: 100, maxWaitDuration: 1000 },
        based: { maxConcurrentCalls: 5, maxWaitDuration: 1000 },
        own: { maxConcurrentCalls: 7, maxWaitDuration: 1000 },
        chained: { maxConcurrentCalls: 5, maxWaitDuration: 0 },
      },
    });
  });

  it('gives a breaker its baseConfig, the config of its own name or configs.default, and only one', () => {
    const text = file(
      'circuitbreaker',
      'configs.default.slidingWindowSize=10',
      'configs.strict.failureRateThreshold=12.5',
      'instances.plain=',
      'instances.strict=',
      'instances.based.baseConfig=strict',
    );
    const strict = { circuitBreaker: { failureRateThreshold: 12.5, slidingWindowSize: 100 } };
    const { defaults, compartments } = fromResilience4j(text);
    expect(defaults).toEqual({});
    expect(compartments).toMatchObject({
      plain: {
        circuitBreaker: { failureRateThreshold: 50, slidingWindowSize: 10, minimumNumberOfCalls: 10 },
      },
      strict,
      based: strict,
    });
  });

  it.each([
    [['configs.small=', 'instances.a.baseConfig=smal'], /a\.baseConfig is 'smal'.*Did you mean small\?/],
    [
      ['configs.x.baseConfig=y', 'configs.y.baseConfig=x', 'instances.a.baseConfig=x'],
      /y\.baseConfig leads in a circle/,
    ],
  ])('refuses %j', (lines, message) => {
    expect(() => fromResilience4j(file('bulkhead', ...lines))).toThrow(message);
  });
});

describe("resilience4j's own defaults", () => {
  it('are written out for a breaker', () => {
    expect(fromResilience4j(file('circuitbreaker', 'instances.a=')).compartments.a.circuitBreaker).toEqual({
      failureRateThreshold: 50,
      slidingWindowSize: 100,
      minimumNumberOfCalls: 100,
      waitDurationInOpenState: 60_000,
      permittedNumberOfCallsInHalfOpenState: 10,
    });
  });

  it('are written out for a thread pool', () => {
    expect(fromResilience4j(file('thread-pool-bulkhead', 'instances.a=')).compartments.a).toEqual({
      maxConcurrentCalls: availableParallelism(),
      maxQueuedCalls: 100,
      maxWaitDuration: 2 ** 31 - 1,
    });
  });
});

describe('a rate limiter and a time limiter', () => {
  const bulkhead = file('bulkhead.instances.a', 'maxConcurrentCalls=5');

  it('become the quota and maxCallDuration of the compartment of their name', () => {
    const text =
      bulkhead +
      file('ratelimiter', 'configs.default.limitRefreshPeriod=2s', 'instances.a.limit-for-period=10') +
      file('ratelimiter.instances.a', 'timeoutDuration=0', 'subscribeForEvents=true') +
      file('timelimiter.instances.a', 'timeoutDuration=3s', 'cancelRunningFuture=true');
    expect(fromResilience4j(text).compartments).toEqual({
      a: { maxConcurrentCalls: 5, quota: { tokens: 10, per: 2000 }, maxCallDuration: 3000 },
    });
  });

  it("limit no concurrency alone, and have resilience4j's defaults", () => {
    const options = fromResilience4j(
      file('ratelimiter', 'instances.a=') + file('timelimiter', 'instances.b='),
    );
    expect(options.compartments).toEqual({
      a: { maxConcurrentCalls: 2 ** 31 - 1, maxWaitDuration: 5000, quota: { tokens: 100_000, per: 1 } },
      b: { maxConcurrentCalls: 2 ** 31 - 1, maxCallDuration: 1000 },
    });
    expect(() => new BulkheadRegistry(options)).not.toThrow();
  });

  it("report a wait for permits that is not the bulkhead's", () => {
    const { compartments, unsupported } = leniently(
      bulkhead + file('ratelimiter.instances.a', 'timeoutDuration=1s'),
    );
    expect(unsupported).toEqual(['resilience4j.ratelimiter.instances.a.timeoutDuration']);
    expect(compartments.a.maxWaitDuration).toBeUndefined();
  });
});

describe('names from resilience4j 1.x and before', () => {
  it.each([
    ['circuitbreaker', 'ringBufferSizeInClosedState=8', ['slidingWindowSize=8']],
    [
      'circuitbreaker',
      'ring-buffer-size-in-closed-state=200',
      ['slidingWindowSize=200', 'minimumNumberOfCalls=200'],
    ],
    ['circuitbreaker', 'ringBufferSizeInHalfOpenState=2', ['permittedNumberOfCallsInHalfOpenState=2']],
    ['circuitbreaker', 'waitInterval=5000', ['waitDurationInOpenState=5s']],
    ['bulkhead', 'maxWaitTime=20', ['maxWaitDuration=20ms']],
    ['bulkhead', 'maxConcurrentCall=3', ['maxConcurrentCalls=3']],
    ['ratelimiter', 'limitRefreshPeriodInMillis=1000', ['limitRefreshPeriod=1s']],
    ['ratelimiter', 'timeoutInMillis=0', ['timeoutDuration=0']],
  ])('%s.%s', (section, former, current) => {
    expect(
      fromResilience4j(file(`${section}.${section === 'ratelimiter' ? 'limiters' : 'backends'}.a`, former)),
    ).toEqual(fromResilience4j(file(`${section}.instances.a`, ...current)));
  });

  it("give way to today's name beside them, but not to one in a base", () => {
    const [former, current] = ['ringBufferSizeInClosedState=8', 'slidingWindowSize=20'];
    const text =
      file('circuitbreaker.configs.default', 'slidingWindowSize=50') +
      file('circuitbreaker.instances.a', former, current) +
      file('circuitbreaker.instances.b', current, former) +
      file('circuitbreaker.instances.c', former);
    const windows = Object.values<any>(fromResilience4j(text).compartments).map(
      ({ circuitBreaker }) => circuitBreaker.slidingWindowSize,
    );
    expect(windows).toEqual([20, 20, 8]);
  });
});

describe('a setting that cannot be honoured', () => {
  it.each([
    ['circuitbreaker', 'instances.a.record-result-predicate', 'com.shop.IsEmpty'],
    ['circuitbreaker', 'instances.a.recordExceptions', 'java.io.IOException'],
    ['circuitbreaker', 'instances.a.enableExponentialBackoff', 'true'],
    ['circuitbreaker', 'instances.a.maxWaitDurationInHalfOpenState', '5s'],
    ['circuitbreaker', 'instances.a.initialState', 'DISABLED'],
    ['thread-pool-bulkhead', 'instances.a.coreThreadPoolSize', '9999'],
    ['thread-pool-bulkhead', 'instances.a.maxThreadPoolSize', '9999'],
    ['ratelimiter', 'instances.a.limitPerPeriod', '5'],
    ['bulkhead', 'instances.a.maxConcurentCalls', '5'],
    ['bulkhead', 'instance.a.maxConcurrentCalls', '5'],
    ['bulkheads', 'instances.a.maxConcurrentCalls', '5'],
  ])('%s.%s throws, or goes to onUnsupported', (section, setting, value) => {
    const text = file(section, `${setting}=${value}`);
    const key = `resilience4j.${section}.${setting}`;
    expect(() => fromResilience4j(text)).toThrow(
      expect.objectContaining({ code: 'BULKHEAD_CONFIG', message: expect.stringContaining(key) }),
    );
    expect(leniently(text).unsupported).toEqual([key]);
  });

  it('is named together with the others, and a list once', () => {
    const text = file(
      'circuitbreaker.instances.a',
      'ignoreExceptions[0]=A',
      'ignoreExceptions[1]=B',
      'slidingWindow=5',
    );
    expect(() => fromResilience4j(text)).toThrow(
      /^.*Did you mean slidingWindow.*\n\S+ignoreExceptions cannot.*\n.*isFailure.*\n.*onUnsupported/,
    );
  });

  it('is not one that asks for what happens anyway', () => {
    const settings = [
      'slidingWindowType=count_based',
      'enableRandomizedWait=false',
      'maxWaitDurationInHalfOpenState=0s',
      'registerHealthIndicator=true',
      'ignoreExceptions=',
      'recordExceptions=java.io.IOException, java.lang.Exception',
    ];
    expect(leniently(file('circuitbreaker.instances.a', ...settings)).unsupported).toEqual([]);
  });

  it("includes a thread pool with a bulkhead's name, and a default with no instance", () => {
    const text =
      file('bulkhead', 'instances.a.maxConcurrentCalls=3') +
      file('thread-pool-bulkhead', 'instances.a.maxThreadPoolSize=9') +
      file('circuitbreaker', 'configs.default.slidingWindowSize=5');
    expect(leniently(text)).toEqual({
      defaults: {},
      compartments: { a: { maxConcurrentCalls: 3 } },
      unsupported: [
        'resilience4j.thread-pool-bulkhead.instances.a',
        'resilience4j.circuitbreaker.configs.default',
      ],
    });
  });
});

describe('in a registry', () => {
  /** Starts calls that stay open, and counts those that run at once and those that are refused. */
  async function flood(text, calls) {
    const compartment = new BulkheadRegistry(fromResilience4j(text)).get('a');
    const gate = deferred<void>();
    let started = 0;
    const work = () => (started++, gate.promise);
    const outcomes = Promise.allSettled(Array.from({ length: calls }, () => compartment.execute(work)));
    const atOnce = started;
    gate.resolve();
    return { atOnce, refused: (await outcomes).filter(({ status }) => status === 'rejected').length };
  }

  it.each([
    ['a bulkhead', file('bulkhead.instances.a', 'maxConcurrentCalls=150'), 150, 50],
    [
      'a bulkhead that waits',
      file('bulkhead.instances.a', 'maxConcurrentCalls=150', 'maxWaitDuration=1m'),
      150,
      0,
    ],
    [
      'a thread pool',
      file(
        'thread-pool-bulkhead.instances.a',
        'maxThreadPoolSize=4',
        'coreThreadPoolSize=4',
        'queueCapacity=6',
      ),
      4,
      190,
    ],
    [
      'a thread pool with no queue',
      file(
        'thread-pool-bulkhead.instances.a',
        'maxThreadPoolSize=4',
        'coreThreadPoolSize=1',
        'queueCapacity=0',
      ),
      4,
      196,
    ],
    [
      'a rate limiter',
      file('ratelimiter.instances.a', 'limitForPeriod=30', 'limitRefreshPeriod=1d', 'timeoutDuration=0'),
      30,
      170,
    ],
    ['a breaker alone', file('circuitbreaker', 'instances.a='), 200, 0],
    [
      'a breaker and a default bulkhead',
      file('circuitbreaker', 'instances.a=') + file('bulkhead', 'configs.default.maxConcurrentCalls=8'),
      8,
      192,
    ],
  ])('%s admits what it would in Java', async (_, text, atOnce, refused) => {
    expect(await flood(text, 200)).toEqual({ atOnce, refused });
  });

  it('a breaker opens when its window is full', async () => {
    const compartment = new BulkheadRegistry(
      fromResilience4j(file('circuitbreaker.instances.a', 'slidingWindowSize=30')),
    ).get('a');
    let ran = 0;
    for (let call = 0; call < 40; call++)
      await compartment.execute(() => Promise.reject(new Error(`${ran++}`))).catch(() => {});
    expect(ran).toBe(30);
  });
});
