// An application that its parent stops with SIGTERM. Arguments: the platform, and a shutdownTimeout or `bare`.
import 'reflect-metadata';
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Get, Inject, Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Bulkhead, BulkheadModule, BulkheadRegistry } from 'nestjs-bulkhead';

const [platform, shutdownTimeout] = process.argv.slice(2);
const isBare = shutdownTimeout === 'bare';
const signalled = new Promise((resolve) => process.once('SIGTERM', resolve));
let running = 0;

class Stock {
  async count() {
    return 'in stock';
  }
}

class Shop {
  hang() {
    running++;
    return new Promise(() => {});
  }

  async slow() {
    running++;
    await signalled;
    await sleep(300);
    return this.stock.count();
  }

  unguarded() {
    return this.slow();
  }
}

function decorate({ prototype }, key, ...decorators) {
  const descriptor = Object.getOwnPropertyDescriptor(prototype, key);
  Object.defineProperty(prototype, key, Reflect.decorate(decorators, prototype, key, descriptor));
}

if (!isBare) {
  decorate(Stock, 'count', Bulkhead({ name: 'stock', maxConcurrentCalls: 5 }));
  decorate(
    Shop,
    'hang',
    Get('hang'),
    Bulkhead({ name: 'hang', maxConcurrentCalls: 1, maxQueuedCalls: 3, maxWaitDuration: '1m' }),
  );
  decorate(Shop, 'slow', Get('slow'), Bulkhead({ name: 'slow', maxConcurrentCalls: 5 }));
}
decorate(Shop, 'unguarded', Get('unguarded'));
Inject(Stock)(Shop.prototype, 'stock');
Injectable()(Stock);
Controller()(Shop);

class App {}
const imports = isBare ? [] : [BulkheadModule.forRoot({ shutdownTimeout })];
Module({ imports, controllers: [Shop], providers: [Stock] })(App);

const { ExpressAdapter, FastifyAdapter } = await import(`@nestjs/platform-${platform}`);
const app = await NestFactory.create(App, new (ExpressAdapter ?? FastifyAdapter)(), { logger: ['error'] });
await app.enableShutdownHooks().listen(0, '127.0.0.1');
process.on('message', () => {
  const queued = isBare ? 0 : app.get(BulkheadRegistry).get('hang').status().queued;
  process.send(running + queued);
});
process.send(app.getHttpServer().address().port);
