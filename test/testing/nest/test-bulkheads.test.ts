import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Get, Injectable } from '@nestjs/common';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { Test } from '@nestjs/testing';
import {
  Bulkhead,
  BulkheadModule,
  BulkheadRegistry,
  Compartment,
  getCompartmentToken,
  InjectCompartment,
} from 'nestjs-bulkhead';
import { testBulkheads } from 'nestjs-bulkhead/testing';
import { describe, expect, it, onTestFinished } from 'vitest';
import { REJECTION_REASONS } from '../../../lib/core/model/exceptions.js';
import { PLATFORMS, startApp, Work } from '../../support/nest.js';

const outcome = (call: Promise<unknown>) => call.catch(({ reason }) => reason);

function setUp(options) {
  const registry = new BulkheadRegistry({ shutdownTimeout: 0, ...options });
  onTestFinished(() => registry.close());
  const call = (name: string, work: () => unknown = () => 'ran', callOptions?) =>
    outcome(registry.get(name).execute(work, callOptions));
  return { registry, call, ...testBulkheads(registry) };
}

describe('force', () => {
  it.each([
    ['plain', {}, true],
    ['one that may wait', { maxWaitDuration: '1h' }, true],
    ['one that observes', { mode: 'observe' }, true],
    ['a disabled one', {}, false],
  ])('refuses at once, for any reason, in %s compartment', async (_, payment, enabled) => {
    const { call, force, reset, registry } = setUp({ enabled, compartments: { payment, other: {} } });
    for (const reason of REJECTION_REASONS) {
      force('payment', reason);
      expect(await call('payment')).toBe(reason);
      expect(await call('payment', undefined, { priority: 'critical', partition: 'a' })).toBe(reason);
      expect(registry.get('payment').tryAcquire()).toBeUndefined();
      expect(registry.get('payment').status().rejectedBy[reason]).toBe(3);
    }
    expect(await call('other')).toBe('ran');
    reset();
    expect(await call('payment')).toBe('ran');
  });

  it('comes before a real limit, refuses waiters, and lets running calls end', async () => {
    const { call, force } = setUp({
      compartments: { api: { maxWaitDuration: '1h', partitions: { maxConcurrentCalls: 1 } } },
    });
    const work = new Work();
    const send = () => call('api', () => work.run(), { partition: 'a' });
    const calls = [send(), send()];
    force('api', 'circuit-open');
    expect([await calls[1], await send()]).toEqual(['circuit-open', 'circuit-open']);
    work.finishAll();
    expect([await calls[0], work.started]).toEqual(['done', 1]);
  });

  it('covers children and not parents, and outlasts configure', async () => {
    const { call, force, registry } = setUp({
      compartments: { all: {}, db: { parent: 'all' }, reads: { parent: 'db' } },
    });
    force('db');
    registry.get('db').configure({ maxConcurrentCalls: 3 });
    expect(await Promise.all(['all', 'db', 'reads'].map((name) => call(name)))).toEqual([
      'ran',
      'full',
      'parent-full',
    ]);
  });

  it('names a mistake', () => {
    const { force } = setUp({ compartments: { payment: {} } });
    expect(() => force('paymnet')).toThrow(/Did you mean '?payment/);
    expect(() => force('payment', 'busy' as never)).toThrow(/reason must be one of .*'full'/);
    expect(() => testBulkheads(Test.createTestingModule({}) as never)).toThrow(/compiled testing module/);
  });
});

describe('disable and reset', () => {
  it('admit everything, and then keep the limit with the calls that still run', async () => {
    const { call, force, disable, reset, registry } = setUp({
      compartments: { api: { maxConcurrentCalls: 1, maxWaitDuration: '1h', maxQueuedCalls: 1 } },
    });
    const work = new Work();
    const send = () => call('api', () => work.run());
    const calls = [send(), send()];
    disable();
    calls.push(send());
    await work.reaches(3);
    force('api');
    expect(await send()).toBe('full');
    disable();
    expect(await call('api')).toBe('ran');
    reset();
    calls.push(send());
    expect([await send(), work.running]).toEqual(['full', 3]);
    work.finishAll();
    await Promise.all(calls);
    expect(registry.get('api').status()).toMatchObject({ active: 0, queued: 0, mode: 'enforce' });
  });

  it('leave the next test no spent quota, open circuit or pause', async () => {
    const { call, reset, registry } = setUp({
      compartments: {
        metered: { quota: { tokens: 1, per: '1h' } },
        broken: { circuitBreaker: { minimumNumberOfCalls: 1 } },
        paused: {},
      },
    });
    const all = () => Promise.all(['metered', 'broken', 'paused'].map((name) => call(name)));
    await call('metered');
    await call('broken', () => Promise.reject(new Error('down')));
    registry.get('paused').pause('1h');
    expect(await all()).toEqual(['quota-exhausted', 'circuit-open', 'paused']);
    reset();
    expect(await all()).toEqual(['ran', 'ran', 'ran']);
    expect(await call('metered')).toBe('quota-exhausted');
  });

  it('admit calls during a pause, and past maxCallDuration', async () => {
    const { call, disable, registry } = setUp({ compartments: { api: { maxCallDuration: 1 } } });
    registry.get('api').pause('1h');
    disable();
    expect(await call('api', () => sleep(20, 'ran'))).toBe('ran');
  });

  it('work from another handle, and leave a registry disabled if it was made so', async () => {
    const { call, disable, registry } = setUp({ compartments: { api: { maxConcurrentCalls: 0 } } });
    disable();
    testBulkheads(registry).reset();
    expect(await call('api')).toBe('full');
    const off = setUp({ enabled: false, compartments: { api: { maxConcurrentCalls: 0 } } });
    off.reset();
    expect(await off.call('api')).toBe('ran');
  });
});

describe('under Nest', () => {
  @Injectable()
  class Payments {
    @Bulkhead({ name: 'payment', fallback: () => 'later' })
    async charge() {
      return 'charged';
    }
  }

  @Controller()
  class Shop {
    @Get('orders')
    @Bulkhead('orders')
    orders() {
      return [];
    }
  }

  it.each(PLATFORMS)('a forced route answers as a real refusal does, on %s', async (platform) => {
    const { app, send } = await startApp({ platform, controllers: [Shop] });
    testBulkheads(app).force('orders', 'partition-full');
    expect(await send('GET /orders')).toMatchObject({
      status: 429,
      headers: { 'retry-after': '1' },
      body: { compartment: 'orders', reason: 'partition-full' },
    });
    testBulkheads(app).reset();
    expect((await send('GET /orders')).status).toBe(200);
  });

  it.each([
    ['with', [BulkheadModule.forRoot()]],
    ['without', []],
  ])('a fallback runs in a testing module %s BulkheadModule, and in no other', async (_, imports) => {
    const compile = () =>
      Test.createTestingModule({ imports, providers: [Payments] })
        .useMocker(() => ({}))
        .compile();
    const [module, other] = [await compile(), await compile()];
    testBulkheads(module).force('payment', 'full');
    expect(await module.get(Payments).charge()).toBe('later');
    expect(await other.get(Payments).charge()).toBe('charged');
  });

  it('an event is not lost, but waits for the reset', async () => {
    const work = new Work();
    @Injectable()
    class Mailer {
      @OnEvent('paid')
      @Bulkhead('mail')
      async send() {
        await work.run();
      }
    }
    const { app, until } = await startApp({ imports: [EventEmitterModule.forRoot()], providers: [Mailer] });
    testBulkheads(app).force('mail');
    app.get(EventEmitter2).emit('paid');
    await until('mail', { active: 0, queued: 1 });
    expect(work.started).toBe(0);
    testBulkheads(app).reset();
    await work.reaches(1);
    work.finishAll();
  });

  it('says so if an application has no bulkheads', async () => {
    const module = await Test.createTestingModule({}).compile();
    expect(() => testBulkheads(module)).toThrow(/Import BulkheadModule/);
  });
});

describe('getCompartmentToken', () => {
  @Injectable()
  class Ledger {
    constructor(@InjectCompartment('ledger') readonly compartment: Compartment) {}
  }
  const imports = [BulkheadModule.forRoot({ compartments: { ledger: {}, mail: {} } })];
  const token = getCompartmentToken('ledger');
  const fake = { execute: (work) => work() };

  it('replaces an injected compartment', async () => {
    const module = await Test.createTestingModule({ imports, providers: [Ledger] })
      .overrideProvider(token)
      .useValue(fake)
      .compile();
    await module.init();
    expect(module.get(Ledger).compartment).toBe(fake);
    expect(module.get(token)).toBe(fake);
  });

  it('provides one with no BulkheadModule', async () => {
    const providers = [Ledger, { provide: token, useValue: fake }];
    expect((await Test.createTestingModule({ providers }).compile()).get(Ledger).compartment).toBe(fake);
  });

  it('gives a factory its compartment, and an unknown name stops start-up', async () => {
    const compile = (name: string) => {
      const mailer = { provide: 'MAILER', useFactory: (given) => given, inject: [getCompartmentToken(name)] };
      return Test.createTestingModule({ imports, providers: [mailer] }).compile();
    };
    expect((await compile('mail')).get('MAILER').name).toBe('mail');
    await expect(compile('mial')).rejects.toThrow(
      /MAILER injects getCompartmentToken\('mial'.*Did you mean '?mail/,
    );
  });
});
