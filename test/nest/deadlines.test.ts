import { connect, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Get, Injectable, Query, UseInterceptors } from '@nestjs/common';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { Bulkhead, BulkheadInterceptor, BulkheadRegistry, BulkheadSignal } from 'nestjs-bulkhead';
import { lastValueFrom, of } from 'rxjs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { deferred, settle } from '../support/async.js';
import { eventually, PLATFORMS, startApp, Work } from '../support/nest.js';

const LATE = 'deadline-exceeded';
const classify = (context: any) => ({ deadline: Date.now() + Number(context.getArgByIndex(0).query.ms) });
const errorsIn = (logs: string[]) => logs.filter((line) => line.startsWith('error'));

test.each(PLATFORMS)(
  'a late request on %s gets a 504, with no Retry-After and no fallback',
  async (platform) => {
    @Controller()
    @Bulkhead({ name: 'desk', fallback: () => 'fallback' })
    class Desk {
      @Get('slow')
      slow(@BulkheadSignal() signal: AbortSignal) {
        return sleep(20_000, undefined, { signal });
      }

      @Get('early')
      @UseInterceptors(BulkheadInterceptor)
      early() {}
    }
    const { send, logs } = await startApp({ platform, controllers: [Desk], options: { classify } });
    const answers = [
      await send('GET /slow?ms=-1'),
      await send('GET /early?ms=-1'),
      await send('GET /slow?ms=100'),
    ];
    expect(
      answers.map(({ status, headers, body }) => [status, headers['retry-after'], body.reason ?? body.code]),
    ).toEqual([
      [504, undefined, LATE],
      [504, undefined, LATE],
      [504, undefined, 'BULKHEAD_TIMEOUT'],
    ]);
    expect(errorsIn(logs)).toEqual([]);
  },
);

test.each([
  ['guarded', Bulkhead('front')],
  ['unguarded', () => {}],
])(
  "what a route that is %s leaves behind, and its events, outlive the request's deadline",
  async (_name, guard) => {
    const work = new Work();
    const later = deferred();
    const outcomes: unknown[] = [];
    @Controller()
    class Desk {
      constructor(private readonly emitter: EventEmitter2) {}

      @Get()
      @(guard as MethodDecorator)
      order() {
        for (const sending of [this.mail(), this.mail(), later.promise.then(() => this.mail())])
          sending.then(
            (result) => outcomes.push(result),
            ({ reason }) => outcomes.push(reason),
          );
        this.emitter.emit('ordered');
      }

      @OnEvent('ordered')
      async onOrdered() {
        outcomes.push(await this.mail());
      }

      @Bulkhead({ name: 'mail', maxConcurrentCalls: 1, maxWaitDuration: '20s' })
      async mail() {
        return work.run();
      }
    }
    const { send } = await startApp({
      imports: [EventEmitterModule.forRoot()],
      controllers: [Desk],
      options: { classify },
    });
    await send('GET /?ms=200');
    await sleep(210);
    later.resolve();
    work.finishAll();
    await eventually(() => expect(outcomes).toEqual(Array(4).fill('done')));
  },
);

test("a listener's own deadline drops its event, which is counted and no error", async () => {
  const handled: number[] = [];
  @Injectable()
  class Listener {
    @OnEvent('quote', { suppressErrors: false })
    @Bulkhead({ name: 'desk', classify: (context) => ({ deadline: Date.now() + context.getArgByIndex(0) }) })
    async handle(ms: number) {
      handled.push(ms);
    }
  }
  const { app, status, logs } = await startApp({
    imports: [EventEmitterModule.forRoot()],
    providers: [Listener],
  });
  for (const ms of [-1, 20_000]) await app.get(EventEmitter2).emitAsync('quote', ms);
  expect([handled, status('desk').rejectedBy, errorsIn(logs)]).toEqual([[20_000], { [LATE]: 1 }, []]);
});

test('a fallback has the plan and the deadline of its call, and a decorator that names another tenant has no plan', async () => {
  const seen: unknown[] = [];
  const look = () =>
    db.execute(({ call }: any) => seen.push([call.partition, call.plan, Boolean(call.deadline)]));
  @Controller()
  class Desk {
    @Get('full')
    @Bulkhead({ maxConcurrentCalls: 0, fallback: look })
    full() {}

    @Get('hook')
    @Bulkhead({ classify: () => ({ partition: 'host' }) })
    hook() {
      return look();
    }
  }
  const options = { classify: (context) => ({ partition: 'acme', plan: 'pro', ...classify(context) }) };
  const { app, send } = await startApp({ controllers: [Desk], options });
  const db = app.get(BulkheadRegistry).create('db');
  for (const path of ['full', 'hook']) await send(`GET /${path}?ms=20000`);
  expect(seen).toEqual([
    ['acme', 'pro', true],
    ['host', undefined, true],
  ]);
});

