import { Module, type INestApplicationContext } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Server, type CustomTransportStrategy } from '@nestjs/microservices';
import { ExpressAdapter } from '@nestjs/platform-express';
import { Test } from '@nestjs/testing';
import { BulkheadModule, BulkheadRegistry, type BulkheadModuleOptions } from 'nestjs-bulkhead';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import type { BulkheadRuntime } from '../../../lib/nest/runtime/bulkhead-runtime.js';
import { RUNTIME } from '../../../lib/nest/tokens.js';
import { deferred, settle } from '../../support/async.js';

const quiet = { logger: false } as const;

function setUp(options: BulkheadModuleOptions = { shutdownTimeout: '1m' }) {
  const steps: string[] = [];
  class Broker extends Server implements CustomTransportStrategy {
    listen = (done: () => void) => done();
    close = () => void steps.push('server');
    on() {}
    unwrap = <T>() => undefined as T;
  }
  const hooks = {
    onModuleDestroy: () => steps.push('destroy'),
    beforeApplicationShutdown: () => steps.push('before'),
    onApplicationShutdown: () => steps.push('shutdown'),
  };
  @Module({ imports: [BulkheadModule.forRoot(options)], providers: [{ provide: 'hooks', useValue: hooks }] })
  class App {}
  const kinds = {
    application: async () => (await NestFactory.create(App, new ExpressAdapter(), quiet)).init(),
    'hybrid application': async () => {
      const app = await NestFactory.create(App, new ExpressAdapter(), quiet);
      app.connectMicroservice({ strategy: new Broker() });
      return (await app.startAllMicroservices()).init();
    },
    microservice: async () => {
      const app = await NestFactory.createMicroservice(App, { strategy: new Broker(), ...quiet });
      await app.listen();
      return app;
    },
    context: () => NestFactory.createApplicationContext(App, quiet),
    'testing module': () => Test.createTestingModule({ imports: [App] }).compile(),
  };
  return { steps, kinds };
}

const shutdownOf = (app: INestApplicationContext) => app.get<BulkheadRuntime>(RUNTIME).shutdown!;

/** Calls Nest's listener as a signal would, and resolves when Nest goes on to end the process. */
function signal(app: INestApplicationContext) {
  const killed = deferred();
  const kill = vi.spyOn(process, 'kill').mockImplementation(() => (killed.resolve(), true));
  onTestFinished(() => kill.mockRestore());
  app.enableShutdownHooks(['SIGUSR2']);
  process.emit('SIGUSR2', 'SIGUSR2');
  return killed.promise;
}

describe.each(['application', 'hybrid application', 'microservice', 'context', 'testing module'] as const)(
  'the shutdown of a Nest %s',
  (kind) => {
    it.each(['close', 'signal'])('by %s ends listeners and calls before servers and hooks', async (way) => {
      const { steps, kinds } = setUp();
      const app = await kinds[kind]();
      const [begun, listener, work] = [deferred(), deferred(), deferred()];
      shutdownOf(app).onBegin(() => (steps.push('begin'), begun.resolve(), listener.promise));
      const call = app
        .get(BulkheadRegistry)
        .create('jobs')
        .execute(() => work.promise);
      const closed = way === 'close' ? app.close() : signal(app);
      await begun.promise;
      for (const step of [listener, work]) {
        await settle();
        expect(steps).toEqual(['begin']);
        step.resolve();
      }
      await Promise.all([call, closed]);
      expect(steps.filter((step) => step !== 'server')).toEqual(['begin', 'destroy', 'before', 'shutdown']);
      expect(steps.includes('server')).toBe(kind === 'microservice' || kind === 'hybrid application');
    });
  },
);

it('goes on past a listener that hangs and one that fails', async () => {
  const { steps, kinds } = setUp({ shutdownTimeout: 20 });
  const app = await kinds.context();
  shutdownOf(app).onBegin(() => new Promise(() => {}));
  shutdownOf(app).onBegin(() => Promise.reject(new Error('broken')));
  await app.close();
  expect(steps).toEqual(['destroy', 'before', 'shutdown']);
});

it('calls a listener that comes late at once, and waits for it before the hooks', async () => {
  const { steps, kinds } = setUp();
  const app = await kinds.context();
  const late = () => settle().then(() => void steps.push('late'));
  shutdownOf(app).onBegin(async () => shutdownOf(app).onBegin(await Promise.resolve(late)));
  await app.close();
  expect(steps).toEqual(['late', 'destroy', 'before', 'shutdown']);
});

it('is bounded also when the registry was closed first', async () => {
  const { steps, kinds } = setUp({ shutdownTimeout: 20 });
  const app = await kinds.context();
  await app.get(BulkheadRegistry).close();
  shutdownOf(app).onBegin(() => new Promise(() => {}));
  await app.close();
  expect(steps).toContain('shutdown');
});

it.each([
  ['hangs', () => new Promise<void>(() => {})],
  ['rejects', () => Promise.reject(new Error('broken'))],
])('completes the events when the close of a lease store %s', async (_, closeStore) => {
  const close = vi.fn(closeStore);
  const leaseStore = { acquire: vi.fn(), ping: vi.fn(), close };
  const app = await setUp({ shutdownTimeout: 20, leaseStore }).kinds.context();
  const complete = vi.fn();
  app.get(BulkheadRegistry).events.subscribe({ complete });
  await app.close();
  expect(close).toHaveBeenCalledOnce();
  expect(complete).toHaveBeenCalledOnce();
});
