import { CacheInterceptor, CacheModule } from '@nestjs/cache-manager';
import {
  Catch,
  Controller,
  Delete,
  Get,
  Header,
  HttpCode,
  Injectable,
  Post,
  Redirect,
  Res,
  UseInterceptors,
} from '@nestjs/common';
import { APP_INTERCEPTOR } from '@nestjs/core';
import { Bulkhead, BulkheadFullException, BulkheadRegistry } from 'nestjs-bulkhead';
import { defer, map, of, retry, throwError, type Observable } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { eventually, PLATFORMS, startApp, Work } from '../support/nest.js';

const PAUSED = { name: 'one', maxConcurrentCalls: 0 };
const busy = () => ({ busy: true });
const resume = (app) => app.get(BulkheadRegistry).get('one').resize({ maxConcurrentCalls: 1 });
const errorsIn = (logs: string[]) => logs.filter((line) => line.startsWith('error'));

@Catch()
class OwnFilter {
  catch(error, host) {
    host
      .switchToHttp()
      .getResponse()
      .status(error.getStatus?.() ?? 500)
      .send({ own: true });
  }
}
const FILTERS = { ours: () => {}, "the user's": (app) => app.useGlobalFilters(new OwnFilter()) };

describe.each(PLATFORMS)('refusals on %s', (platform) => {
  it("sends a fallback's answer to a change with the refusal's status, unless told otherwise", async () => {
    @Controller()
    class Orders {
      @Post() @Bulkhead({ ...PAUSED, fallback: busy }) post() {}
      @Delete() @HttpCode(204) @Bulkhead({ ...PAUSED, fallback: () => of(busy()) }) remove() {}
      @Post('res') @Bulkhead({ ...PAUSED, fallback: (res) => void res.send(busy()) }) res(@Res() _res) {}
      @Post('later') @Bulkhead({ ...PAUSED, fallback: busy, fallbackStatus: 202 }) later() {}
      @Post('same') @Bulkhead({ ...PAUSED, fallback: (res) => void res.status(201) }) same(
        @Res({ passthrough: true }) _res,
      ) {}
      @Get() @Bulkhead({ ...PAUSED, fallback: busy }) get() {}
      @Get('strict') @Bulkhead({ ...PAUSED, fallback: busy, fallbackStatus: 503 }) strict() {}
    }
    const { send, port } = await startApp({ platform, controllers: [Orders] });
    expect((await fetch(`http://127.0.0.1:${port}`, { method: 'HEAD' })).status).toBe(200);
    for (const route of ['POST /', 'DELETE /', 'POST /res', 'GET /strict'])
      expect(await send(route)).toMatchObject({
        status: 503,
        body: busy(),
        headers: { 'retry-after': '1' },
      });
    for (const [route, code] of Object.entries({ 'POST /later': 202, 'POST /same': 201, 'GET /': 200 })) {
      const { status, headers } = await send(route);
      expect([status, headers['retry-after'], headers['cache-control']]).toEqual([
        code,
        undefined,
        'no-store',
      ]);
    }
  });

  it("gives the route's status and headers to a retry that runs after a fallback failed", async () => {
    @Controller()
    class Orders {
      @Post()
      @Header('Cache-Control', 'private')
      @UseInterceptors({ intercept: (_, next) => defer(() => next.handle()).pipe(retry(1)) })
      @Bulkhead({ ...PAUSED, fallback: () => (resume(app), Promise.reject(new Error('no'))) })
      post() {}
    }
    const { app, send } = await startApp({ platform, controllers: [Orders] });
    expect(await send('POST /')).toMatchObject({ status: 201, headers: { 'cache-control': 'private' } });
  });

  it.each(['route', 'global'])("keeps a fallback's answer out of Nest's cache (%s)", async (place) => {
    class OwnCache extends CacheInterceptor {}
    const wrap = { intercept: (_, next) => next.handle().pipe(map((data) => ({ data }))) };
    const cache = place === 'route' ? [CacheInterceptor] : [];
    let runs = 0;
    @Injectable()
    class Prices {
      @Bulkhead({ ...PAUSED, fallback: busy })
      async list() {
        return { fresh: true };
      }
    }
    @Controller()
    class Shop {
      constructor(private readonly prices: Prices) {}
      @Get()
      @Header('Cache-Control', 'max-age=3600')
      @Header('CDN-Cache-Control', 'max-age=3600')
      @UseInterceptors(wrap, ...cache, wrap)
      @Bulkhead({ ...PAUSED, fallback: () => 'busy' })
      get() {
        return ++runs;
      }
      @Get('prices')
      @UseInterceptors(...cache)
      list() {
        return this.prices.list();
      }
    }
    const global = place === 'global' ? [{ provide: APP_INTERCEPTOR, useClass: OwnCache }] : [];
    const { send, app } = await startApp({
      platform,
      imports: [CacheModule.register()],
      controllers: [Shop],
      providers: [Prices, ...global],
    });
    const { body, headers } = await send('GET /');
    expect([body.data.data, headers['cache-control'], headers['cdn-cache-control']]).toEqual([
      'busy',
      'no-store',
      undefined,
    ]);
    expect((await send('GET /prices')).body).toEqual(busy());
    resume(app);
    expect((await send('GET /prices')).body).toEqual({ fresh: true });
    for (const _ of ['stored', 'from the cache'])
      expect(await send('GET /')).toMatchObject({
        body: { data: { data: 1 } },
        headers: { 'cache-control': 'max-age=3600' },
      });
  });

  it.each(['header', 'interceptor'])(
    "stores no answer built on a provider's fallback (%s)",
    async (cache) => {
      const Cached =
        cache === 'header' ? Header('Cache-Control', 'max-age=60') : UseInterceptors(CacheInterceptor);
      @Controller()
      class Shop {
        @Get() @Cached async get() {
          return { price: await this.price() };
        }
        @Bulkhead({ ...PAUSED, fallback: () => 0 }) async price() {
          return 5;
        }
      }
      const imports = cache === 'header' ? [] : [CacheModule.register()];
      const { send, app } = await startApp({ platform, imports, controllers: [Shop] });
      expect(await send('GET /')).toMatchObject({
        body: { price: 0 },
        headers: { 'cache-control': 'no-store' },
      });
      resume(app);
      const { body, headers } = await send('GET /');
      expect([body.price, headers['cache-control']]).toEqual([
        5,
        cache === 'header' ? 'max-age=60' : undefined,
      ]);
    },
  );

  it('redirects a refused POST only where its fallback says', async () => {
    @Controller()
    class Orders {
      @Post('plain') @Redirect('/done', 303) @Bulkhead({ ...PAUSED, fallback: busy }) plain() {}
      @Post('own')
      @Redirect('/done', 303)
      @Bulkhead({ ...PAUSED, fallback: () => ({ url: '/busy' }) })
      own() {}
    }
    const { send } = await startApp({ platform, controllers: [Orders] });
    expect(await send('POST /plain')).toMatchObject({
      status: 503,
      body: busy(),
      headers: { 'retry-after': '1' },
    });
    expect(await send('POST /own')).toMatchObject({ status: 303, headers: { location: '/busy' } });
  });

  it.each(Object.keys(FILTERS))(
    "drops the route's own headers and keeps CORS, with %s filter",
    async (filter) => {
      const Export = (target, key, descriptor) => {
        const headers = {
          'Content-Type': 'text/csv',
          'Content-Encoding': 'gzip',
          'Content-Disposition': 'attachment',
          'Cache-Control': 'max-age=60',
        };
        for (const [name, value] of Object.entries(headers)) Header(name, value)(target, key, descriptor);
      };
      @Controller()
      class Exports {
        constructor(private readonly registry: BulkheadRegistry) {}
        @Get('guarded') @Export @Bulkhead(PAUSED) guarded() {}
        @Post('fallback') @Export @Bulkhead({ ...PAUSED, fallback: busy }) fallback() {}
        @Get('inner') @Export inner() {
          return this.registry.get('one').execute(() => {});
        }
      }
      const configure = (app) => (app.enableCors(), FILTERS[filter](app));
      const { send, logs } = await startApp({ platform, controllers: [Exports], configure });
      for (const route of ['GET /guarded', 'POST /fallback', 'GET /inner']) {
        const { status, headers } = await send(route, { headers: { origin: 'http://shop.test' } });
        expect({ status, ...headers }).toMatchObject({
          status: 503,
          'content-type': expect.stringContaining('application/json'),
          'cache-control': 'no-store',
          'retry-after': '1',
          'access-control-allow-origin': '*',
        });
        expect(headers['content-encoding'] ?? headers['content-disposition']).toBeUndefined();
      }
      expect(logs.filter((line) => line.includes('Content-Type'))).toEqual([]);
    },
  );

  it('never asks for a retry in 0 seconds', async () => {
    @Controller()
    class Soon {
      @Get() get() {
        throw new BulkheadFullException({ compartment: 'one', reason: 'quota-exhausted', retryAfterMs: 0 });
      }
    }
    const { send } = await startApp({ platform, controllers: [Soon] });
    expect((await send('GET /')).headers['retry-after']).toBe('1');
  });

  it.each(Object.keys(FILTERS))(
    'answers 504 when a timeout signal ends a wait, with %s filter',
    async (filter) => {
      let reason: unknown;
      @Controller()
      class Impatient {
        constructor(private readonly registry: BulkheadRegistry) {}
        @Get() get() {
          const call = this.registry.get('one').execute(() => {}, { signal: AbortSignal.timeout(20) });
          return call.catch((error) => Promise.reject((reason = error)));
        }
      }
      const options = { compartments: { one: { maxConcurrentCalls: 1, maxWaitDuration: '1m' } } } as const;
      const { send, logs, app } = await startApp({
        platform,
        controllers: [Impatient],
        options,
        configure: FILTERS[filter],
      });
      await app.get(BulkheadRegistry).get('one').acquire();
      expect((await send('GET /')).status).toBe(504);
      expect(reason).toMatchObject({ name: 'TimeoutError' });
      expect(errorsIn(logs)).toEqual([]);
    },
  );

  it('logs an error that comes after the 504', async () => {
    const work = new Work();
    @Controller()
    class Late {
      @Get()
      @Bulkhead({ name: 'one', maxCallDuration: 20 })
      async get() {
        await work.run();
        throw new Error('disk on fire');
      }
    }
    const { send, logs } = await startApp({ platform, controllers: [Late] });
    expect((await send('GET /')).status).toBe(504);
    work.finishAll();
    await eventually(() => expect(errorsIn(logs)).toEqual([expect.stringContaining('disk on fire')]));
  });
});

