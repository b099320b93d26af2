import { Readable, Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { Injectable } from '@nestjs/common';
import fc from 'fast-check';
import { Bulkhead, BulkheadRegistry, BulkheadSignal, type BulkheadOptions } from 'nestjs-bulkhead';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { fieldsOf } from '../../lib/nest/jobs/request-fields.js';
import { EMPTY_CONTEXT, runInContext } from '../../lib/core/extension.js';
import { deferred, settle } from '../support/async.js';
import { startApp } from '../support/nest.js';

afterEach(() => void vi.useRealTimers());

type Body = (signal: AbortSignal) => AsyncGenerator<any, any, any>;

async function* count() {
  yield* [1, 2, 3];
}

async function read(source: AsyncIterable<unknown>) {
  const values: unknown[] = [];
  for await (const value of source) values.push(value);
  return values;
}

async function start(options: BulkheadOptions = {}) {
  const guard = () => Bulkhead({ name: 'llm', maxConcurrentCalls: 1, ...options });
  @Injectable()
  class Model {
    @guard()
    async *generate(
      body: Body = count,
      @BulkheadSignal() signal?: AbortSignal,
    ): AsyncGenerator<any, any, any> {
      return yield* body(signal!);
    }

    @guard()
    async promise(produce: () => any) {
      return produce();
    }
  }
  const { app, status } = await startApp({ providers: [Model], options: { compartments: { db: {} } } });
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
  const model = app.get(Model);
  return {
    model,
    registry: app.get(BulkheadRegistry),
    status: () => status('llm'),
    active: () => status('llm').active,
  };
}

describe('an async * method', () => {
  test('takes its slot at the first next(), and passes values both ways', async () => {
    const { model, active } = await start();
    const echo = model.generate(async function* () {
      return [yield 'first'];
    });
    const [unread, refused] = [model.generate(), model.generate()];
    await settle();
    expect(active()).toBe(0);
    expect(await echo.next()).toEqual({ value: 'first', done: false });
    await expect(refused.next()).rejects.toMatchObject({ reason: 'full' });
    expect(await echo.next('sent')).toEqual({ value: ['sent'], done: true });
    await unread.return(undefined);
    expect([await read(model.generate()), active()]).toEqual([[1, 2, 3], 0]);
  });

  test('runs within the limit, whatever reads it', async () => {
    const { model } = await start({ maxConcurrentCalls: 2, maxWaitDuration: '1m' });
    let [open, peak] = [0, 0];
    async function* body() {
      peak = Math.max(peak, ++open);
      try {
        yield* [1, 2];
      } finally {
        await settle();
        open--;
      }
    }
    const readers = [
      read,
      (source) => Readable.from(source).toArray(),
      (source) => Readable.from(source).take(1).toArray(),
    ];
    const results = await Promise.all(
      [...readers, ...readers, ...readers].map((reader) => reader(model.generate(body))),
    );
    expect([results.flat().length, peak]).toEqual([15, 2]);
  });

  test('leaves the queue when it is returned, and aborts the signal of a read under way', async () => {
    const { model, status } = await start({
      maxWaitDuration: '1m',
      circuitBreaker: { minimumNumberOfCalls: 1 },
    });
    const running = model.generate(async function* (signal) {
      yield await new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
    });
    const waiting = model.generate();
    const reads = [running.next(), waiting.next()];
    await settle();
    await waiting.return(undefined);
    await running.return(undefined);
    expect(await Promise.all(reads)).toMatchObject([{ done: true }, { done: true }]);
    expect(status()).toMatchObject({ active: 0, circuit: 'closed', totals: { admitted: 1, cancelled: 1 } });
  });

  test('leaves the queue when the Node stream that reads it is destroyed', async () => {
    const { model, status } = await start({ maxWaitDuration: '1m' });
    await model.generate().next();
    const stream = Readable.from(model.generate()).on('error', () => {});
    stream.resume();
    await settle();
    expect(status().queued).toBe(1);
    stream.destroy(new Error('The client has left.'));
    await settle();
    expect(status()).toMatchObject({ queued: 0, totals: { admitted: 1, cancelled: 1 } });
  });

  test.each<[unknown, () => unknown]>([
    [[1, 2, 3], count],
    [[1, 2, 3], async () => count()],
    [['a', 'b'], () => ['a', 'b']],
    [['busy'], () => 'busy'],
    [[], () => undefined],
  ])('yields %j from its fallback', async (values, fallback) => {
    const { model } = await start({ maxConcurrentCalls: 0, fallback });
    expect(await read(model.generate())).toEqual(values);
  });

  test.each([1, 0])(
    'with %d slots, runs as the tenant that it was called for, not as its reader',
    async (maxConcurrentCalls) => {
      const tenants: unknown[] = [];
      async function* body() {
        for (const _ of [1, 2]) yield await registry.get('db').execute(() => {});
      }
      const classify = () => ({ priority: 'low' as const });
      const { model, registry } = await start({ maxConcurrentCalls, classify, fallback: body });
      registry.events.subscribe((event) => {
        if (event.type === 'admitted' && event.compartment === 'db')
          tenants.push(`${event.partition} ${event.priority}`);
      });
      const stream = registry.runAs({ partition: 'caller' }, () => model.generate(body));
      await registry.runAs({ partition: 'reader' }, async () => {
        for await (const _ of stream) await registry.get('db').execute(() => {});
      });
      expect(tenants).toEqual(['caller low', 'reader normal', 'caller low', 'reader normal']);
    },
  );

  test('keeps its deadline between reads', async () => {
    const { model, registry } = await start({ classify: () => ({ deadline: Date.now() + 1000 }) });
    const stream = model.generate(async function* (signal) {
      yield signal.aborted;
      yield signal.aborted;
      await registry.get('db').execute(() => {});
    });
    const first = await stream.next();
    await vi.advanceTimersByTimeAsync(1010);
    expect([first.value, (await stream.next()).value]).toEqual([false, true]);
    await expect(stream.next()).rejects.toMatchObject({ reason: 'deadline-exceeded' });
  });
});

/** A stream with a private member, whose iterator is another object. */
class Reply {
  readonly #body: () => AsyncIterator<unknown>;

  constructor(body: () => AsyncIterator<unknown>) {
    this.#body = body;
  }

  [Symbol.asyncIterator]() {
    return this.#body();
  }
}

describe.each<[string, (model: any, body: any) => any]>([
  ['an async * method', (model, body) => model.generate(body)],
  ['a promise of a generator', (model, body) => model.promise(body)],
  ['a promise of another iterable', (model, body) => model.promise(() => new Reply(body))],
])('the slot of %s', (_name, call) => {
  const open = async (model, body) => (await call(model, body))[Symbol.asyncIterator]();

  test('is free after any steps that end it, which give what they give unguarded', async () => {
    const { model, active } = await start();
    const steps = fc.array(fc.constantFrom('next', 'next', 'return', 'throw'), { maxLength: 6 });
    const property = fc.asyncProperty(steps, fc.nat(4), async (names, failsAt) => {
      async function* body() {
        for (let index = 0; index < 3; index++) {
          if (index === failsAt) throw new Error('broken');
          try {
            yield yield index;
          } catch (error) {
            yield `caught ${error as string}`;
          }
        }
      }
      const play = async (iterator) => {
        const results: unknown[] = [];
        for (const name of [...names, 'return']) results.push(await iterator[name](name).catch(String));
        return results;
      };
      expect([await play(await open(model, body)), active()]).toEqual([await play(body()), 0]);
    });
    await fc.assert(property, { seed: 16, numRuns: 200 });
  });

  test('is freed when the clean-up after a break has ended', async () => {
    const { model, active } = await start();
    const cleanUp = deferred();
    const iterator = await open(model, async function* () {
      try {
        yield 1;
      } finally {
        await cleanUp.promise;
      }
    });
    await iterator.next();
    const returned = iterator.return();
    await settle();
    expect(active()).toBe(1);
    cleanUp.resolve();
    await returned;
    expect(active()).toBe(0);
  });

  test('is freed by an error, which the breaker counts', async () => {
    const { model, status } = await start({ circuitBreaker: { minimumNumberOfCalls: 1 } });
    const stream = await call(model, async function* () {
      yield 1;
      throw new Error('broken');
    });
    await expect(read(stream)).rejects.toThrow('broken');
    expect(status()).toMatchObject({ active: 0, circuit: 'open' });
  });

  test('is freed by an error that its reader throws in, which is no failure', async () => {
    const { model, status } = await start({ circuitBreaker: { minimumNumberOfCalls: 1 } });
    const stream = Readable.from(await call(model, count));
    const leaving = new Writable({ write: () => void leaving.destroy(), objectMode: true, highWaterMark: 1 });
    await expect(pipeline(stream, leaving)).rejects.toThrow('Premature close');
    await settle();
    expect(status()).toMatchObject({ active: 0, circuit: 'closed' });
  });

  test('is kept while a reader waits, and freed once it lies unread for 30 s, with nothing lost', async () => {
    const { model, active } = await start();
    const slow = deferred();
    const iterator = await open(model, async function* () {
      yield await slow.promise;
      yield 'rest';
    });
    const first = iterator.next();
    await vi.advanceTimersByTimeAsync(100_000);
    slow.resolve();
    await first;
    await vi.advanceTimersByTimeAsync(29_999);
    expect(active()).toBe(1);
    await vi.advanceTimersByTimeAsync(1);
    expect([active(), (await iterator.next()).value, vi.getTimerCount()]).toEqual([0, 'rest', 0]);
  });

  test.each(['waits', 'is away'])(
    'is kept past maxCallDuration until return() settles, if the reader %s',
    async (reader) => {
      const { model, active } = await start({ maxCallDuration: 100 });
      const [stuck, cleanUp] = [deferred(), deferred()];
      const iterator = await open(model, async function* () {
        try {
          yield 1;
          yield await stuck.promise;
        } finally {
          await cleanUp.promise;
        }
      });
      await iterator.next();
      const next = () => iterator.next().catch(({ code }) => code);
      const waiting = reader === 'waits' ? next() : undefined;
      await vi.advanceTimersByTimeAsync(100);
      expect(await (waiting ?? next())).toBe('BULKHEAD_TIMEOUT');
      stuck.resolve();
      await vi.advanceTimersByTimeAsync(60_000);
      expect(active()).toBe(1);
      cleanUp.resolve();
      await settle();
      expect(active()).toBe(0);
    },
  );
});

describe('a promise of an iterable', () => {
  test('gives the very object, holds from the call, and leaves it as it was', async () => {
    const { model, active } = await start();
    const reply = new Reply(count);
    expect(await model.promise(() => reply)).toBe(reply);
    expect(active()).toBe(1);
    await vi.advanceTimersByTimeAsync(30_000);
    expect([active(), Reflect.ownKeys(reply), await read(reply)]).toEqual([0, [], [1, 2, 3]]);
  });

  test('is freed by a break although its iterator has no return(), and by its own close()', async () => {
    const { model, active } = await start();
    const endless = {
      [Symbol.asyncIterator]: () => ({ next: async () => ({ value: 1 }) }),
      close: () => 'closed',
    };
    for await (const _ of await model.promise(() => endless)) break;
    expect([(await model.promise(() => endless)).close(), active()]).toEqual(['closed', 0]);
  });

  test('is not looked for by reading a result that objects to unknown properties', async () => {
    const { model, active } = await start();
    const strict = new Proxy({}, { get: (_target, key) => (key === 'then' ? undefined : JSON.parse('{')) });
    expect([(await model.promise(() => strict)) === strict, active()]).toEqual([true, 0]);
  });

  test.each([
    ['its own iterator', () => count()],
    ['an iterable', () => new Reply(count)],
  ])('that calls share, and is %s, gains no wrapper with each of them', async (_name, create) => {
    const { model } = await start({ maxConcurrentCalls: 2 });
    const shared = create();
    const methodsAfterUse = async () => {
      await Promise.all([model.promise(() => shared), model.promise(() => shared)]);
      await read(shared);
      return [shared[Symbol.asyncIterator], Reflect.get(shared, 'next')];
    };
    expect(await methodsAfterUse()).toEqual(await methodsAfterUse());
  });

  test.each(['hasNextPage', 'toArray', Symbol.iterator])(
    'that is a page, a cursor or a set of rows, with %s, holds no slot',
    async (method) => {
      const { model, active } = await start();
      await model.promise(() => Object.assign(new Reply(count), { [method]() {} }));
      expect(active()).toBe(0);
    },
  );

  test.each([
    ['query', 1],
    ['subscription', 0],
  ])('in a GraphQL %s holds %d', async (operation, slots) => {
    const { model, active } = await start();
    const group = fieldsOf({ variableValues: {}, operation: { operation } }, undefined);
    await runInContext({ ...EMPTY_CONTEXT, group }, () => model.promise(count));
    expect(active()).toBe(slots);
  });
});
