import { inspect } from 'node:util';
import { Controller, Get, Injectable, Logger, Module, Scope } from '@nestjs/common';
import { LazyModuleLoader, NestFactory } from '@nestjs/core';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { Test } from '@nestjs/testing';
import { Bulkhead, BulkheadModule, BulkheadRegistry, SkipBulkhead } from 'nestjs-bulkhead';
import { lastValueFrom, from, Observable } from 'rxjs';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { settle } from '../support/async.js';
import { eventually, PLATFORMS, startApp, Work } from '../support/nest.js';

function serviceWith(declaration) {
  const work = new Work();
  @Injectable()
  class Service {
    @Bulkhead(declaration)
    call() {
      return work.run();
    }
    @Bulkhead(declaration)
    watch(): Observable<unknown> {
      return from(work.run());
    }
  }
  /** Makes 20 calls at once, and gives the most that ran together. */
  async function peakOf(call: () => Promise<unknown>) {
    const calls = Promise.allSettled(Array.from({ length: 20 }, call));
    await eventually(() => expect(work.running).toBeGreaterThan(0));
    await settle();
    work.finishAll();
    await calls;
    return work.peak;
  }
  return { Service, peakOf, work };
}

async function compile(metadata, change = (builder) => builder) {
  const module = await change(Test.createTestingModule(metadata)).compile();
  onTestFinished(() => module.close());
  return module;
}

async function loadLazily(app, providers) {
  @Module({ providers })
  class LazyModule {}
  return app.get(LazyModuleLoader).load(() => LazyModule);
}

const paymentOfTwo = { compartments: { payment: { maxConcurrentCalls: 2 } } };

describe('an instance made with new', () => {
  it("has its decorator's options when no application runs, whatever other class has its name", async () => {
    for (const limit of [2, 3]) {
      const { Service, peakOf } = serviceWith({ maxConcurrentCalls: limit });
      expect(await peakOf(() => new Service().call())).toBe(limit);
    }
  });

  it('keeps its own limit where its options need the module, and says so', async () => {
    const warn = vi.spyOn(Logger.prototype, 'warn').mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    const cluster = { maxConcurrentCalls: 2, onUnavailable: 'reject' };
    const { Service, peakOf } = serviceWith({ name: 'alone', parent: 'server', reservedCalls: 1, cluster });
    expect(await peakOf(() => new Service().call())).toBe(2);
    expect(warn.mock.calls).toEqual([[expect.stringMatching(/'alone'.*parent and cluster.*BulkheadModule/)]]);
  });

  it("shares the application's compartment until that closes", async () => {
    const { Service, peakOf } = serviceWith('payment');
    const { app } = await startApp({ providers: [Service], options: paymentOfTwo });
    const made = new Service();
    let turn = 0;
    expect(await peakOf(() => (turn++ % 2 ? made : app.get(Service)).call())).toBe(2);
    await app.close();
    expect(await made.call()).toBe('done');
  });

  it('keeps the options of a compartment that was created at run time', async () => {
    const { Service, peakOf } = serviceWith('created');
    const { app } = await startApp({});
    app.get(BulkheadRegistry).create('created', { maxConcurrentCalls: 2 });
    expect(await peakOf(() => new Service().call())).toBe(2);
  });

  it('is guarded beside an application that failed to start', async () => {
    const { Service, peakOf } = serviceWith('payment');
    const useFactory = async () => (await settle(), Promise.reject(new Error('no database')));
    await expect(startApp({ providers: [{ provide: 'database', useFactory }] })).rejects.toThrow(
      'no database',
    );
    await startApp({ options: paymentOfTwo });
    expect(await peakOf(() => new Service().call())).toBe(2);
  });

  it('is guarded when its method is passed as a callback', async () => {
    const { Service, peakOf } = serviceWith('payment');
    const { app } = await startApp({ providers: [Service], options: paymentOfTwo });
    const { call } = app.get<any>(Service);
    expect(await peakOf(() => call())).toBe(2);
  });
});

