// A route with no bulkhead calls a guarded provider. Only `classify` knows of tenants. It sends its parent the port.
import 'reflect-metadata';
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Dependencies, Get, Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Bulkhead, BulkheadModule } from 'nestjs-bulkhead';

const [slots, serviceMs] = process.argv.slice(2).map(Number);

function decorate({ prototype }, method, decorator) {
  const descriptor = Object.getOwnPropertyDescriptor(prototype, method);
  Object.defineProperty(prototype, method, Reflect.decorate([decorator], prototype, method, descriptor));
}

class Payments {
  async charge() {
    await sleep(serviceMs);
  }
}
const limits = { maxConcurrentCalls: slots, maxWaitDuration: '1s', maxQueuedCalls: 100 };
decorate(
  Payments,
  'charge',
  Bulkhead({ name: 'payment', ...limits, partitions: { maxConcurrentCalls: slots / 2 } }),
);
Injectable()(Payments);

class Orders {
  constructor(payments) {
    this.payments = payments;
  }

  place() {
    return this.payments.charge();
  }
}
decorate(Orders, 'place', Get());
Reflect.decorate([Controller(), Dependencies(Payments)], Orders);

const classify = (context) => ({ partition: context.switchToHttp().getRequest().headers.tenant });
class App {}
Module({ imports: [BulkheadModule.forRoot({ classify })], controllers: [Orders], providers: [Payments] })(
  App,
);
const app = await NestFactory.create(App, new FastifyAdapter(), { logger: false });
await app.listen(0, '127.0.0.1');
process.on('disconnect', () => process.exit(0));
process.send(app.getHttpServer().address().port);
