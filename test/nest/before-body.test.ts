import { once } from 'node:events';
import { connect as connectHttp2 } from 'node:http2';
import { connect } from 'node:net';
import {
  All,
  Body,
  Catch,
  Controller,
  Get,
  Module,
  Post,
  Scope,
  VERSION_NEUTRAL,
  Version,
  VersioningType,
} from '@nestjs/common';
import { ApplicationConfig, NestFactory, RouterModule } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Bulkhead, BulkheadFullException, BulkheadModule, BulkheadRegistry } from 'nestjs-bulkhead';
import { describe, expect, it, onTestFinished } from 'vitest';
import { floodWithCpu } from '../support/cpu.js';
import { eventually, PLATFORMS, startApp, Work, type Setup } from '../support/nest.js';
import { testOnlyIf } from '../support/only-if.js';

const MIB = 2 ** 20;
const FULL = { name: 'full', maxConcurrentCalls: 0 };
const ORIGIN = 'https://shop.example';

@Controller('orders')
class Orders {
  @Post('free')
  free(@Body() body) {
    return body;
  }

  @Post(':id')
  @Bulkhead(FULL)
  update() {}

  @Get()
  @Bulkhead(FULL)
  list() {}
}

function middlewareModule(middleware) {
  @Module({})
  class WithMiddleware {
    configure(consumer) {
      consumer.apply(middleware).forRoutes(Orders);
    }
  }
  return WithMiddleware;
}

/** Sends the head of a request, and leaves the body to the test. */
async function begin(port: number, headers: string) {
  const socket = connect(port, '127.0.0.1').on('error', () => {});
  onTestFinished(() => void socket.destroy());
  await once(socket, 'connect');
  socket.write(`POST /orders/1 HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n${headers}\r\n\r\n`);
  let text = '';
  return {
    socket,
    write: (data) => new Promise((resolve) => socket.write(data, resolve)),
    listen: () => socket.on('data', (chunk) => (text += chunk)),
    receives: (part: string) => eventually(() => expect(text).toContain(part)),
  };
}

