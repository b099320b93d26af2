// A microservice that prints the id of each event that it has run. Arguments: its options, and where the bulkhead is.
import 'reflect-metadata';
import { writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Inject, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Ctx, EventPattern, Payload } from '@nestjs/microservices';
import { Bulkhead, BulkheadModule } from 'nestjs-bulkhead';

const address = JSON.parse(process.argv[2]);
const guard = process.argv[3];

function decorate(type, key, ...decorators) {
  const descriptor = Object.getOwnPropertyDescriptor(type.prototype, key);
  Object.defineProperty(type.prototype, key, Reflect.decorate(decorators, type.prototype, key, descriptor));
}

class Backend {
  async store(id) {
    await sleep(20);
    writeSync(1, `${id}\n`);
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

const imports = [BulkheadModule.forRoot({ shutdownTimeout: '2s' })];
const Root = Reflect.decorate([Module({ imports, controllers: [Desk], providers: [Backend] })], class {});
const app = await NestFactory.createMicroservice(Root, { ...address, logger: ['error'] });
await app.enableShutdownHooks().listen();
