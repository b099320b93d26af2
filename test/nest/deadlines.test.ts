import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Get, Injectable, UseInterceptors } from '@nestjs/common';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { Bulkhead, BulkheadInterceptor, BulkheadRegistry, BulkheadSignal } from 'nestjs-bulkhead';
import { expect, test } from 'vitest';
import { deferred } from '../support/async.js';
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
