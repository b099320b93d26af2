import { Injectable, Module, Scope } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import {
  Bulkhead,
  BulkheadConfigError,
  BulkheadModule,
  BulkheadSignal,
  InjectCompartment,
  type Compartment,
} from 'nestjs-bulkhead';
import { firstValueFrom, lastValueFrom, Observable, of, retry, Subject, throwError } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { settle } from '../support/async.js';
import { startApp, Work } from '../support/nest.js';

async function start<T>(type: new (...args: any[]) => T, options = {}) {
  const started = await startApp({ providers: [type], options });
  return { ...started, service: started.app.get(type) };
}

describe('a method that returns a Promise', () => {
  it('starts synchronously, waits, and gives its fallback the arguments with the error in a fixed place', async () => {
    const work = new Work();
    @Injectable()
    class Payments {
      @Bulkhead({
        name: 'payment',
        maxConcurrentCalls: 1,
        maxWaitDuration: '1m',
        maxQueuedCalls: 1,
        fallback: 'pending',
      })
      charge(order: string, _currency = 'EUR'): Promise<string> {
        return work.run(order);
      }
      pending(order, currency, error) {
        return `${order} ${currency} ${error.reason}`;
      }
    }
    const { service } = await start(Payments);
    const calls = [service.charge('a'), service.charge('b')];
    expect(work.started).toBe(1);
    expect(await service.charge('c')).toBe('c undefined full');
    expect(await service.charge('d', 'USD')).toBe('d USD full');
    work.finishAll();
    expect(await Promise.all(calls)).toEqual(['a', 'b']);
    expect(work.peak).toBe(1);
  });

  it("gives classify the method's arguments, and is not classified by the module", async () => {
    const work = new Work();
    @Injectable()
    class Exports {
      @Bulkhead({
        partitions: { maxConcurrentCalls: 1 },
        classify: (context) => ({ partition: context.getArgs()[0] }),
      })
      run(_tenant: string) {
        return work.run();
      }
    }
    const classify = vi.fn();
    const { service } = await start(Exports, { classify });
    const calls = [service.run('a'), service.run('b')];
    await expect(service.run('a')).rejects.toMatchObject({ reason: 'partition-full', partition: 'a' });
    work.finishAll();
    await Promise.all(calls);
    expect(classify).not.toHaveBeenCalled();
  });

  it('times out, aborts its signal and opens the circuit', async () => {
    let seen!: AbortSignal;
    @Injectable()
    class Hanging {
      @Bulkhead({ maxCallDuration: 10, circuitBreaker: { minimumNumberOfCalls: 1 } })
      call(@BulkheadSignal() signal?: AbortSignal) {
        seen = signal!;
        return new Promise(() => {});
      }
    }
    const { service } = await start(Hanging);
    await expect(service.call()).rejects.toMatchObject({ code: 'BULKHEAD_TIMEOUT' });
    expect(seen.aborted).toBe(true);
    await expect(service.call()).rejects.toMatchObject({ reason: 'circuit-open' });
  });

  it("is guarded by its class's decorator, unlike hooks and fallbacks", async () => {
    const work = new Work();
    @Injectable()
    @Bulkhead({ name: 'search', maxConcurrentCalls: 1, fallback: 'empty' })
    class Search {
      onModuleInit() {}
      byName(_name) {
        return work.run();
      }
      async byTag(_tag) {
        return work.run();
      }
      empty(query) {
        return `nothing for ${query}`;
      }
    }
    const { service } = await start(Search);
    const first = service.byName('tea');
    expect(await service.byTag('green')).toBe('nothing for green');
    work.finishAll();
    expect(await first).toBe('done');
  });

  it("gives the class's fallback its error in a fixed place, also after default values", async () => {
    @Injectable()
    @Bulkhead({ maxConcurrentCalls: 0, fallback: 'pending' })
    class Payments {
      async charge(_order, _currency = 'a,b)', _options = { retries: [1, 2] }) {}
      pending(order, currency, options, error) {
        return [order, currency, options, error?.reason];
      }
    }
    const { service } = await start(Payments);
    expect(await service.charge('a')).toEqual(['a', undefined, undefined, 'full']);
  });

  it('is guarded when a subclass reaches it through super', async () => {
    class Base {
      @Bulkhead({ maxConcurrentCalls: 0 })
      async load() {}
    }
    @Injectable()
    class Derived extends Base {
      override load() {
        return super.load();
      }
    }
    const { service } = await start(Derived);
    await expect(service.load()).rejects.toMatchObject({ compartment: 'Derived.load' });
  });
});

