import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Injectable, Post, UseGuards, UseInterceptors } from '@nestjs/common';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { ClientProxyFactory, EventPattern, Transport } from '@nestjs/microservices';
import { Bulkhead, BulkheadInterceptor, BulkheadRegistry } from 'nestjs-bulkhead';
import { defer, from, mergeWith, Subject } from 'rxjs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { eventually, PLATFORMS, startApp } from '../../support/nest.js';
import { freePort } from '../../support/ports.mjs';
import { range, Tally } from './support.js';

const imports = [EventEmitterModule.forRoot()];
const resume = (app) => app.get(BulkheadRegistry).get('desk').resize({ maxConcurrentCalls: 2 });

describe('listeners at shutdown', () => {
  test.each([false, true])('one that is between calls finishes (async: %s)', async (async) => {
    const tally = new Tally();
    @Injectable()
    class Listener {
      @OnEvent('work', { async })
      async handle(id: number) {
        await sleep(20);
        await this.store(id);
      }
      @Bulkhead({ maxConcurrentCalls: 2 })
      async store(id: number) {
        await tally.run(id);
      }
    }
    const { app } = await startApp({ imports, providers: [Listener], options: { shutdownTimeout: '10s' } });
    for (const id of range(10)) app.get(EventEmitter2).emit('work', id);
    await app.close();
    expect(tally.ids).toHaveLength(10);
  });

  test('a guarded one that starts a turn later runs before the hooks', async () => {
    const order: string[] = [];
    @Injectable()
    class Listener {
      @OnEvent('work', { async: true })
      @Bulkhead()
      async handle() {
        order.push('listener');
      }
      onModuleDestroy() {
        order.push('hook');
      }
    }
    const { app } = await startApp({ imports, providers: [Listener], options: { shutdownTimeout: '10s' } });
    app.get(EventEmitter2).emit('work');
    await app.close();
    expect(order).toEqual(['listener', 'hook']);
  });

  test('one that hangs is bounded by shutdownTimeout', async () => {
    @Injectable()
    class Listener {
      @OnEvent('work')
      handle() {
        return new Promise(() => {});
      }
    }
    const options = { shutdownTimeout: 20, compartments: { desk: {} } };
    const { app } = await startApp({ imports, providers: [Listener], options });
    app.get(EventEmitter2).emit('work');
    await expect(app.close()).resolves.toBeUndefined();
  });
});

test('a listener that returns an Observable is called', async () => {
  const tally = new Tally();
  @Injectable()
  class Listener {
    @OnEvent('work')
    @Bulkhead({ maxConcurrentCalls: 2, returns: 'observable' })
    handle(id: number) {
      return from(tally.run(id));
    }
  }
  const { app } = await startApp({ imports, providers: [Listener] });
  for (const id of range(5)) app.get(EventEmitter2).emit('work', id);
  await eventually(() => expect(tally.ids).toHaveLength(5));
});

describe.each(PLATFORMS)('emitAsync on %s', (platform) => {
  test.each(['middleware', 'guard', 'interceptor'])('holds up a %s only for a while', async (place) => {
    const tally = new Tally();
    const emit = async (from: string) => from === place && app.get(EventEmitter2).emitAsync('work');
    @Controller()
    class Desk {
      @Post()
      @UseGuards({ canActivate: async () => (await emit('guard'), true) })
      @UseInterceptors({ intercept: async (_, next) => (await emit('interceptor'), next.handle()) })
      post() {}
      @OnEvent('work')
      @Bulkhead('desk')
      async handle() {
        await tally.run();
      }
    }
    const { app, send } = await startApp({
      platform,
      imports,
      controllers: [Desk],
      options: { compartments: { desk: { maxConcurrentCalls: 0, maxWaitDuration: 10 } } },
      configure: (created) =>
        created.use((_request, _response, next) => void emit('middleware').then(() => next())),
    });
    expect((await send('POST /', { body: { a: 1 } })).status).toBe(201);
    resume(app);
    await eventually(() => expect(tally.ids).toHaveLength(1));
  });
});

test.each([
  ['an Observable', []],
  ['BulkheadInterceptor', [BulkheadInterceptor]],
])('an event that an interceptor times out while it waits runs once, with %s', async (_name, admitting) => {
  const tally = new Tally();
  const timeUp = new Subject<never>();
  const timeout = { intercept: (_, next) => next.handle().pipe(mergeWith(timeUp)) };
  @Controller()
  class Desk {
    @EventPattern<string>('work')
    @UseInterceptors(timeout, ...admitting)
    @Bulkhead({ name: 'desk', maxConcurrentCalls: 0 })
    handle(id: number) {
      return defer(() => sleep(1).then(() => this.store(id)));
    }
    @Bulkhead({ maxConcurrentCalls: 1 })
    async store(id: number) {
      await tally.run(id, 5);
    }
  }
  const address = {
    transport: Transport.TCP,
    options: { host: '127.0.0.1', port: await freePort() },
  } as const;
  const { app, until } = await startApp({
    controllers: [Desk],
    configure: (created) => (created.connectMicroservice(address), created.startAllMicroservices()),
  });
  const client = ClientProxyFactory.create(address);
  onTestFinished(() => client.close());
  for (const id of range(6)) client.emit('work', id);
  await until('desk', { queued: 6 });
  timeUp.error(new Error('Timeout has occurred'));
  await sleep(5);
  resume(app);
  await until('desk', { queued: 0, active: 0 });
  expect((tally.ids as number[]).toSorted((a, b) => a - b)).toEqual(range(6));
});
