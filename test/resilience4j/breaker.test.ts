import { BulkheadRegistry } from 'nestjs-bulkhead';
import { fromResilience4j } from 'nestjs-bulkhead/resilience4j';
import { runInNewContext } from 'node:vm';
import { describe, expect, it, onTestFinished, vi } from 'vitest';

const file = (...lines) => lines.map((line) => `resilience4j.circuitbreaker.${line}\n`).join('');
const instance = (...lines) => file(...lines.map((line) => `instances.a.${line}`));
const breakerOf = (...lines) => fromResilience4j(instance(...lines)).compartments.a.circuitBreaker;

describe('slow calls and a window by time', () => {
  it.each([
    [['slow-call-rate-threshold=12.5'], { slowCallRateThreshold: 12.5, slowCallDurationThreshold: 60_000 }],
    [['slowCallDurationThreshold=PT2S'], { slowCallRateThreshold: 100, slowCallDurationThreshold: 2000 }],
    [
      ['slidingWindowType=TIME_BASED', 'slidingWindowSize=5'],
      { slidingWindowType: 'time', slidingWindowSize: 5, minimumNumberOfCalls: 100 },
    ],
    [['sliding-window-type=time-based'], { slidingWindowType: 'time', slidingWindowSize: 100 }],
  ])("%j take resilience4j's defaults for the rest", (lines, expected) => {
    expect(breakerOf(...lines)).toMatchObject(expected);
  });

  it.each([
    ['slidingWindowType=TIME', /must be COUNT_BASED or TIME_BASED, but is 'TIME'/],
    ['slowCallRateThreshold=150', /must be a percentage/],
    ['ignoreExceptions=a.B); run(', /must name Java classes/],
  ])('refuses %s', (line, message) => {
    expect(() => breakerOf(line)).toThrow(message);
  });

  it('open the circuit for slow calls that lie in one window', async () => {
    vi.useFakeTimers({ toFake: ['performance', 'setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    const text = instance(
      'slidingWindowType=TIME_BASED',
      'slidingWindowSize=10',
      'minimumNumberOfCalls=2',
      'slowCallDurationThreshold=1s',
    );
    const compartment = new BulkheadRegistry(fromResilience4j(text)).get('a');
    const slowCall = () => compartment.execute(() => void vi.advanceTimersByTime(1500));
    await slowCall();
    vi.advanceTimersByTime(20_000);
    await slowCall();
    await slowCall();
    await expect(slowCall()).rejects.toMatchObject({ reason: 'circuit-open' });
  });
});

describe('Java exceptions', () => {
  class IOException extends Error {}
  class NotFound extends IOException {}
  class Timeout extends Error {}
  const IsBroken = (error) => error.constructor === Error;
  const ERRORS = [new IOException(), new NotFound(), new Timeout(), new Error()];

  /** Does what a user would: pastes the lines of the error into the option. */
  function pasted(text) {
    const reasons: string[] = [];
    fromResilience4j(text, { onUnsupported: (_, reason) => reasons.push(reason) });
    const lines = reasons.flatMap((reason) => reason.split('\n').slice(1));
    expect(() => fromResilience4j(text)).toThrow(lines[0]);
    const compartments = runInNewContext(`({${lines.join('')}})`, {
      IOException,
      NotFound,
      Timeout,
      IsBroken,
    });
    return fromResilience4j(text, { compartments }).compartments;
  }
  const failuresOf = ({ isFailure }: any) =>
    ERRORS.filter(isFailure).map(({ constructor }) => constructor.name);

  it.each([
    [['recordExceptions=java.io.IOException, a.Timeout'], ['IOException', 'NotFound', 'Timeout']],
    [
      ['ignoreExceptions[1]=a.Timeout', 'ignoreExceptions[0]=a.Http$NotFound'],
      ['IOException', 'Error'],
    ],
    [
      ['recordExceptions=IOException,Timeout', 'ignoreExceptions=NotFound'],
      ['IOException', 'Timeout'],
    ],
    [
      ['recordExceptions=java.lang.Throwable', 'ignoreExceptions=IOException'],
      ['Timeout', 'Error'],
    ],
    [
      ['recordExceptions=Timeout', 'recordFailurePredicate=a.IsBroken'],
      ['Timeout', 'Error'],
    ],
    [['ignoreExceptionPredicate=a.IsBroken'], ['IOException', 'NotFound', 'Timeout']],
    [
      ['recordExceptions[0]=IOException', 'recordExceptions[1]=NotFound', 'recordExceptions[0]=Timeout'],
      ['Timeout'],
    ],
  ])('%j: the line in the error counts what Java would', (lines, failures) => {
    expect(failuresOf(pasted(instance(...lines)).a)).toEqual(failures);
  });

  it('give each instance its own line, with what it inherits', () => {
    const { a, 'b"c': other } = pasted(
      file(
        'configs.default.recordExceptions=java.io.IOException',
        'configs.unused.recordExceptions=a.Unknown',
        'instances.a.slidingWindowSize=5',
        'instances.b"c.ignoreExceptions=a.NotFound',
      ),
    );
    expect([failuresOf(a), failuresOf(other)]).toEqual([['IOException', 'NotFound'], ['IOException']]);
    expect(a.circuitBreaker).toMatchObject({ slidingWindowSize: 5 });
  });

  it('refuse a line for an instance that is not there', () => {
    const compartments = { ordres: { isFailure: () => true } };
    expect(() => fromResilience4j(file('instances.orders='), { compartments })).toThrow(
      /Did you mean orders/,
    );
  });
});