describe('a method that returns an Observable', () => {
  async function startFeed(options = {}) {
    const source = new Subject<number>();
    const signals: AbortSignal[] = [];
    @Injectable()
    class Feed {
      @Bulkhead({ name: 'feed', maxConcurrentCalls: 1, ...options })
      watch(@BulkheadSignal() signal?: AbortSignal): Observable<number> {
        signals.push(signal!);
        return source;
      }
    }
    return { source, signals, ...(await start(Feed)) };
  }

  it('is cold, and holds a slot from subscription to its end', async () => {
    const { service, source, signals, status } = await startFeed();
    const feed = service.watch();
    expect([signals.length, status('feed').active]).toEqual([0, 0]);
    const last = lastValueFrom(feed);
    await expect(lastValueFrom(feed)).rejects.toMatchObject({ reason: 'full' });
    source.next(1);
    source.complete();
    expect(await last).toBe(1);
    expect([signals[0]!.aborted, status('feed').active]).toEqual([false, 0]);
  });

  it('leaves the queue or gives its slot back on unsubscription', async () => {
    const { service, signals, status } = await startFeed({ maxWaitDuration: '1m' });
    const [running, waiting] = [service.watch().subscribe(), service.watch().subscribe()];
    waiting.unsubscribe();
    expect(status('feed')).toMatchObject({ active: 1, queued: 0 });
    running.unsubscribe();
    await settle();
    expect(signals.map(({ aborted }) => aborted)).toEqual([true]);
    expect(status('feed').active).toBe(0);
  });

  it.each([() => of(9), () => 9, async () => 9])('takes any kind of fallback', async (fallback) => {
    const { service } = await startFeed({ maxConcurrentCalls: 0, fallback });
    expect(await firstValueFrom(service.watch())).toBe(9);
  });

  it("can be retried at a limit of 1, and be declared with returns: 'observable'", async () => {
    let attempts = 0;
    @Injectable()
    class Flaky {
      @Bulkhead({ maxConcurrentCalls: 1, returns: 'observable' })
      call() {
        return attempts++ < 2 ? throwError(() => new Error('flaky')) : of('ok');
      }
    }
    const { service } = await start(Flaky);
    expect(await firstValueFrom(service.call().pipe(retry(2)))).toBe('ok');
  });
});

describe('a method that cannot wait', () => {
  it('stops start-up when its type says so', async () => {
    @Injectable()
    class Prices {
      @Bulkhead()
      total(): number {
        return 1;
      }
    }
    await expect(start(Prices)).rejects.toThrow(/Prices.total is synchronous.*Make it async/);
  });

  it('fails on its first call otherwise, and keeps no slot', async () => {
    @Injectable()
    class Untyped {
      @Bulkhead()
      value() {
        return 1;
      }
      @Bulkhead()
      stream() {
        return of(1);
      }
    }
    const { service, status } = await start(Untyped);
    expect(() => service.value()).toThrow(BulkheadConfigError);
    expect(() => service.stream()).toThrow(/Untyped.stream returns an Observable.*returns: 'observable'/);
    expect(status('Untyped.value').active + status('Untyped.stream').active).toBe(0);
  });
});

describe('stacked and nested calls', () => {
  const compartments = (reentrant = false) => ({
    server: { maxConcurrentCalls: 2, reentrant },
    outer: { parent: 'server', maxWaitDuration: '1m' },
    inner: { parent: 'server', maxConcurrentCalls: 1, maxWaitDuration: '1m' },
  });

  it('stacked decorators take each compartment, and a shared parent once', async () => {
    const work = new Work();
    @Injectable()
    class Stacked {
      @Bulkhead('outer')
      @Bulkhead('inner')
      run() {
        return work.run();
      }
    }
    const { service, status } = await start(Stacked, { compartments: compartments() });
    const calls = Array.from({ length: 6 }, () => service.run());
    expect(['server', 'outer', 'inner'].map((name) => status(name).active)).toEqual([2, 2, 1]);
    work.finishAll();
    await Promise.all(calls);
    expect(work).toMatchObject({ started: 6, peak: 1 });
    expect(status('server').active).toBe(0);
  });

  it('calls only the fallback of the decorator that refused, outside every compartment', async () => {
    const seen: number[] = [];
    @Injectable()
    class Stacked {
      @Bulkhead({ name: 'outer', fallback: () => 'outer' })
      @Bulkhead({
        name: 'shut',
        maxConcurrentCalls: 0,
        fallback: () => (seen.push(status('outer').active), 'inner'),
      })
      async both() {}
      @Bulkhead({ name: 'outer', fallback: () => 'outer' })
      @Bulkhead('shut')
      async outerOnly() {}
    }
    const { service, status } = await start(Stacked);
    expect(await service.both()).toBe('inner');
    expect(seen).toEqual([0]);
    await expect(service.outerOnly()).rejects.toMatchObject({ compartment: 'shut' });
  });

  it('nested calls share the slot of a reentrant parent', async () => {
    @Injectable()
    class Nested {
      @Bulkhead('outer')
      async outer() {
        await settle();
        return this.inner();
      }
      @Bulkhead('inner')
      async inner() {
        return 'inner';
      }
    }
    const { service } = await start(Nested, { compartments: compartments(true) });
    expect(await Promise.all([1, 2, 3, 4].map(() => service.outer()))).toEqual(Array(4).fill('inner'));
  });
});

