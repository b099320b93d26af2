// Serves one scenario's routes behind one guard, and tells its parent the port.
import 'reflect-metadata';
import underPressure from '@fastify/under-pressure';
import { Body, Controller, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { BulkheadModule } from 'nestjs-bulkhead';
import toobusy from 'toobusy-js';
import { SCENARIOS } from './scenarios.mjs';
import { HANDLERS, spin } from './work.mjs';

const MAX_DELAY_MS = 20;
const BODY_LIMIT = 2 ** 23;

const [platform, guard, scenario, maxWaitDuration, part] = process.argv.slice(2);
const { streams, options, busyTimerMs } = SCENARIOS[scenario];

class Routes {}
for (const { route, work, ms } of streams) {
  Routes.prototype[route] = HANDLERS[work](ms);
  if (work === 'body') Body()(Routes.prototype, route, 0);
  Post(route)(Routes.prototype, route, Object.getOwnPropertyDescriptor(Routes.prototype, route));
}
Controller()(Routes);

const slots = {
  endpoints: { '*': { maxWaitDuration, maxConcurrentCalls: 200 } },
  ...(streams.some(({ tenant }) => tenant) && {
    classify: (context) => ({ partition: context.switchToHttp().getRequest().headers.tenant }),
  }),
};
const bulkhead = { slots, eventLoop: { ...slots, ...options, eventLoop: true } }[guard];
class App {}
Module({ imports: bulkhead ? [BulkheadModule.forRoot(bulkhead)] : [], controllers: [Routes] })(App);

const adapter = platform === 'express' ? new ExpressAdapter() : new FastifyAdapter({ bodyLimit: BODY_LIMIT });
const app = await NestFactory.create(App, adapter, { logger: false });
if (guard === 'under-pressure')
  await app.register(underPressure, { maxEventLoopDelay: MAX_DELAY_MS, sampleInterval: 100 });
if (guard === 'toobusy') {
  toobusy.maxLag(MAX_DELAY_MS);
  toobusy.interval(100);
  app.use((_request, response, next) => (toobusy() ? response.writeHead(503).end() : next()));
}
if (guard === 'by-hand') app.use(paceByHand());
if (platform === 'express') app.useBodyParser('json', { limit: BODY_LIMIT });
await app.listen(0, '127.0.0.1');

/** Shows what the machine allows. It is told the heavy routes, their cost and their part, so it measures nothing. */
function paceByHand() {
  const floods = streams.filter(({ quiet }) => !quiet);
  let nextAt = 0;
  return ({ originalUrl, headers }, response, next) => {
    const flood = floods.find(
      ({ route, tenant }) => originalUrl === `/${route}` && headers.tenant === tenant,
    );
    if (flood === undefined) return next();
    const time = performance.now();
    if (time < nextAt) return void response.writeHead(503).end();
    const gapMs = flood.ms / (parseInt(part) / 100);
    nextAt = Math.max(nextAt, time - gapMs) + gapMs;
    next();
  };
}

process.on('message', () => busyTimerMs && setInterval(spin, 1, busyTimerMs));
process.on('disconnect', () => process.exit());
process.send(app.getHttpServer().address().port);
