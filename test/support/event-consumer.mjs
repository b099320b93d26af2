import 'reflect-metadata';
import { Controller, Inject, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Ctx, EventPattern, Payload } from '@nestjs/microservices';
import { Bulkhead, BulkheadModule } from 'nestjs-bulkhead';

function decorate(type, key, ...decorators) {
  const descriptor = Object.getOwnPropertyDescriptor(type.prototype, key);
  Object.defineProperty(type.prototype, key, Reflect.decorate(decorators, type.prototype, key, descriptor));
}

/** Starts a microservice on the built library that calls `work(id)` for each `order`. `guard` is handler or provider. */
export async function startConsumer(address, guard, work, options) {
  class Backend {
    async store(id) {
      await work(id);
    }
  }

  class Desk {
    constructor(backend) {
      this.backend = backend;
    }

    async onOrder({ id }, context) {
      await this.backend.store(id);
      if (address.options.noAck === false) context.getChannelRef().ack(context.getMessage());
    }
  }

  Inject(Backend)(Desk, undefined, 0);
  Payload()(Desk.prototype, 'onOrder', 0);
  Ctx()(Desk.prototype, 'onOrder', 1);
  decorate(Desk, 'onOrder', EventPattern('order'));
  if (guard === 'handler') decorate(Desk, 'onOrder', Bulkhead());
  else decorate(Backend, 'store', Bulkhead());
  Controller()(Desk);

  const metadata = { imports: [BulkheadModule.forRoot(options)], controllers: [Desk], providers: [Backend] };
  const Root = Reflect.decorate([Module(metadata)], class {});
  const app = await NestFactory.createMicroservice(Root, { ...address, logger: ['error'] });
  await app.enableShutdownHooks().listen();
  return app;
}
