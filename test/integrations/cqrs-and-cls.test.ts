import { Controller, Get, Injectable } from '@nestjs/common';
import { CqrsModule, EventBus, EventsHandler } from '@nestjs/cqrs';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { context, createContextKey } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { Bulkhead, BulkheadRegistry } from 'nestjs-bulkhead';
import { ClsModule, ClsService, ClsServiceManager } from 'nestjs-cls';
import { expect, onTestFinished, test } from 'vitest';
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

test("runAs, a deadline and a waiting generator keep the store of nestjs-cls and OpenTelemetry's context", async () => {
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  onTestFinished(() => context.disable());
  const key = createContextKey('request');
  const tally = new Tally();
  @Injectable()
  class Model {
    constructor(private readonly cls: ClsService) {}
    @Bulkhead({ name: 'llm', maxConcurrentCalls: 1, maxWaitDuration: '20s' })
    async *generate() {
      for (const _ of range(2)) yield [await this.lookUp(), this.look()];
    }
    @Bulkhead('db')
    async lookUp() {
      return tally.run(this.look());
    }
    look() {
      return `${this.cls.get('request')} ${context.active().getValue(key) as string}`;
    }
  }
  const { app } = await startApp({ imports: [ClsModule.forRoot()], providers: [Model] });
  const [cls, model, registry] = [app.get(ClsService), app.get(Model), app.get(BulkheadRegistry)];
  const tenants = tenantsIn(app, 'db');
  const read = async () => {
    const seen: string[] = [];
    for await (const looks of model.generate()) seen.push(...(looks as string[]), model.look());
    return seen;
  };
  const request = (id: string) =>
    cls.runWith({ request: id } as never, () =>
      context.with(context.active().setValue(key, id), () =>
        registry.runAs({ partition: id, deadline: Date.now() + 20_000 }, read),
      ),
    );
  const ids = ['a', 'b', 'c'];
  expect(await Promise.all(ids.map(request))).toEqual(ids.map((id) => Array(6).fill(`${id} ${id}`)));
  expect(tenants).toEqual(ids.flatMap((id) => [id, id]));
});
