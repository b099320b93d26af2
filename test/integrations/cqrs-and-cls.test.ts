import { Controller, Get } from '@nestjs/common';
import { CqrsModule, EventBus, EventsHandler } from '@nestjs/cqrs';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { Bulkhead } from 'nestjs-bulkhead';
import { ClsModule, ClsService, ClsServiceManager } from 'nestjs-cls';
import { expect, test } from 'vitest';
import { range, Tally, tenantsIn } from '../nest/jobs/support.js';
import { eventually, startApp } from '../support/nest.js';

test('the event handlers of @nestjs/cqrs wait, and what they publish keeps to the limit', async () => {
  const tally = new Tally();
  class Placed {
    constructor(readonly id: number) {}
  }
  @EventsHandler(Placed)
  class Handler {
    constructor(private readonly bus: EventBus) {}
    @Bulkhead({ maxConcurrentCalls: 2 })
    async handle({ id }: Placed) {
      if (id === 0) for (const next of range(49)) this.bus.publish(new Placed(next + 1));
      await tally.run(id);
    }
  }
  const { app } = await startApp({ imports: [CqrsModule.forRoot()], providers: [Handler] });
  app.get(EventBus).publish(new Placed(0));
  await eventually(() => expect(new Set(tally.ids).size).toBe(50));
  expect(tally.peak).toBe(2);
});

test('classify can read nestjs-cls, whose store survives a wait', async () => {
  const tally = new Tally();
  @Controller()
  class Shop {
    constructor(
      private readonly cls: ClsService,
      private readonly emitter: EventEmitter2,
    ) {}
    @Get()
    async order() {
      return [await this.work(), ...(await this.emitter.emitAsync('work'))];
    }
    @OnEvent('work')
    @Bulkhead('desk')
    async work() {
      return tally.run(this.cls.get('tenant'), 5);
    }
  }
  const setup = (cls: ClsService, request: any) => cls.set('tenant', request.headers.tenant);
  const { app, send } = await startApp({
    options: {
      classify: () => ({ partition: ClsServiceManager.getClsService().get('tenant') }),
      compartments: { desk: { maxConcurrentCalls: 1, maxWaitDuration: '20s' } },
    },
    imports: [EventEmitterModule.forRoot(), ClsModule.forRoot({ middleware: { mount: true, setup } })],
    controllers: [Shop],
  });
  const tenants = tenantsIn(app, 'desk');
  const names = range(10).map(String);
  const answers = await Promise.all(names.map((tenant) => send('GET /', { headers: { tenant } })));
  expect(answers.map(({ body }) => body)).toEqual(names.map((name) => [name, name]));
  expect(tenants).toEqual(tally.ids);
});