describe.each(PLATFORMS)('refuseBeforeBody on %s', (platform) => {
  async function start({ options, ...setup }: Setup = {}) {
    const app = await startApp({
      platform,
      controllers: [Orders],
      options: { refuseBeforeBody: true, ...options },
      ...setup,
    });
    /** Only a refusal that comes after the body names its compartment. */
    const outcome = async (route: string, headers = {}) => {
      const { status, body } = await app.send(route, { body: { a: 1 }, headers });
      return body?.code !== 'BULKHEAD_FULL' ? status : body.compartment ? 'late' : 'early';
    };
    return { ...app, outcome };
  }

  it('answers before any of the body is sent, and keeps the connection', async () => {
    const { port, status } = await start();
    const client = await begin(port, 'Content-Length: 8');
    client.listen();
    await client.receives('503 Service Unavailable');
    await client.write('not jsonPOST /orders/free HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\n\r\n');
    await client.receives('201 Created');
    expect(status('full').totals.rejected).toBe(1);
  });

  it('has the usual headers, runs no guard, names no compartment, and is no saturation', async () => {
    let guarded = 0;
    const { send, status } = await start({
      configure: (app) => app.useGlobalGuards({ canActivate: () => ++guarded > 0 }),
    });
    const answer = await send('POST /orders/1', { body: {} });
    expect(answer).toMatchObject({
      status: 503,
      headers: { 'retry-after': '1', 'cache-control': 'no-store' },
      body: { code: 'BULKHEAD_FULL', reason: 'full', message: 'This endpoint is full.' },
    });
    expect(answer.body).not.toHaveProperty('compartment');
    expect(guarded).toBe(0);
    expect(status('full')).toMatchObject({ state: 'available', totals: { rejected: 1 } });
  });

  it.each([
    ['off', { refuseBeforeBody: undefined }, 'late'],
    ['disabled', { enabled: false }, 201],
    ['observing', { defaults: { mode: 'observe' } }, 201],
  ] as const)('refuses nothing early when %s', async (_, options, expected) => {
    const { outcome } = await start({ options });
    expect(await outcome('POST /orders/1')).toBe(expected);
  });

  it('leaves a GET to its interceptors', async () => {
    const { send } = await start();
    expect((await send('GET /orders')).body.compartment).toBe('full');
  });

  it('refuses only what could neither start nor wait', async () => {
    const work = new Work();
    @Controller()
    class Slow {
      @Post()
      run() {
        return work.run();
      }
    }
    const { outcome, until } = await start({
      controllers: [Slow],
      options: { endpoints: { '*': { maxConcurrentCalls: 1, maxQueuedCalls: 1, maxWaitDuration: '1m' } } },
    });
    const admitted = [outcome('POST /'), outcome('POST /')];
    await until('POST /', { active: 1, queued: 1 });
    expect(await outcome('POST /')).toBe('early');
    work.finishAll();
    expect(await Promise.all(admitted)).toEqual([201, 201]);
    expect(await outcome('POST /')).toBe(201);
  });

  it('does not refuse for an inner decorator while the outer one makes the request wait', async () => {
    const work = new Work();
    @Controller()
    class Stacked {
      @Post('waits')
      @Bulkhead({ name: 'outer', maxConcurrentCalls: 1, maxWaitDuration: '1m' })
      @Bulkhead({ name: 'inner', maxConcurrentCalls: 1, maxWaitDuration: 0 })
      waits() {
        return work.run();
      }

      @Post('starts')
      @Bulkhead({ name: 'roomy', maxConcurrentCalls: 5 })
      @Bulkhead('inner')
      starts() {}
    }
    const { outcome, until } = await start({ controllers: [Stacked] });
    const first = outcome('POST /waits');
    await work.reaches(1);
    const second = outcome('POST /waits');
    await until('outer', { queued: 1 });
    expect(await outcome('POST /starts')).toBe('early');
    work.finishAll();
    expect([await first, await second]).toEqual([201, 201]);
  });

  it('refuses for a paced route, and not for its neighbour', async () => {
    @Controller()
    class Reports {
      @Post('heavy')
      heavy() {}

      @Post('cheap')
      cheap() {}
    }
    const { app, send, outcome } = await start({
      controllers: [Reports],
      options: { eventLoop: true, endpoints: { '*': {} } },
    });
    floodWithCpu(app.get(BulkheadRegistry).get('POST /heavy'));
    await eventually(async () => {
      const { body } = await send('POST /heavy', { body: {} });
      expect([body.reason, body.compartment]).toEqual(['event-loop-busy', undefined]);
    });
    expect(await outcome('POST /cheap')).toBe(201);
  });

  it('gives a fallback its arguments', async () => {
    @Controller()
    class WithFallback {
      @Post()
      @Bulkhead({ ...FULL, fallback: (order) => ({ kept: order }) })
      create(@Body() _order) {}
    }
    const { send } = await start({ controllers: [WithFallback] });
    expect((await send('POST /', { body: { a: 1 } })).body).toEqual({ kept: { a: 1 } });
  });

  it('reads the body where a priority or a tenant could get the request in', async () => {
    const work = new Work();
    @Controller()
    class Classified {
      @Post()
      @Bulkhead({ name: 'api', maxConcurrentCalls: 1, maxQueuedCalls: 1, maxWaitDuration: '1m' })
      run() {
        return work.run();
      }
    }
    const { send, until } = await start({
      controllers: [Classified],
      options: { classify: (context) => context.switchToHttp().getRequest().body },
    });
    const post = (body) => send('POST /', { body });
    void post({});
    await work.reaches(1);
    const displaced = post({ priority: 'low' });
    await until('api', { queued: 1 });
    const critical = post({ priority: 'critical' });
    expect((await displaced).status).toBe(503);
    work.finishAll();
    expect((await critical).status).toBe(201);
  });

  it('goes through global exception filters', async () => {
    @Catch(BulkheadFullException)
    class Busy {
      catch(_error, host) {
        host.switchToHttp().getResponse().status(429).send({ title: 'busy' });
      }
    }
    const { send } = await start({ configure: (app) => app.useGlobalFilters(new Busy()) });
    expect(await send('POST /orders/1', { body: {} })).toMatchObject({
      status: 429,
      body: { title: 'busy' },
      headers: { 'retry-after': '1' },
    });
  });

  describe('finds the route', () => {
    it('by prefix, method and parameters', async () => {
      const { outcome } = await start({ configure: (app) => app.setGlobalPrefix('api') });
      expect(await outcome('POST /api/orders/7?x=/free')).toBe('early');
      expect(await outcome('POST /api/orders/free')).toBe(201);
      expect(await outcome('POST /orders/7')).toBe(404);
      expect(await outcome('PUT /api/orders/7')).toBe(404);
      expect(await outcome('POST /api/orders/7/8')).toBe(404);
      expect(await outcome('POST /api/orders/%E0')).toBe(400);
    });

    it('of the right one of two controllers that inherit a handler', async () => {
      class Base {
        @All()
        run() {}
      }
      @Controller({ path: 'a', scope: Scope.REQUEST })
      @Bulkhead(FULL)
      class A extends Base {}
      @Controller('a')
      class B extends Base {}
      @Module({ controllers: [A] })
      class Mounted {}
      const { outcome } = await start({
        controllers: [B],
        imports: [Mounted, RouterModule.register([{ path: 'in', module: Mounted }])],
      });
      expect([await outcome('PUT /in/a'), await outcome('PUT /a')]).toEqual(['early', 200]);
    });

    @Controller('v')
    class Versioned {
      @Post()
      @Version('1')
      @Bulkhead(FULL)
      one() {}

      @Post()
      @Version('2')
      two() {}

      @Post()
      @Version('3')
      @Bulkhead(FULL)
      three() {}

      @Post()
      @Version(VERSION_NEUTRAL)
      any() {}
    }

    it.each([
      [{ type: VersioningType.URI }, (n) => [`POST /v${n}/v`]],
      [{ type: VersioningType.HEADER, header: 'x-v' }, (n) => ['POST /v', { 'x-v': n }]],
      [{ type: VersioningType.MEDIA_TYPE, key: 'v=' }, (n) => ['POST /v', { accept: `text/plain;v=${n}` }]],
    ] as [any, any][])('by version: %o', async (versioning, requestFor) => {
      const { outcome } = await start({
        controllers: [Versioned],
        configure: (app) => app.enableVersioning(versioning),
      });
      const outcomes = ['1', '2', '3'].map((n) => outcome(...(requestFor(n) as [string])));
      expect(await Promise.all(outcomes)).toEqual(['early', 201, 'early']);
      expect(await outcome('POST /v')).toBe(201);
    });

    it('by host', async () => {
      @Controller({ host: ':name.busy.test' })
      class Busy {
        @Post()
        @Bulkhead(FULL)
        run() {}
      }
      @Controller()
      class Other {
        @Post()
        run() {}
      }
      // Fastify takes one route for a path.
      const isExpress = platform === 'express';
      const { outcome } = await start({ controllers: isExpress ? [Busy, Other] : [Busy] });
      expect(await outcome('POST /', { host: 'a.busy.test' })).toBe('early');
      const other = await outcome('POST /', { host: 'calm.test' });
      expect(isExpress ? [201] : [404, 500]).toContain(other);
    });

    const canSort = 'setRouteResolutionStrategy' in ApplicationConfig.prototype;
    testOnlyIf(canSort)('when Nest 12 registers routes late, to sort them', async () => {
      const { outcome } = await start({
        configure: (app: any) => {
          app.config.setRouteResolutionStrategy('specificity');
          app.config.setRouteConflictPolicy({ duplicate: 'warn' });
        },
      });
      expect([await outcome('POST /orders/1'), await outcome('POST /orders/free')]).toEqual(['early', 201]);
    });
  });

  describe('keeps CORS headers', () => {
    const allow = (_request, response, next) => (
      response.setHeader('Access-Control-Allow-Origin', ORIGIN),
      next()
    );
    const isExpress = platform === 'express';
    const afterParser = (app) => {
      if (isExpress) app.useBodyParser('json', { limit: '5mb' });
      app.enableCors({ origin: ORIGIN });
    };
    it.each([
      ['of enableCors', { configure: (app) => app.enableCors({ origin: ORIGIN }) }, true],
      ['of enableCors after a parser', { configure: afterParser }, true],
      ['of app.use', { configure: (app) => app.use(allow) }, true],
      ["of a module's middleware", { imports: [middlewareModule(allow)] }, !isExpress],
      [
        'of a late hook',
        { configure: (app) => app.enableCors({ origin: ORIGIN, hook: 'preHandler' }) },
        isExpress,
      ],
    ])('%s', async (_, setup, isEarly) => {
      const { send } = await start(setup);
      const { status, headers, body } = await send('POST /orders/1', {
        body: {},
        headers: { origin: ORIGIN },
      });
      expect([status, headers['access-control-allow-origin']]).toEqual([503, ORIGIN]);
      expect(body.compartment === undefined).toBe(isEarly);
    });
  });

  it.each(['keep-alive', 'close'])(
    'answers a %s client that reads only after sending 12 MiB',
    async (mode) => {
      const { port } = await start();
      const client = await begin(port, `Connection: ${mode}\r\nContent-Length: ${12 * MIB}`);
      expect(await client.write(Buffer.alloc(12 * MIB))).toBeFalsy();
      client.listen();
      await client.receives('BULKHEAD_FULL');
      await eventually(() => expect(client.socket.readableEnded).toBe(mode === 'close'));
    },
  );

  testOnlyIf(platform === 'fastify')(
    'stops reading a body that never ends, and hangs up',
    { timeout: 20_000 },
    async () => {
      const { port } = await start();
      const client = await begin(port, 'Transfer-Encoding: chunked');
      client.listen();
      const chunk = `${MIB.toString(16)}\r\n${'x'.repeat(MIB)}\r\n`;
      let sent = 0;
      while (sent < 100 && !(await client.write(chunk))) sent++;
      expect(sent).toBeLessThan(64);
      await client.receives('BULKHEAD_FULL');
    },
  );

  if (platform !== 'express') return;

  describe('with what only Express has', () => {
    it('leaves alone a route that is not Nest’s, behind the parser', async () => {
      const { outcome } = await start({
        configure: (app: any) => {
          app.useBodyParser('json');
          app.use('/orders/own', (_request, response) => response.sendStatus(202));
        },
      });
      expect([await outcome('POST /orders/own'), await outcome('POST /orders/1')]).toEqual([202, 'early']);
    });

    it('sees a path as app.use has rewritten it', async () => {
      const rewrite = (request, _response, next) => ((request.url = '/orders/free'), next());
      const { outcome } = await start({ configure: (app) => app.use(rewrite) });
      expect(await outcome('POST /orders/1')).toBe(201);
    });

    it("stops refusing a route early once a module's middleware has sent its request elsewhere", async () => {
      const rewrite = (request, _response, next) => ((request.url = '/orders/free'), next());
      const { outcome, app } = await start({
        imports: [middlewareModule(rewrite)],
        options: { compartments: { full: { maxConcurrentCalls: 1 } } },
      });
      expect(await outcome('POST /orders/1')).toBe(201);
      app.get(BulkheadRegistry).get('full').resize({ maxConcurrentCalls: 0 });
      expect(await outcome('POST /orders/1')).toBe(201);
    });

    it('reads the body if a function of the application finds the version', async () => {
      @Controller()
      class ByBody {
        @Post()
        @Version('1')
        @Bulkhead(FULL)
        one() {}

        @Post()
        @Version('2')
        two() {}
      }
      const extractor = (request) => (request.body ? '2' : '1');
      const { outcome } = await start({
        controllers: [ByBody],
        configure: (app) => app.enableVersioning({ type: VersioningType.CUSTOM, extractor }),
      });
      expect(await outcome('POST /')).toBe(201);
    });
  });
});

it('refuses an HTTP/2 stream before its body, and an injected request', async () => {
  @Module({ imports: [BulkheadModule.forRoot({ refuseBeforeBody: true })], controllers: [Orders] })
  class Root {}
  const adapter = new FastifyAdapter({ http2: true });
  const app = await NestFactory.create(Root, adapter, { logger: false });
  await app.listen(0, '127.0.0.1');
  const session = connectHttp2(await app.getUrl());
  onTestFinished(() => (session.destroy(), app.close()));
  const stream = session.request({
    ':method': 'POST',
    ':path': '/orders/1',
    'content-type': 'application/json',
  });
  stream.write(Buffer.alloc(MIB));
  expect((await once(stream, 'response'))[0]).toMatchObject({ ':status': 503, 'retry-after': '1' });

  const injected = await adapter.inject({ method: 'POST', url: '/orders/1', payload: { a: 1 } });
  expect(injected.json().message).toBe('This endpoint is full.');
});