describe('what a guarded method tells its compartment', () => {
  it.each(['throws', 'rejects', 'observable', 'provider', 'observed-provider'])(
    'opens the circuit when it fails: %s',
    async (path) => {
      const error = new Error('down');
      @Injectable()
      class Backend {
        @Bulkhead('one') async call() {
          throw error;
        }
        @Bulkhead({ name: 'one', returns: 'observable' }) observe(): Observable<never> {
          return throwError(() => error);
        }
      }
      @Controller()
      class Failing {
        constructor(private readonly backend: Backend) {}
        @Get('throws') @Bulkhead('one') throws() {
          throw error;
        }
        @Get('rejects') @Bulkhead('one') rejects() {
          return Promise.reject(error);
        }
        @Get('observable') @Bulkhead('one') observable() {
          return throwError(() => error);
        }
        @Get('provider') provider() {
          return this.backend.call();
        }
        @Get('observed-provider') observed() {
          return this.backend.observe();
        }
      }
      const options = {
        compartments: { one: { circuitBreaker: { slidingWindowSize: 2, minimumNumberOfCalls: 2 } } },
      };
      const { send } = await startApp({ controllers: [Failing], providers: [Backend], options });
      for (const status of [500, 500]) expect((await send(`GET /${path}`)).status).toBe(status);
      expect((await send(`GET /${path}`)).body.reason).toBe('circuit-open');
    },
  );

  it('spends no quota on a call that a lower decorator refuses', async () => {
    @Controller()
    class Stacked {
      @Get() @Bulkhead({ name: 'paid', quota: { tokens: 1, per: '1h' } }) @Bulkhead(PAUSED) get() {}
    }
    const { send, app } = await startApp({ controllers: [Stacked] });
    expect((await send('GET /')).body.compartment).toBe('one');
    resume(app);
    expect((await send('GET /')).status).toBe(200);
  });
});

it('shows a refusal to Express middleware that wraps res.json', async () => {
  @Controller()
  class Orders {
    @Get() @Bulkhead(PAUSED) get() {}
  }
  const envelope = (_request, response, next) => {
    const json = response.json.bind(response);
    response.json = (data) => json({ data });
    next();
  };
  const { send } = await startApp({
    platform: 'express',
    controllers: [Orders],
    configure: (app) => app.use(envelope),
  });
  expect(await send('GET /')).toMatchObject({
    status: 503,
    body: { data: { reason: 'full' } },
    headers: { 'retry-after': '1' },
  });
});