describe('instances', () => {
  const shutClass = () => {
    @Injectable()
    class Shut {
      @Bulkhead({ name: 'shut', maxConcurrentCalls: 0 })
      async call() {
        return 'unguarded';
      }
    }
    return Shut;
  };

  it.each<[string, (Shut) => any]>([
    ['useClass', (Shut) => ({ useClass: Shut })],
    ['useValue', (Shut) => ({ useValue: new Shut() })],
    ['useFactory', (Shut) => ({ useFactory: () => new Shut() })],
    ['slow useFactory', (Shut) => ({ useFactory: async () => (await settle(), new Shut()) })],
    ['request-scoped useFactory', (Shut) => ({ useFactory: () => new Shut(), scope: Scope.REQUEST })],
    ['transient useClass', (Shut) => ({ useClass: Shut, scope: Scope.TRANSIENT })],
  ])('%s is guarded, even before init', async (_, provider) => {
    const module = await Test.createTestingModule({
      imports: [BulkheadModule.forRoot({ compartments: { server: {}, shut: { parent: 'server' } } })],
      providers: [{ provide: 'shut', ...provider(shutClass()) }],
    }).compile();
    await expect((await module.resolve('shut')).call()).rejects.toMatchObject({ reason: 'full' });
  });

  it('in a lazy module are guarded', async () => {
    const Shut = shutClass();
    @Module({ providers: [Shut] })
    class LazyModule {}
    const { app } = await startApp({});
    const lazy = await app.get(LazyModuleLoader).load(() => LazyModule);
    await expect(lazy.get(Shut).call()).rejects.toMatchObject({ reason: 'full' });
  });

  it('in a lazy module report a fallback that does not exist on every call, not first under overload', async () => {
    @Injectable()
    class Reports {
      @Bulkhead({ fallback: 'bussy' })
      async call() {}
      busy() {}
    }
    @Module({ providers: [Reports] })
    class LazyModule {}
    const { app } = await startApp({});
    const reports = (await app.get(LazyModuleLoader).load(() => LazyModule)).get(Reports);
    for (let call = 0; call < 2; call++)
      await expect(reports.call()).rejects.toThrow(/'bussy'.*Did you mean busy/);
  });

  const lazyInjectorOf = (name: string) => {
    @Injectable()
    class Reports {
      constructor(@InjectCompartment(name) readonly compartment: Compartment) {}
    }
    @Module({ providers: [Reports] })
    class LazyModule {}
    return async (app) => (await app.get(LazyModuleLoader).load(() => LazyModule)).get(Reports).compartment;
  };

  it('in a lazy module that is imported after start-up can inject a compartment', async () => {
    const { app } = await startApp({ options: { compartments: { imported: {} } } });
    expect((await lazyInjectorOf('imported')(app)).name).toBe('imported');
  });

  it('in a lazy module cannot inject an unknown name', async () => {
    const load = lazyInjectorOf('unheard-of');
    const { app } = await startApp({});
    await expect(load(app)).rejects.toThrow(/unheard-of/);
  });

  it('of two applications share nothing', async () => {
    const Shut = shutClass();
    const [shut, open] = [
      await start(Shut),
      await start(Shut, { compartments: { shut: { maxConcurrentCalls: 1 } } }),
    ];
    await expect(shut.service.call()).rejects.toMatchObject({ reason: 'full' });
    expect(await open.service.call()).toBe('unguarded');
    expect(open.status('shut').totals).toMatchObject({ admitted: 1, rejected: 0 });
  });
});