describe('an application without BulkheadModule', () => {
  it.each(PLATFORMS)('guards its routes on %s', async (platform) => {
    @Controller()
    class Shut {
      @Get()
      @Bulkhead({ maxConcurrentCalls: 0 })
      get() {}
    }
    const { send } = await startApp({ platform, options: null, controllers: [Shut] });
    expect(await send('GET /')).toMatchObject({ status: 503, headers: { 'retry-after': '1' } });
  });

  it('loses no event', async () => {
    const work = new Work();
    @Injectable()
    class Listener {
      @OnEvent('placed')
      @Bulkhead({ maxConcurrentCalls: 2 })
      onPlaced() {
        return work.run();
      }
    }
    const imports = [EventEmitterModule.forRoot()];
    const { app } = await startApp({ options: null, imports, providers: [Listener] });
    for (let event = 0; event < 20; event++) app.get(EventEmitter2).emit('placed');
    await settle();
    work.finishAll();
    await eventually(() => expect(work).toMatchObject({ started: 20, peak: 2 }));
  });

  it('does not start if a decorator needs the module', async () => {
    @Module({ providers: [serviceWith({ parent: 'server' }).Service] })
    class App {}
    await expect(
      NestFactory.createApplicationContext(App, { logger: false, abortOnError: false }),
    ).rejects.toThrow(/Service.call: @Bulkhead.parent is 'server'/);
  });

  it.each([false, true])('starts all the same as a testing module, with useMocker: %s', async (mocks) => {
    const { Service, peakOf } = serviceWith({ parent: 'server', maxConcurrentCalls: 2 });
    const anything = new Proxy({}, { get: (_, key) => (key === 'then' ? undefined : vi.fn()) });
    const module = await compile({ providers: [Service] }, (builder) =>
      mocks ? builder.useMocker(() => anything) : builder,
    );
    expect(await peakOf(() => module.get(Service).call())).toBe(2);
  });
});

describe('a lazy module', () => {
  it.each<[string, (Service) => object]>([
    ['useValue', (Service) => ({ useValue: new Service() })],
    ['useFactory', (Service) => ({ useFactory: () => new Service() })],
  ])('has its %s guarded by its own application, beside a later one', async (_, provider) => {
    const { Service, peakOf } = serviceWith('payment');
    const { app } = await startApp({ options: paymentOfTwo });
    await startApp({});
    const service = (await loadLazily(app, [{ provide: 'service', ...provider(Service) }])).get('service');
    expect(await peakOf(() => service.call())).toBe(2);
  });

  it("adds an option to a compartment, which keeps its size and its child's spent quota", async () => {
    const { Service } = serviceWith({ name: 'payment', maxQueuedCalls: 7 });
    const { app, status } = await startApp({
      options: {
        compartments: { payment: {}, child: { parent: 'payment', quota: { tokens: 1, per: '1h' } } },
      },
    });
    const registry = app.get(BulkheadRegistry);
    await registry.get('child').execute(() => {});
    registry.get('payment').resize({ maxConcurrentCalls: 0 });
    await expect((await loadLazily(app, [Service])).get(Service).call()).rejects.toMatchObject({
      reason: 'full',
    });
    expect(status('payment')).toMatchObject({ limit: 0, maxQueuedCalls: 7 });
    registry.get('payment').resize({ maxConcurrentCalls: 1 });
    await expect(registry.get('child').execute(() => {})).rejects.toMatchObject({
      reason: 'quota-exhausted',
    });
  });
});

describe('before the options of forRootAsync are known', () => {
  it.each(['call', 'watch'])("a factory's %s() waits for the application's compartment", async (key) => {
    const { Service, peakOf } = serviceWith('payment');
    const useFactory = async () => (await settle(), await settle(), paymentOfTwo);
    const warm = (service) =>
      peakOf(() => (key === 'call' ? service.call() : lastValueFrom(service.watch())));
    const module = await compile({
      imports: [BulkheadModule.forRootAsync({ useFactory })],
      providers: [Service, { provide: 'peak', inject: [Service], useFactory: warm }],
    });
    expect(module.get('peak')).toBe(2);
  });

  it("a call that the options depend on has its decorator's options", async () => {
    const { Service, peakOf } = serviceWith({ maxConcurrentCalls: 2 });
    const peak = {
      provide: 'peak',
      inject: [Service],
      useFactory: (service) => peakOf(() => service.call()),
    };
    @Module({ providers: [Service, peak], exports: ['peak'] })
    class Config {}
    const module = await compile({
      imports: [BulkheadModule.forRootAsync({ imports: [Config], inject: ['peak'], useFactory: () => ({}) })],
    });
    expect(module.get('peak')).toBe(2);
  });
});