test('a handler that BulkheadInterceptor has admitted runs although its client leaves during a pipe', async () => {
  const work = vi.fn();
  const [isPiping, hasLeft] = [deferred(), deferred()];
  @Controller()
  class Desk {
    @Get()
    @UseInterceptors(BulkheadInterceptor)
    @Bulkhead('desk')
    handle(@Query({ transform: () => (isPiping.resolve(), hasLeft.promise) }) _query: unknown) {
      work();
    }
  }
  const { app, port, until } = await startApp({ controllers: [Desk] });
  app.getHttpServer().on('connection', (socket: Socket) => socket.on('close', () => hasLeft.resolve()));
  const client = connect(port, '127.0.0.1');
  client.write('GET / HTTP/1.1\r\nHost: desk\r\n\r\n');
  await isPiping.promise;
  client.destroy();
  await until('desk', { active: 0 });
  expect(work).toHaveBeenCalledOnce();
});

/** Call options that lapse, with the function that makes them lapse at once, and what the caller is then told. */
const LAPSES = {
  deadline() {
    const deadline = Date.now() + 10_000;
    const now = performance.now.bind(performance);
    const lapse = () => void vi.spyOn(performance, 'now').mockImplementation(() => now() + 10_000);
    onTestFinished(() => void vi.restoreAllMocks());
    return { options: { deadline }, lapse, told: LATE };
  },
  signal() {
    const controller = new AbortController();
    const lapse = () => controller.abort(new DOMException('cancelled', 'TimeoutError'));
    return { options: { signal: controller.signal }, lapse, told: 'cancelled' };
  },
};
const toldOf = ({ reason, message }: any) => reason ?? message;

describe.each(['deadline', 'signal'] as const)('a method does not start once its %s has lapsed', (kind) => {
  test.each(['promise', 'observable', 'generator', 'handler'] as const)(
    'in the work of a waiter that got its slot at the same time: %s',
    async (method) => {
      const { options, lapse, told } = LAPSES[kind]();
      const work = vi.fn(lapse);
      const own = { name: 'desk', classify: () => options };
      @Controller()
      class Desk {
        @Bulkhead(own)
        async promise() {
          work();
        }

        @Get()
        @Bulkhead(own)
        handler() {
          work();
        }

        @Bulkhead(own)
        async *generator() {
          yield work();
        }

        @Bulkhead({ ...own, returns: 'observable' })
        observable() {
          return of(work());
        }
      }
      const compartments = { desk: { maxConcurrentCalls: 2, maxWaitDuration: 60_000 } };
      const { app, status } = await startApp({ controllers: [Desk], options: { compartments } });
      const desk = app.get(Desk);
      const call = {
        promise: () => desk.promise(),
        handler: async () => desk.handler(),
        observable: () => lastValueFrom(desk.observable()),
        generator: async () => {
          for await (const _ of desk.generator());
        },
      }[method];
      const permit = await app.get(BulkheadRegistry).get('desk').acquire({ weight: 2 });
      const calls = [call(), call()].map((result) => result.catch(toldOf));
      await settle();
      expect(status('desk').queued).toBe(2);
      permit.release();
      expect([await Promise.all(calls), work.mock.calls.length, status('desk').active]).toEqual([
        [undefined, told],
        1,
        0,
      ]);
    },
  );

  test('in a pipe, after BulkheadInterceptor has admitted it', async () => {
    const { options, lapse } = LAPSES[kind]();
    const work = vi.fn();
    @Controller()
    class Desk {
      @Get()
      @UseInterceptors(BulkheadInterceptor)
      @Bulkhead({ name: 'desk', classify: () => ({ ...options, partition: 'acme' }) })
      handle(@Query({ transform: lapse }) _query: unknown) {
        work();
      }
    }
    const { app, send, until, status, logs } = await startApp({ controllers: [Desk] });
    expect([(await send('GET /')).status, work.mock.calls, errorsIn(logs)]).toEqual([504, [], []]);
    expect(status('desk').totals[kind === 'deadline' ? 'rejected' : 'cancelled']).toBe(1);
    expect(app.get(BulkheadRegistry).get('desk').status({ partitions: true }).topPartitions).toMatchObject([
      { partition: 'acme', calls: 1, rejected: kind === 'deadline' ? 1 : 0 },
    ]);
    await until('desk', { active: 0 });
  });

  test('while it waits for a decorator further in, which inherits nothing', async () => {
    const { options, lapse, told } = LAPSES[kind]();
    @Injectable()
    class Desk {
      @Bulkhead({
        name: 'outer',
        classify: () => (kind === 'deadline' ? { deadline: Date.now() + 200 } : options),
      })
      @Bulkhead({ name: 'inner', maxConcurrentCalls: 1, maxWaitDuration: '1m', inherit: false })
      async run() {}
    }
    const { app, status } = await startApp({ providers: [Desk] });
    const permit = await app.get(BulkheadRegistry).get('inner').acquire();
    const result = app.get(Desk).run().catch(toldOf);
    expect(status('inner').queued).toBe(1);
    if (kind === 'signal') lapse();
    expect([await result, status('outer').active, status('inner').queued]).toEqual([told, 0, 0]);
    permit.release();
  });
});
