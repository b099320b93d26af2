// Serves one Nest application for each variant, and tells its parent their ports and its own CPU time.
import 'reflect-metadata';
import { Controller, Get, Module, Param, ServiceUnavailableException } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Bulkhead, BulkheadModule } from 'nestjs-bulkhead';

async function listen(platform, { bulkhead, throws, eventLoop }) {
  class Orders {
    async find(id) {
      if (throws) throw new ServiceUnavailableException();
      return { id };
    }
  }
  Param('id')(Orders.prototype, 'find', 0);
  const decorators = [Get(':id'), ...(bulkhead ? [Bulkhead({ name: 'orders', ...bulkhead })] : [])];
  const descriptor = Object.getOwnPropertyDescriptor(Orders.prototype, 'find');
  Object.defineProperty(
    Orders.prototype,
    'find',
    Reflect.decorate(decorators, Orders.prototype, 'find', descriptor),
  );
  Controller('orders')(Orders);

  class App {}
  Module({ imports: bulkhead ? [BulkheadModule.forRoot({ eventLoop })] : [], controllers: [Orders] })(App);
  const adapter = platform === 'express' ? new ExpressAdapter() : new FastifyAdapter();
  const app = await NestFactory.create(App, adapter, { logger: false });
  await app.listen(0, '127.0.0.1');
  return app.getHttpServer().address().port;
}

const VARIANTS = {
  bare: {},
  guarded: { bulkhead: { maxConcurrentCalls: 100 } },
  thrown: { throws: true },
  refused: { bulkhead: { maxConcurrentCalls: 0 } },
};

const ports = {};
const [platform, comparison] = process.argv.slice(2);
const { guarded } = VARIANTS;
const all = comparison === 'calm' ? { guarded, eventLoop: { ...guarded, eventLoop: true } } : VARIANTS;
for (const [name, variant] of Object.entries(all)) ports[name] = await listen(platform, variant);
process.on('message', () => process.send(process.cpuUsage()));
process.on('disconnect', () => process.exit());
process.send(ports);