describe("an arrow function under a class's decorator", () => {
  it('is named as the class is defined if it is async, however instances are made', () => {
    expect(() => {
      @Bulkhead()
      class Prices {
        load = async () => {};
      }
      return Prices;
    }).toThrow(/Prices.load is a property.*Make it a method.*@SkipBulkhead/);
  });

  it('stops start-up otherwise', async () => {
    @Injectable()
    @Bulkhead()
    class Prices {
      load = () => Promise.resolve();
    }
    await expect(startApp({ providers: [Prices] })).rejects.toThrow(/Prices.load is a property/);
  });

  it('is not confused with a skipped one, a fallback, a bound method, a variable or a dependency', async () => {
    @Injectable()
    @Bulkhead({ maxConcurrentCalls: 0, fallback: 'busy' })
    class Prices {
      @SkipBulkhead() format = async () => {};
      busy = async () => 'busy';
      constructor(readonly fetcher: () => Promise<void>) {
        this.load = this.load.bind(this);
      }
      async load() {
        let step = async () => {};
        await step();
        step = async () => {};
        await step();
      }
    }
    const providers = [{ provide: Prices, useFactory: () => new Prices(async () => {}) }];
    expect(await (await startApp({ providers })).app.get(Prices).load()).toBe('busy');
  });
});

describe('overrideProvider(BulkheadRegistry)', () => {
  const cluster = { maxConcurrentCalls: 1, onUnavailable: 'reject' } as const;
  const startWith = (registry, Service, compartments = {}) =>
    compile({ imports: [BulkheadModule.forRoot({ compartments })], providers: [Service] }, (builder) =>
      builder.overrideProvider(BulkheadRegistry).useValue(registry),
    );

  it('with a disabled registry admits everything, and needs no lease store', async () => {
    const { Service, peakOf } = serviceWith({ maxConcurrentCalls: 2, cluster });
    const module = await startWith(new BulkheadRegistry({ enabled: false }), Service);
    expect(await peakOf(() => module.get(Service).call())).toBe(20);
  });

  it("gives decorators that registry's own compartments", async () => {
    const { Service, peakOf } = serviceWith('payment');
    const registry = new BulkheadRegistry(paymentOfTwo);
    const module = await startWith(registry, Service, { payment: { maxConcurrentCalls: 5 } });
    expect(await peakOf(() => module.get(Service).call())).toBe(2);
    expect(registry.get('payment').status().totals.admitted).toBe(2);
  });

  it("with a mock leaves decorators the module's options", async () => {
    const { Service, peakOf } = serviceWith('payment');
    const module = await startWith({ status: () => ({}) }, Service, paymentOfTwo.compartments);
    expect(await peakOf(() => module.get(Service).call())).toBe(2);
  });
});

describe('a handler that is wrapped but not guarded', () => {
  it.each(PLATFORMS)('is the same to its callers and to itself on %s', async (platform) => {
    const observe = async (options) => {
      @Controller({ scope: Scope.REQUEST })
      class Plain {
        constructor() {
          if (platform === 'fastify') Object.freeze(this);
        }
        @Get()
        get(...args: unknown[]) {
          return { args, self: inspect(this) };
        }
      }
      const { send } = await startApp({ platform, options, controllers: [Plain] });
      const { status, body } = await send('GET /');
      return { status, body, direct: new Plain().get(1) };
    };
    expect(await observe({ classify: () => ({ partition: 'a' }) })).toEqual(await observe(null));
  });
});
