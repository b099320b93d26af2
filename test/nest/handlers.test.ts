import { AsyncLocalStorage } from 'node:async_hooks';
import {
  BadRequestException,
  Body,
  Catch,
  Controller,
  Get,
  HttpCode,
  Injectable,
  Param,
  ParseIntPipe,
  Post,
  Query,
  Res,
  Scope,
  UseGuards,
  UseInterceptors,
  UsePipes,
} from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import { ApiOperation, DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { Bulkhead, BulkheadFullException, BulkheadSignal } from 'nestjs-bulkhead';
import { defer, of, retry, timeout } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { deferred } from '../support/async.js';
import { eventually, PLATFORMS, startApp, Work } from '../support/nest.js';

describe.each(PLATFORMS)('handlers on %s', (platform) => {
  async function startOne(options, { interceptors = [] as any[], ...setup } = {} as any) {
    const work = new Work();
    @Controller()
    class OneController {
      @Get()
      @UseInterceptors(...interceptors)
      @Bulkhead({ name: 'one', maxConcurrentCalls: 1, ...options })
      get() {
        return work.run();
      }
    }
    return { work, ...(await startApp({ platform, controllers: [OneController], ...setup })) };
  }

  it('refuses with 503, Retry-After and a JSON body, and recovers', async () => {
    const { work, send, logs } = await startOne({});
    const first = send('GET /');
    await work.reaches(1);
    const refused = await send('GET /');
    expect(refused.status).toBe(503);
    expect(refused.headers['retry-after']).toBe('1');
    expect(refused.body).toEqual({
      statusCode: 503,
      error: 'Service Unavailable',
      message: "Compartment 'one' is full.",
      code: 'BULKHEAD_FULL',
      compartment: 'one',
      reason: 'full',
      retryAfterMs: 1000,
    });
    work.finishAll();
    expect((await first).body).toBe('done');
    expect((await send('GET /')).status).toBe(200);
    expect(logs.filter((line) => line.startsWith('error'))).toEqual([]);
  });

  it('runs the limit, queues the next, and starts them as slots free up', async () => {
    const { work, send, until } = await startOne({
      maxConcurrentCalls: 3,
      maxWaitDuration: '1m',
      maxQueuedCalls: 5,
    });
    const answers = Array.from({ length: 8 }, () => send('GET /'));
    await until('one', { active: 3, queued: 5 });
    expect((await send('GET /')).status).toBe(503);
    work.finishAll();
    expect((await Promise.all(answers)).map(({ status }) => status)).toEqual(Array(8).fill(200));
    expect(work.peak).toBe(3);
  });

  it.each(['APP_FILTER', 'useGlobalFilters'])("lets the user's filter replace the body (%s)", async (way) => {
    @Catch()
    class OwnFilter {
      catch(error, host) {
        host.switchToHttp().getResponse().status(error.getStatus()).send({ busy: error.compartment });
      }
    }
    const setup =
      way === 'APP_FILTER'
        ? { providers: [{ provide: APP_FILTER, useClass: OwnFilter }] }
        : { configure: (app) => app.useGlobalFilters(new OwnFilter()) };
    const { send } = await startOne({ maxConcurrentCalls: 0 }, setup);
    expect(await send('GET /')).toMatchObject({
      status: 503,
      body: { busy: 'one' },
      headers: { 'retry-after': '1' },
    });
  });

  it("answers a provider's rejection in an unguarded handler the same way", async () => {
    @Injectable()
    class Payments {
      @Bulkhead({ name: 'payment', quota: { tokens: 1, per: '1h' } })
      async charge() {
        return 'paid';
      }
    }
    @Controller()
    class PayController {
      constructor(private readonly payments: Payments) {}
      @Get()
      pay() {
        return this.payments.charge();
      }
    }
    const { send } = await startApp({ platform, controllers: [PayController], providers: [Payments] });
    expect((await send('GET /')).body).toBe('paid');
    const refused = await send('GET /');
    expect(refused).toMatchObject({ status: 503, body: { reason: 'quota-exhausted' } });
    expect(Number(refused.headers['retry-after'])).toBeGreaterThan(3500);
  });

  it('leaves routes, guards, status and the OpenAPI document unchanged, above or below other decorators', async () => {
    const guard = { canActivate: (context) => context.switchToHttp().getRequest().headers.key === 'yes' };
    const build = (Guarded: () => MethodDecorator) => {
      @Controller('orders')
      class OrdersController {
        @Guarded()
        @Post('above/:id')
        @UseGuards(guard)
        @HttpCode(202)
        @ApiOperation({ summary: 'above' })
        above(@Param('id') id: string) {
          return { id, count: arguments.length };
        }

        @Post('below/:id')
        @UseGuards(guard)
        @HttpCode(202)
        @ApiOperation({ summary: 'below' })
        @Guarded()
        below(@Param('id') id: string) {
          return { id, count: arguments.length };
        }
      }
      return startApp({ platform, controllers: [OrdersController] });
    };
    const [bare, guarded] = [await build(() => () => {}), await build(() => Bulkhead())];
    const document = ({ app }) => SwaggerModule.createDocument(app, new DocumentBuilder().build());
    expect(document(guarded)).toEqual(document(bare));
    for (const place of ['above', 'below']) {
      expect((await guarded.send(`POST /orders/${place}/7`)).status).toBe(403);
      const answer = await guarded.send(`POST /orders/${place}/7`, { headers: { key: 'yes' } });
      expect(answer).toMatchObject({ status: 202, body: { id: '7', count: 1 } });
      expect(guarded.status(`OrdersController.${place}`).totals.admitted).toBe(1);
    }
  });

  it("shows no hidden argument to the user's pipes or wrapping decorators", async () => {
    const seen: unknown[] = [];
    const pipe = { transform: (value) => (seen.push(value), value) };
    const Logged = (_target, _key, descriptor) => {
      const inner = descriptor.value;
      descriptor.value = function (...args) {
        seen.push(JSON.stringify(args));
        return inner.apply(this, args);
      };
    };
    @Controller()
    class LoggedController {
      @Get()
      @UsePipes(pipe)
      @Logged
      @Bulkhead({ name: 'one', maxConcurrentCalls: 1 })
      get(@Query('q') q: string) {
        return q;
      }
    }
    for (const _ of ['first application', 'second application']) {
      const { send, status } = await startApp({ platform, controllers: [LoggedController] });
      expect((await send('GET /?q=x')).body).toBe('x');
      expect(seen.splice(0)).toEqual(['x', '["x"]']);
      expect(status('one').totals.admitted).toBe(1);
    }
  });

  it('keeps no slot when a guard refuses, a pipe throws, a cache answers or the handler throws', async () => {
    @Controller()
    @Bulkhead({ name: 'one', maxConcurrentCalls: 1 })
    class RefusingController {
      @Get('guard')
      @UseGuards({ canActivate: () => false })
      guard() {}
      @Get('pipe/:id')
      pipe(@Param('id', ParseIntPipe) _id: number) {}
      @Get('cache')
      @UseInterceptors({ intercept: () => of('cached') })
      cache() {}
      @Get('throws')
      throws() {
        throw new BadRequestException();
      }
      @Get('rejects')
      async rejects() {
        throw new BadRequestException();
      }
    }
    const { send, status } = await startApp({ platform, controllers: [RefusingController] });
    for (const [path, code] of Object.entries({
      guard: 403,
      'pipe/x': 400,
      cache: 200,
      throws: 400,
      rejects: 400,
    })) {
      expect((await send(`GET /${path}`)).status).toBe(code);
      expect(status('one').active).toBe(0);
    }
  });

  it('never runs a waiter whose client has left', async () => {
    const { work, send, until, status, logs } = await startOne({ maxWaitDuration: '1m' });
    const first = send('GET /');
    await work.reaches(1);
    const waiter = send('GET /');
    await until('one', { queued: 1 });
    waiter.leave();
    await until('one', { queued: 0 });
    work.finishAll();
    await first;
    expect(work.started).toBe(1);
    expect(status('one').totals).toEqual({ admitted: 1, rejected: 0, cancelled: 1 });
    expect(logs.filter((line) => line.startsWith('error'))).toEqual([]);
  });

  it('keeps the slot of a client that leaves while its handler runs, and aborts its signal', async () => {
    const work = new Work();
    const signals: AbortSignal[] = [];
    @Controller()
    class SignalController {
      @Post()
      @Bulkhead({ name: 'one', maxConcurrentCalls: 1 })
      post(@BulkheadSignal() signal: AbortSignal, @Body() body) {
        signals.push(signal);
        return work.run(body);
      }
    }
    const { send, until } = await startApp({ platform, controllers: [SignalController] });
    const leaver = send('POST /', { body: {} });
    await work.reaches(1);
    expect(signals[0]!.aborted).toBe(false);
    leaver.leave();
    await eventually(() => expect(signals[0]!.aborted).toBe(true));
    expect((await send('POST /', { body: {} })).status).toBe(503);
    work.finishAll();
    await until('one', { active: 0 });
    expect((await send('POST /', { body: { a: 1 } })).body).toEqual({ a: 1 });
    expect(signals[1]!.aborted).toBe(false);
  });

  it('holds the limit under a timeout interceptor, and drops the waiters that it answered for', async () => {
    const interceptors = [
      { intercept: (_, next) => next.handle().pipe(timeout({ first: 20, with: () => of('late') })) },
    ];
    const { work, send, until } = await startOne({ maxWaitDuration: '1m' }, { interceptors });
    for (let call = 0; call < 4; call++) expect((await send('GET /')).body).toBe('late');
    await until('one', { active: 1, queued: 0 });
    work.finishAll();
    await until('one', { active: 0 });
    expect(work.started).toBe(1);
  });

  it('gives each attempt of a retrying interceptor its own slot, at the back of the queue', async () => {
    const order: string[] = [];
    const work = new Work();
    @Controller()
    class RetriedController {
      @Get(':who')
      @UseInterceptors({ intercept: (_, next) => defer(() => next.handle()).pipe(retry(1)) })
      @Bulkhead({ name: 'one', maxConcurrentCalls: 1, maxWaitDuration: '1m' })
      async get(@Param('who') who: string) {
        const isFirst = order.push(who) === 1;
        await work.run();
        if (isFirst) throw new Error('try again');
      }
    }
    const { send, until, status } = await startApp({ platform, controllers: [RetriedController] });
    const a = send('GET /a');
    await work.reaches(1);
    const b = send('GET /b');
    await until('one', { queued: 1 });
    work.finishAll();
    await Promise.all([a, b]);
    expect(order).toEqual(['a', 'b', 'a']);
    expect(status('one').totals.admitted).toBe(3);
  });

  it('sends no Retry-After when a retry succeeds', async () => {
    const again = deferred();
    const interceptors = [
      { intercept: (_, next) => defer(() => next.handle()).pipe(retry({ delay: () => again.promise })) },
    ];
    const { work, send, status } = await startOne({}, { interceptors });
    const first = send('GET /');
    await work.reaches(1);
    const second = send('GET /');
    await eventually(() => expect(status('one').totals.rejected).toBe(1));
    work.finishAll();
    await first;
    again.resolve();
    expect((await second).status).toBe(200);
    expect((await second).headers['retry-after']).toBeUndefined();
  });

  it("starts a waiter in its own request's async context", async () => {
    const storage = new AsyncLocalStorage();
    const work = new Work();
    const enter = {
      intercept: (context, next) => storage.run(context.switchToHttp().getRequest().url, () => next.handle()),
    };
    @Controller()
    class ContextController {
      @Get(':id')
      @UseInterceptors(enter)
      @Bulkhead({ name: 'one', maxConcurrentCalls: 1, maxWaitDuration: '1m' })
      get() {
        return work.run(storage.getStore());
      }
    }
    const { send, until } = await startApp({ platform, controllers: [ContextController] });
    const answers = [send('GET /a'), send('GET /b')];
    await until('one', { queued: 1 });
    work.finishAll();
    expect((await Promise.all(answers)).map(({ body }) => body)).toEqual(['/a', '/b']);
  });

  it("lets a method's decorator replace its class's, and leaves a controller's helpers alone", async () => {
    @Bulkhead({ name: 'all', maxConcurrentCalls: 1 })
    @Controller()
    class BothController {
      @Get('own')
      @Bulkhead({ name: 'own', maxConcurrentCalls: 1 })
      own() {
        return this.helper();
      }
      @Get('shared')
      shared() {
        return this.helper();
      }
      helper() {
        return 'helped';
      }
    }
    const { send, status } = await startApp({ platform, controllers: [BothController] });
    expect((await send('GET /own')).body).toBe('helped');
    expect([status('own').totals.admitted, status('all').totals.admitted]).toEqual([1, 0]);
    expect((await send('GET /shared')).body).toBe('helped');
    expect([status('own').totals.admitted, status('all').totals.admitted]).toEqual([1, 1]);
  });

  it('has one compartment for a request-scoped controller, and one for each subclass', async () => {
    const work = new Work();
    class Base {
      @Get()
      @Bulkhead({ maxConcurrentCalls: 1 })
      list() {
        return work.run();
      }
    }
    @Controller({ path: 'cats', scope: Scope.REQUEST })
    class Cats extends Base {}
    @Controller('dogs')
    class Dogs extends Base {}
    const { send, names } = await startApp({ platform, controllers: [Cats, Dogs] });
    expect(names()).toEqual(['Cats.list', 'Dogs.list']);
    const running = [send('GET /cats'), send('GET /dogs')];
    await work.reaches(2);
    expect((await send('GET /cats')).body.compartment).toBe('Cats.list');
    expect((await send('GET /dogs')).body.compartment).toBe('Dogs.list');
    work.finishAll();
    await Promise.all(running);
  });

  it('answers 504 after maxCallDuration, with no fallback, and keeps the slot until the work ends', async () => {
    const { work, send, until } = await startOne({ maxCallDuration: 20, fallback: () => 'fallback' });
    expect(await send('GET /')).toMatchObject({
      status: 504,
      body: { code: 'BULKHEAD_TIMEOUT', compartment: 'one' },
    });
    expect((await send('GET /')).body).toBe('fallback');
    work.finishAll();
    await until('one', { active: 0 });
    expect(work.started).toBe(1);
  });

  describe('fallbacks', () => {
    async function startWithFallbacks() {
      @Injectable()
      class Inner {
        @Bulkhead({ name: 'inner', maxConcurrentCalls: 0 })
        async call() {}
      }
      @Controller()
      class FallbackController {
        readonly mark = 'same instance';
        constructor(private readonly inner: Inner) {}

        @Post('padded/:id')
        @Bulkhead({ maxConcurrentCalls: 0, maxWaitDuration: 10, fallback: 'busy' })
        padded(@Param('id', ParseIntPipe) _id: number, @Body() _order, _unused?: string) {}
        busy(id, order, unused, error) {
          return { id, order, unused, mark: this.mark, isRejection: error instanceof BulkheadFullException };
        }

        @Post('accepted')
        @Bulkhead({ maxConcurrentCalls: 0, fallback: (response) => (response.status(202), { queued: true }) })
        accepted(@Res({ passthrough: true }) _response) {}

        @Get('throws')
        @Bulkhead({
          maxConcurrentCalls: 0,
          fallback: () => Promise.reject(new BadRequestException('from fallback')),
        })
        throws() {}

        @Get('nested')
        @Bulkhead({ fallback: () => 'wrong' })
        nested() {
          return this.inner.call();
        }

        @Get('large')
        @Bulkhead({ maxConcurrentCalls: 2, classify: () => ({ weight: 3 }), fallback: () => 'wrong' })
        large() {}
      }
      return startApp({ platform, controllers: [FallbackController], providers: [Inner] });
    }

    it("get the resolved arguments, padded, then the error, and the refusal's status", async () => {
      const { send } = await startWithFallbacks();
      const answer = await send('POST /padded/7', { body: { item: 'tea' } });
      expect(answer.body).toEqual({
        id: 7,
        order: { item: 'tea' },
        mark: 'same instance',
        isRejection: true,
      });
      expect(answer.status).toBe(503);
      expect(answer.headers['retry-after']).toBe('1');
    });

    it('can answer 202', async () => {
      const { send } = await startWithFallbacks();
      expect(await send('POST /accepted')).toMatchObject({ status: 202, body: { queued: true } });
    });

    it("pass on their own error, and do not stand in for another compartment's rejection or for too-large", async () => {
      const { send } = await startWithFallbacks();
      expect(await send('GET /throws')).toMatchObject({ status: 400, body: { message: 'from fallback' } });
      expect(await send('GET /nested')).toMatchObject({ status: 503, body: { compartment: 'inner' } });
      const large = await send('GET /large');
      expect(large).toMatchObject({ status: 413, body: { reason: 'too-large' } });
      expect(large.headers['retry-after']).toBeUndefined();
    });
  });

  describe('classify', () => {
    async function startTenants() {
      const work = new Work();
      const signIn = {
        canActivate(context) {
          const request = context.switchToHttp().getRequest();
          return Boolean((request.user = { tenant: request.headers.tenant }));
        },
      };
      @Controller()
      @UseGuards(signIn)
      class TenantController {
        @Get()
        @Bulkhead('api')
        get() {
          return work.run();
        }
        @Get('admin')
        @Bulkhead({ name: 'api', classify: () => ({ priority: 'critical' }) })
        admin() {
          return 'admin';
        }
        @Get('async')
        @Bulkhead({ name: 'api', classify: (async () => ({})) as any })
        late() {}
      }
      const options = {
        compartments: {
          api: { maxConcurrentCalls: 3, reservedForCritical: 1, partitions: { maxConcurrentCalls: 1 } },
        },
        classify: (context) => ({ partition: context.switchToHttp().getRequest().user.tenant }),
      };
      const started = await startApp({ platform, controllers: [TenantController], options });
      return {
        ...started,
        work,
        as: (tenant, path = '/') => started.send(`GET ${path}`, { headers: { tenant } }),
      };
    }

    it('sees the signed-in user; a tenant over its share gets 429 and is not named; critical calls get through', async () => {
      const { as, work, logs } = await startTenants();
      const running = [as('secret-a'), as('secret-b')];
      await work.reaches(2);
      const over = await as('secret-a');
      expect(over).toMatchObject({
        status: 429,
        body: { reason: 'partition-full' },
        headers: { 'retry-after': '1' },
      });
      expect((await as('secret-c')).status).toBe(503);
      expect((await as('secret-c', '/admin')).body).toBe('admin');
      expect((await as('secret-a', '/admin')).status).toBe(429);
      expect(JSON.stringify([over.body, logs])).not.toContain('secret');
      work.finishAll();
      await Promise.all(running);
    });

    it('answers 400 to a key that is too long, and reports an asynchronous classifier', async () => {
      const { as, logs, status } = await startTenants();
      expect((await as('x'.repeat(257))).status).toBe(400);
      expect((await as('a', '/async')).status).toBe(500);
      expect(logs.join()).toContain('classify for TenantController.late returned Promise');
      expect(status('api').totals.admitted).toBe(0);
    });
  });
});
