import dns from 'node:dns';
import { once } from 'node:events';
import { connect as connectHttp2 } from 'node:http2';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { text } from 'node:stream/consumers';
import { Controller, Get, Inject, Injectable, Module, Post, Res, Sse } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { HealthCheck, HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { Bulkhead, BulkheadModule, BulkheadRegistry } from 'nestjs-bulkhead';
import { interval, map } from 'rxjs';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { deferred, settle } from '../../support/async.js';
import { eventually, PLATFORMS, startApp, Work } from '../../support/nest.js';

const ONE = { maxConcurrentCalls: 1, maxQueuedCalls: 10, maxWaitDuration: '1m' } as const;
const CLOSED = { status: 503, body: { reason: 'closed' } };
const NO_TIMEOUT = { shutdownTimeout: '1h' } as const;
const LARGE = 32 * 2 ** 20;

function shop() {
  const work = new Work();
  const steps: string[] = [];
  const ticks = () => interval(1).pipe(map((tick) => ({ data: String(tick) })));

  @Injectable()
  class Pool {
    @Bulkhead({ name: 'pool', ...ONE })
    async query() {
      return steps.includes('destroy') ? 'closed pool' : 'rows';
    }
    onModuleDestroy() {
      steps.push('destroy');
    }
  }

  @Controller()
  class Shop {
    constructor(@Inject(Pool) private readonly pool: Pool) {}
    @Get('guarded')
    @Bulkhead({ name: 'route', ...ONE })
    guarded() {
      return work.run().then(() => this.pool.query());
    }
    @Get('unguarded')
    unguarded() {
      return work.run().then(() => this.pool.query());
    }
    @Get('guarded-large')
    @Bulkhead({ name: 'large', ...ONE })
    guardedLarge() {
      return work.run('x'.repeat(LARGE));
    }
    @Get('large')
    large() {
      return work.run('x'.repeat(LARGE));
    }
    @Sse('guarded-events')
    @Bulkhead({ name: 'events', ...ONE })
    guardedEvents() {
      return ticks();
    }
    @Sse('events')
    events() {
      return ticks();
    }
    @Get('own-events')
    @Bulkhead({ name: 'own', ...ONE })
    ownEvents(@Res() reply) {
      const response = reply.raw ?? reply;
      response.writeHead(200, { 'Content-Type': 'text/event-stream' });
      const timer = setInterval(() => response.write('data: 1\n\n'), 1);
      response.on('close', () => clearInterval(timer));
    }
    @Post('answer')
    async answer(@Res() reply) {
      const response = reply.raw ?? reply;
      response.writeHead(200, { 'Content-Type': 'text/event-stream' }).write('first ');
      response.end(await work.run('last'));
    }
  }
  return { work, steps, Pool, parts: { controllers: [Shop], providers: [Pool] } };
}

describe.each(PLATFORMS)('shutdown on %s', (platform) => {
  it('refuses requests that wait or arrive, and finishes the running one before the hooks', async () => {
    const { work, parts } = shop();
    const { app, send, until } = await startApp({ platform, options: NO_TIMEOUT, ...parts });
    const running = send('GET /guarded');
    await work.reaches(1);
    const waiters = [1, 2, 3].map(() => send('GET /guarded'));
    await until('route', { queued: 3 });
    const closed = app.close();
    expect(await Promise.all(waiters)).toMatchObject([CLOSED, CLOSED, CLOSED]);
    expect(await send('GET /guarded')).toMatchObject(CLOSED);
    work.finishAll();
    expect(await running).toMatchObject({ status: 200, body: 'rows' });
    await closed;
    expect(work.started).toBe(1);
  });

  it('lets an unguarded request finish, and does not wait for its connection to be kept alive', async () => {
    const { work, parts } = shop();
    const { app, port } = await startApp({ platform, options: NO_TIMEOUT, ...parts });
    const server = Object.assign(app.getHttpServer(), { keepAliveTimeout: 3_600_000 });
    const socket = connect(port, '127.0.0.1');
    socket.write('GET /unguarded HTTP/1.1\r\nHost: shop\r\n\r\n');
    await work.reaches(1);
    const closed = app.close();
    await eventually(() => expect(server.listening).toBe(false));
    work.finishAll();
    expect(await text(socket)).toMatch(/^HTTP\/1.1 200/);
    await closed;
  });

  it.each(['guarded-large', 'large'])('sends the whole of /%s to a client that reads late', async (path) => {
    const { work, parts } = shop();
    const { app, port } = await startApp({ platform, options: NO_TIMEOUT, ...parts });
    const socket = connect(port, '127.0.0.1');
    socket.write(`GET /${path} HTTP/1.1\r\nHost: shop\r\n\r\n`);
    await work.reaches(1);
    const closed = app.close();
    await sleep(20);
    work.finishAll();
    await once(socket, 'readable');
    // Longer than every pause of shutdown's own.
    await sleep(250);
    expect((await text(socket)).length).toBeGreaterThan(LARGE);
    await closed;
  });

  it.each(['guarded', 'unguarded'])('cuts a hung %s request at the timeout', async (path) => {
    const { work, parts } = shop();
    const { app, send } = await startApp({ platform, options: { shutdownTimeout: 30 }, ...parts });
    const hung = send(`GET /${path}`);
    await work.reaches(1);
    await app.close();
    expect(await hung).toMatchObject({ status: 0 });
  });

  it('resets a half-sent body that only the end of its connection would end', async () => {
    const { parts } = shop();
    const { app, port } = await startApp({ platform, options: { shutdownTimeout: 30 }, ...parts });
    const socket = connect(port, '127.0.0.1');
    socket.write('POST /answer HTTP/1.0\r\n\r\n');
    await once(socket, 'data');
    const [[error]] = await Promise.all([once(socket, 'error'), app.close()]);
    expect(error.code).toBe('ECONNRESET');
  });

  it.each(['guarded-events', 'events', 'own-events'])('ends the event stream of /%s', async (path) => {
    const { app, send, logs } = await startApp({ platform, options: NO_TIMEOUT, ...shop().parts });
    const stream = send(`GET /${path}`, { headers: { connection: 'keep-alive' } });
    await stream.begun;
    await app.close();
    expect(await stream).toMatchObject({ status: 200, complete: true });
    expect(logs.filter((line) => line.startsWith('error'))).toEqual([]);
  });

  it('waits for the events that answer a POST', async () => {
    const { work, parts } = shop();
    const { app, send } = await startApp({ platform, options: NO_TIMEOUT, ...parts });
    const answer = send('POST /answer');
    await answer.begun;
    const closed = app.close();
    await eventually(() => expect(app.getHttpServer().listening).toBe(false));
    work.finishAll();
    expect(await answer).toMatchObject({ body: 'first last', complete: true });
    await closed;
  });
});

it("ends an event stream on the server that Fastify adds for localhost's second address", async () => {
  const { lookup } = dns;
  const addresses = ['127.0.0.1', '127.0.0.2'].map((address) => ({ address, family: 4 }));
  const spy = vi
    .spyOn(dns, 'lookup')
    .mockImplementation(((host, options, done) =>
      host === 'localhost' && options.all && !options.family && options.hints === undefined
        ? done(null, addresses)
        : lookup(host === 'localhost' ? '127.0.0.1' : host, options, done)) as never);
  onTestFinished(() => spy.mockRestore());
  @Module({ imports: [BulkheadModule.forRoot(NO_TIMEOUT)], ...shop().parts })
  class App {}
  const app = await NestFactory.create(App, new FastifyAdapter(), { logger: false });
  await app.listen(0);
  const response = await fetch(`http://127.0.0.2:${app.getHttpServer().address().port}/guarded-events`);
  await app.close();
  await expect(response.text()).resolves.toBeTypeOf('string');
});

describe('with terminus', () => {
  @Controller()
  class Health {
    constructor(@Inject(HealthCheckService) private readonly health: HealthCheckService) {}
    @Get('health')
    @HealthCheck()
    check() {
      return this.health.check([]);
    }
  }
  const NOT_READY = { status: 503, body: { status: 'shutting_down' } };

  function start(gracefulShutdownTimeoutMs: number, { controllers, providers }) {
    const imports = [TerminusModule.forRoot({ gracefulShutdownTimeoutMs })];
    return startApp({ options: NO_TIMEOUT, imports, controllers: [Health, ...controllers], providers });
  }

  it('serves with open pools and failed readiness during its delay, which passes once', async () => {
    const { work, steps, parts } = shop();
    const { app, send, until, logs } = await start(2000, parts);
    const killed = deferred();
    const kill = vi.spyOn(process, 'kill').mockImplementation(() => (killed.resolve(), true));
    onTestFinished(() => kill.mockRestore());
    app.enableShutdownHooks(['SIGTERM']);
    process.listeners('SIGTERM').at(-1)!('SIGTERM');

    const [health, running] = [send('GET /health'), send('GET /guarded')];
    expect(await health).toMatchObject(NOT_READY);
    await work.reaches(1);
    const waiter = send('GET /guarded');
    await until('route', { queued: 1 });
    expect(await waiter).toMatchObject(CLOSED);
    expect(steps).toEqual([]);
    work.finishAll();
    expect(await running).toMatchObject({ status: 200, body: 'rows' });
    await killed.promise;
    expect(logs.filter((line) => line.includes('Awaiting 2000ms'))).toHaveLength(1);
  });

  it('has no delay without SIGTERM, and is not ready while calls end', async () => {
    const { work, parts } = shop();
    const { app, send } = await start(3_600_000, parts);
    void send('GET /guarded');
    await work.reaches(1);
    const closed = app.close();
    expect(await send('GET /health')).toMatchObject(NOT_READY);
    work.finishAll();
    await closed;
  });
});

describe('shutdown on HTTP/2', () => {
  async function start(shutdownTimeout: number | '1h') {
    const { work, parts } = shop();
    @Module({ imports: [BulkheadModule.forRoot({ shutdownTimeout })], ...parts })
    class App {}
    const app = await NestFactory.create(App, new FastifyAdapter({ http2: true }), { logger: false });
    await app.listen(0, '127.0.0.1');
    const session = connectHttp2(await app.getUrl()).on('error', () => {});
    onTestFinished(() => session.destroy());
    const request = (path: string, method = 'GET') => {
      const stream = session.request({ ':path': path, ':method': method }).end();
      const code = new Promise((resolve) =>
        stream.on('error', () => {}).on('close', () => resolve(stream.rstCode)),
      );
      return { begun: new Promise((resolve) => stream.resume().on('response', resolve)), code };
    };
    return { app, work, request };
  }

  it('ends event streams and finishes requests', async () => {
    const { app, work, request } = await start('1h');
    const streams = ['/guarded-events', '/events', '/own-events'].map((path) => request(path));
    const running = request('/unguarded');
    await Promise.all([work.reaches(1), ...streams.map(({ begun }) => begun)]);
    const closed = app.close();
    expect(await Promise.all(streams.map(({ code }) => code))).toEqual([0, 0, 0]);
    await eventually(() => expect(app.getHttpServer().listening).toBe(false));
    work.finishAll();
    expect(await running.begun).toMatchObject({ ':status': 200 });
    await closed;
  });

  it('cuts what hangs at the timeout, with an error', async () => {
    const { app, work, request } = await start(30);
    const hung = [request('/guarded'), request('/answer', 'POST')];
    await work.reaches(2);
    await app.close();
    expect(await Promise.all(hung.map(({ code }) => code))).not.toContain(0);
  });
});

describe("providers' calls", () => {
  it('that wait when shutdown begins run before the hooks', async () => {
    const { work, Pool, parts } = shop();
    const { app } = await startApp({ options: NO_TIMEOUT, ...parts });
    const jobs = app.get(BulkheadRegistry).create('jobs', ONE);
    const calls = [1, 2, 3].map(() => jobs.execute(() => work.run().then(() => app.get(Pool).query())));
    const closed = app.close();
    await settle();
    work.finishAll();
    expect(await Promise.all(calls)).toEqual(['rows', 'rows', 'rows']);
    await closed;
  });

  it('do not hold shutdown up when they come from a loop that a hook stops', async () => {
    const { steps, parts } = shop();
    const { app } = await startApp({ options: NO_TIMEOUT, ...parts });
    const poll = app.get(BulkheadRegistry).create('poll', ONE);
    const loop = async () => {
      while (!steps.includes('destroy')) await poll.execute(settle);
    };
    await Promise.all([loop(), app.close()]);
    expect(poll.status().totals.rejected).toBe(0);
  });

  it.each(['onModuleDestroy', 'beforeApplicationShutdown', 'onApplicationShutdown'])(
    'are admitted from %s of a global module, awaited or not',
    async (hook) => {
      let ended = 0;
      const useFactory = (registry: BulkheadRegistry) => {
        const flush = () => registry.get('flush').execute(() => settle().then(() => ended++));
        return { [hook]: () => flush().then(() => void Promise.all([flush(), flush()])) };
      };
      @Module({ providers: [{ provide: 'flusher', useFactory, inject: [BulkheadRegistry] }] })
      class Flusher {}
      const root = BulkheadModule.forRoot({ ...NO_TIMEOUT, compartments: { flush: ONE } });
      @Module({ imports: [{ module: Flusher, global: true }, root] })
      class App {}
      await (await NestFactory.createApplicationContext(App, { logger: false })).close();
      expect(ended).toBe(3);
    },
  );
});
