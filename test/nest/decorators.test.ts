import { types } from 'node:util';
import { Controller, Get, Header, Inject, Injectable } from '@nestjs/common';
import { OnEvent } from '@nestjs/event-emitter';
import { EventPattern, MessagePattern } from '@nestjs/microservices';
import { HealthCheck, HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { Bulkhead, BulkheadRegistry, SkipBulkhead, type Classifier, type Fallback } from 'nestjs-bulkhead';
import { describe, expect, it } from 'vitest';
import { startApp } from '../support/nest.js';

const SHUT = { maxConcurrentCalls: 0 };

describe('a decorator above @Bulkhead', () => {
  it("sees the method's kind, name, length and source", () => {
    const seen: object[] = [];
    const Inspect = (_prototype, _key, { value }: PropertyDescriptor) => {
      seen.push({
        kind: [value.constructor.name, value[Symbol.toStringTag], value.constructor === Function],
        isAsync: types.isAsyncFunction(value) && value.constructor.name === 'AsyncFunction',
        name: value.name,
        length: value.length,
        source: value.toString(),
      });
    };
    class Ledger {
      @Inspect @Bulkhead() @Inspect async post(_from, _to) {}
      @Inspect @Bulkhead() @Inspect plain(_from) {}
      @Inspect @Bulkhead() @Inspect async *entries() {}
    }
    expect(seen).toHaveLength(2 * (Object.getOwnPropertyNames(Ledger.prototype).length - 1));
    for (let below = 0; below < seen.length; below += 2) expect(seen[below + 1]).toEqual(seen[below]);
  });
});

describe('a class decorator that returns a Proxy', () => {
  const Proxied = (type) => new Proxy(type, {});

  it.each<[string, any[]]>([
    ['above', [Bulkhead(SHUT), Proxied]],
    ['below', [Proxied, Bulkhead(SHUT)]],
  ])('leaves the class guarded, %s @Bulkhead', async (_, decorators) => {
    class Ledger {
      async post() {}
      @Bulkhead(SHUT) async close() {}
    }
    const type = decorators.reduce((below, decorate) => decorate(below) ?? below, Ledger);
    const { app, names } = await startApp({ providers: [type] });
    expect(names()).toEqual(['Ledger.close', 'Ledger.post']);
    await expect(app.get(type).post()).rejects.toMatchObject({ compartment: 'Ledger.post' });
    await expect(app.get(type).close()).rejects.toMatchObject({ compartment: 'Ledger.close' });
  });
});

describe("endpoints['*']", () => {
  const NoCache = Header('Cache-Control', 'no-cache, no-store, must-revalidate');
  const guardedRoutes = async (controllers, providers: any[] = []) =>
    (
      await startApp({
        options: { endpoints: { '*': {} } },
        imports: [TerminusModule],
        controllers,
        providers,
      })
    ).names();

  it("guards a route that only has a health check's header", async () => {
    @Controller()
    class Account {
      @Get('balance') @NoCache balance() {}
    }
    expect(await guardedRoutes([Account])).toEqual(['GET /balance']);
  });

  it('leaves out terminus checks however they are written, and not their neighbours', async () => {
    @Injectable()
    class Checks {
      @Inject(HealthCheckService) readonly health!: HealthCheckService;
    }
    @Controller()
    class Delegating {
      constructor(readonly checks: Checks) {}
      @Get('live') @HealthCheck({ noCache: true, swaggerDocumentation: false }) live() {}
    }
    @Controller()
    class Unmarked {
      constructor(readonly health: HealthCheckService) {}
      @Get('ready') ready() {
        return this.health.check([]);
      }
      @Get('export') export() {}
    }
    expect(await guardedRoutes([Delegating, Unmarked], [Checks])).toEqual(['GET /export']);
  });

  it('leaves out a route or a controller with @SkipBulkhead()', async () => {
    @Controller()
    class Some {
      @SkipBulkhead() @Get('above') above() {}
      @Get('below') @SkipBulkhead() below() {}
      @Get('guarded') guarded() {}
    }
    @Controller()
    @SkipBulkhead()
    class All {
      @Get('probe') probe() {}
    }
    expect(await guardedRoutes([Some, All])).toEqual(['GET /guarded']);
  });
});

describe('@SkipBulkhead()', () => {
  it("exempts a method from its class's decorator, but not an override of it", async () => {
    @Bulkhead(SHUT)
    class Base {
      @SkipBulkhead() format() {
        return 'synchronous';
      }
      @SkipBulkhead() async load() {}
    }
    @Injectable()
    class Derived extends Base {
      override async load() {}
    }
    const { app, names } = await startApp({ providers: [Derived] });
    expect(app.get(Derived).format()).toBe('synchronous');
    expect(names()).toEqual(['Derived.load']);
  });

  it("on a subclass exempts it from its base's decorator", async () => {
    @Bulkhead(SHUT)
    class Base {
      async load() {
        return 'loaded';
      }
    }
    @SkipBulkhead()
    class Derived extends Base {}
    expect(await (await startApp({ providers: [Derived] })).app.get(Derived).load()).toBe('loaded');
  });
});

describe('a bound on waiting, for a method that only handles events', () => {
  const start = (options, ...decorators) => {
    @Controller()
    class Orders {
      @Bulkhead(options) onPlaced() {}
    }
    const descriptor = Object.getOwnPropertyDescriptor(Orders.prototype, 'onPlaced');
    for (const decorate of decorators) decorate(Orders.prototype, 'onPlaced', descriptor);
    return startApp({ controllers: [Orders] });
  };

  it.each([
    ['maxWaitDuration', EventPattern('placed')],
    ['maxQueuedCalls', OnEvent('placed')],
  ])('stops start-up with both ways out: %s', async (option, decorator) => {
    await expect(start({ [option]: 0 }, decorator)).rejects.toThrow(
      new RegExp(`^Orders.onPlaced: @Bulkhead.${option} .*Remove it.*fallback: \\(\\) => undefined`),
    );
  });

  it.each<[string, object, unknown[]]>([
    ['with a fallback', { fallback: () => undefined }, [EventPattern('placed')]],
    ['on a route as well', {}, [EventPattern('placed'), Get()]],
    ['on a message handler', {}, [MessagePattern('placed')]],
  ])('is accepted %s', async (_, options, decorators) => {
    const { status } = await start({ maxQueuedCalls: 3, ...options }, ...decorators);
    expect(status('Orders.onPlaced').maxQueuedCalls).toBe(3);
  });

  it('is accepted on a class that also handles requests', async () => {
    @Controller()
    @Bulkhead({ name: 'orders', maxQueuedCalls: 3 })
    class Orders {
      @EventPattern('placed') onPlaced() {}
      @Get() list() {}
    }
    expect((await startApp({ controllers: [Orders] })).status('orders').maxQueuedCalls).toBe(3);
  });
});

describe('a name that is nearly that of an entry in compartments', () => {
  const start = (declaration, compartments) => {
    @Injectable()
    class Billing {
      @Bulkhead(declaration) async charge() {}
    }
    return startApp({ providers: [Billing], options: { compartments } });
  };

  it.each([
    ['payments', 'payment'],
    [{ name: 'Payment', maxWaitDuration: '1s' }, 'payment'],
    [undefined, 'Billing.chrage'],
  ])('stops start-up if nothing uses the entry: %j', async (declaration, entry) => {
    await expect(start(declaration, { [entry]: {} })).rejects.toThrow(
      new RegExp(`^Billing.charge: @Bulkhead .*nothing uses compartments.${entry}.*Did you mean ${entry}\\?`),
    );
  });

  it.each<[string, object]>([
    ['it has an entry too', { payment: {}, payments: {} }],
    ['the entry is a parent', { payment: {}, child: { parent: 'payment' } }],
    ['the entry only begins like it', { 'payments-database': {} }],
  ])('starts if %s', async (_, compartments) => {
    expect((await start('payments', compartments)).status('payments').limit).toBe(25);
  });
});

describe("tenants' options", () => {
  it('take overrides as a Map, and a typed classifier and fallback', async () => {
    const classify: Classifier = (context) => ({ partition: context.getArgByIndex(0) });
    const fallback: Fallback = (_tenant, error) => error.reason;
    @Injectable()
    class Exports {
      @Bulkhead({
        partitions: { maxConcurrentCalls: 1, overrides: new Map([['shut', SHUT]]) },
        classify,
        fallback,
      })
      async run(tenant: string) {
        return tenant;
      }
    }
    const service = (await startApp({ providers: [Exports] })).app.get(Exports);
    expect([await service.run('open'), await service.run('shut')]).toEqual(['open', 'partition-full']);
  });

  it('refuse tenant in place of partition, from a call and from classify', async () => {
    @Injectable()
    class Exports {
      @Bulkhead({ name: 'exports', classify: () => ({ tenant: 'a' }) as object }) async run() {}
    }
    const { app } = await startApp({ providers: [Exports] });
    const compartment = app.get(BulkheadRegistry).get('exports');
    await expect(compartment.execute(() => {}, { tenant: 'a' } as object)).rejects.toThrow(
      /tenant.*partition/,
    );
    await expect(app.get(Exports).run()).rejects.toThrow(/tenant.*partition/);
  });
});
