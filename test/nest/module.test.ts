import { Controller, Get, Injectable, Module } from '@nestjs/common';
import { Bulkhead, BulkheadModule, BulkheadRegistry, Compartment, InjectCompartment } from 'nestjs-bulkhead';
import { describe, expect, it } from 'vitest';
import { eventually, startApp } from '../support/nest.js';

function serviceWith(declaration) {
  @Injectable()
  class Service {
    @Bulkhead(declaration)
    async call() {
      return 'called';
    }
    whenBusy() {}
  }
  return Service;
}

describe('options', () => {
  it('apply key by key: built-in, defaults, decorator, module entry, resize', async () => {
    const { status, app } = await startApp({
      providers: [serviceWith({ name: 'a', maxConcurrentCalls: 3, maxQueuedCalls: 30 }), serviceWith('b')],
      options: { defaults: { maxQueuedCalls: 20 }, compartments: { a: { maxConcurrentCalls: '4' }, b: {} } },
    });
    expect(status('a')).toMatchObject({ limit: 4, maxQueuedCalls: 30 });
    expect(status('b')).toMatchObject({ limit: 25, maxQueuedCalls: 20 });
    app.get(BulkheadRegistry).get('a').resize({ maxConcurrentCalls: 5 });
    expect(status('a').limit).toBe(5);
  });

  it('may name a parent that only a decorator declares', async () => {
    const providers = [serviceWith({ name: 'server', maxConcurrentCalls: 9 })];
    const { status } = await startApp({
      providers,
      options: { compartments: { child: { parent: 'server' } } },
    });
    expect(status('child').parent).toBe('server');
  });

  it.each(['useFactory', 'useClass', 'useExisting'])(
    'come from %s, whose source may itself be guarded',
    async (way) => {
      @Injectable()
      class Config {
        @Bulkhead()
        async createBulkheadOptions() {
          return { compartments: { loaded: { maxConcurrentCalls: 7 } } };
        }
      }
      @Module({ providers: [Config], exports: [Config] })
      class ConfigModule {}
      const source =
        way === 'useFactory'
          ? { inject: [Config], useFactory: (config) => config.createBulkheadOptions() }
          : { [way]: Config };
      const { status } = await startApp({
        options: null,
        imports: [BulkheadModule.forRootAsync({ imports: [ConfigModule], ...source })],
      });
      expect(status('loaded').limit).toBe(7);
    },
  );

  it('enabled: false validates, then admits everything', async () => {
    const Service = serviceWith({ maxConcurrentCalls: 0 });
    const { app } = await startApp({ providers: [Service], options: { enabled: 'false' } });
    expect(await app.get(Service).call()).toBe('called');
    await expect(
      startApp({ options: { enabled: false, defaults: { maxConcurrentCalls: -1 } } }),
    ).rejects.toThrow('defaults.maxConcurrentCalls');
  });
});

describe('@InjectCompartment', () => {
  it("injects the registry's compartment, also into a class that is loaded after forRoot", async () => {
    const root = BulkheadModule.forRoot({ compartments: { 'loaded-late': {} } });
    @Injectable()
    class User {
      @InjectCompartment('from-decorator') readonly other!: Compartment;
      constructor(@InjectCompartment('loaded-late') readonly compartment: Compartment) {}
    }
    const { app } = await startApp({
      options: null,
      imports: [root],
      providers: [User, serviceWith({ name: 'from-decorator', maxQueuedCalls: 1 })],
    });
    expect(app.get(User).compartment).toBe(app.get(BulkheadRegistry).get('loaded-late'));
    expect(app.get(User).other.name).toBe('from-decorator');
  });
});

describe('start-up', () => {
  @Controller('orders')
  class OrdersController {
    @Get(':id')
    find() {}
  }
  @Injectable()
  class Injecting {
    constructor(@InjectCompartment('paymnt') readonly compartment: Compartment) {}
  }
  const controllers = [OrdersController];

  it.each<[RegExp, any]>([
    [
      /^compartments.payment.maxConcurentCalls is not an option. Did you mean maxConcurrentCalls\?$/,
      { options: { compartments: { payment: { maxConcurentCalls: 1 } } } },
    ],
    [/^endpionts is not an option. Did you mean endpoints\?$/, { options: { endpionts: {} } }],
    [
      /^Service.call: @Bulkhead.fallbak is not an option. Did you mean fallback\?$/,
      { providers: [serviceWith({ fallbak: 'x' })] },
    ],
    [
      /^Service.call: @Bulkhead.maxConcurrentCalls must be a whole number.*1.5/,
      { providers: [serviceWith({ maxConcurrentCalls: 1.5 })] },
    ],
    [
      /^Service.call: @Bulkhead.parent is 'srver'.*Did you mean server\?/,
      { providers: [serviceWith({ parent: 'srver' })], options: { compartments: { server: {} } } },
    ],
    [
      /Service.call has the fallback 'whenBuzy'.*Did you mean whenBusy\?/,
      { providers: [serviceWith({ fallback: 'whenBuzy' })] },
    ],
    [
      /disagree about 'x'.*maxConcurrentCalls is 1.*is 2/,
      { providers: [1, 2].map((limit) => serviceWith({ name: 'x', maxConcurrentCalls: limit })) },
    ],
    [
      /Two classes are called Service.*'Service.call'/,
      { providers: [serviceWith(undefined), serviceWith(undefined)] },
    ],
    [
      /^endpoints\['GET \/order\/:id'\] matches no route.*Did you mean GET \/orders\/:id\?/,
      { controllers, options: { endpoints: { 'GET /order/:id': {} } } },
    ],
    [
      /^endpoints\['GET \/orders\/:id'\] is 'red'.*Did you mean read\?/,
      { controllers, options: { compartments: { read: {} }, endpoints: { 'GET /orders/:id': 'red' } } },
    ],
    [
      /are both OrdersController.find/,
      { controllers, options: { endpoints: { 'GET /orders/:id': {}, 'GET /orders/:key': {} } } },
    ],
    [
      /must be options, a compartment's name or false, but is true/,
      { controllers, options: { endpoints: { '*': true } } },
    ],
    [
      /^Injecting has @InjectCompartment\('paymnt'\).*Did you mean payment\?/,
      { providers: [Injecting], options: { compartments: { payment: {} } } },
    ],
    [/imported more than once/, { imports: [BulkheadModule.forRoot()] }],
  ])('stops with %s', async (message, setup) => {
    await expect(startApp(setup)).rejects.toMatchObject({
      name: 'BulkheadConfigError',
      message: expect.stringMatching(message),
    });
  });

  it('warns of a bare name that nothing configures', async () => {
    const providers = [serviceWith('paymnt'), serviceWith('payment')];
    const { logs } = await startApp({ providers, options: { compartments: { payment: {} } } });
    expect(logs.filter((line) => line.startsWith('warn'))).toEqual([
      expect.stringMatching(/names 'paymnt'.*Did you mean payment\?/),
    ]);
  });
});

describe('a running application', () => {
  it('logs one line when a compartment saturates and one when it recovers', async () => {
    const Service = serviceWith({ name: 'shut', maxConcurrentCalls: 0 });
    const { app, logs } = await startApp({ providers: [Service] });
    await Promise.allSettled(Array.from({ length: 1000 }, () => app.get(Service).call()));
    await eventually(() => expect(logs.at(-1)).toContain('recovered'));
    expect(logs.filter((line) => line.includes("'shut'"))).toEqual([
      "warn: Compartment 'shut' is saturated: 0 of 0 slots in use, 0 waiting.",
      expect.stringMatching(/^log: Compartment 'shut' has recovered after \d+ s.$/),
    ]);
  });
});
