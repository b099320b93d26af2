import { execFile } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { Body, Controller, Get, Inject, Injectable, Logger, Post, Req, UseGuards } from '@nestjs/common';
import { Bulkhead, BulkheadRegistry } from 'nestjs-bulkhead';
import { defer, of } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { block, startMeasuring } from '../support/event-loop.js';
import { eventually, PLATFORMS, startApp } from '../support/nest.js';

const runNode = (...args: string[]) => promisify(execFile)(process.execPath, args, { timeout: 25_000 });

const COST_MS = 60;
const slowly = <T>(value: T) => (block(COST_MS), value);

describe.each(PLATFORMS)('eventLoop on %s', (platform) => {
  it('charges a route for all that its request causes, and a provider for its own work', async () => {
    @Injectable()
    class Renderer {
      @Bulkhead({ name: 'provider' }) async render() {
        await sleep(1);
        block(COST_MS);
      }
    }
    const later = { canActivate: () => sleep(5, true) };
    @Controller()
    class Routes {
      constructor(@Inject(Renderer) private readonly renderer: Renderer) {}

      @Post('sync') @Bulkhead({ name: 'sync' }) sync() {
        block(COST_MS);
      }
      @Post('await') @Bulkhead({ name: 'await' }) await() {
        return sleep(1).then(slowly);
      }
      @Post('observable') @Bulkhead({ name: 'observable' }) observable() {
        return defer(() => of(slowly(1)));
      }
      @Post('reply') @Bulkhead({ name: 'reply' }) reply() {
        return { toJSON: () => slowly({}) };
      }
      @Post('pipe') @Bulkhead({ name: 'pipe' }) pipe(@Body({ transform: slowly }) _body) {}
      @Post('body') @UseGuards(later) @Bulkhead({ name: 'body' }) body() {}
      @Post('stacked') @Bulkhead({ name: 'outer' }) @Bulkhead({ name: 'stacked' }) stacked() {
        return { toJSON: () => slowly({}) };
      }
      @Post('provider') @Bulkhead({ name: 'caller' }) provider() {
        return this.renderer.render();
      }
      @Post('unguarded') unguarded() {
        block(COST_MS);
      }
      @Post('cheap') @Bulkhead({ name: 'cheap' }) cheap() {}
    }
    const reviver = (_key: string, value: unknown) => (value === 'body' ? slowly(value) : value);
    const { app, send, status } = await startApp({
      platform,
      options: { eventLoop: { maxDelay: '10s' } },
      controllers: [Routes],
      providers: [Renderer],
      configure: (started: any) =>
        platform === 'express'
          ? started.useBodyParser('json', { reviver })
          : started.useBodyParser('application/json', {}, (_request, text, done) =>
              done(null, JSON.parse(text, reviver)),
            ),
    });
    const heavy = ['sync', 'await', 'observable', 'reply', 'pipe', 'body', 'stacked', 'provider'];
    const callAll = () =>
      Promise.all([...heavy, 'unguarded', 'cheap'].map((name) => send(`POST /${name}`, { body: { name } })));
    await callAll();
    await startMeasuring(app.get(BulkheadRegistry));
    await eventually(async () => {
      await callAll();
      const costs = (name: string) => Math.round(status(name).cpu!.msPerCall / COST_MS);
      expect(heavy.filter((name) => costs(name) !== 1)).toEqual([]);
      expect(['cheap', 'caller', 'outer'].filter((name) => costs(name) !== 0)).toEqual([]);
    });
  });

  it.each([
    ['kept alive', true],
    ['new', false],
  ])(
    'refuses only a route that is flooded over connections that are %s',
    { timeout: 30_000 },
    async (_, keepAlive) => {
      @Controller()
      class Routes {
        @Get('heavy') heavy() {
          block(8);
        }
        @Get('cheap') cheap() {}
      }
      const { port, send, status, logs } = await startApp({
        platform,
        options: { eventLoop: true, endpoints: { '*': {} } },
        controllers: [Routes],
      });
      // In another process, since this one's clients would wait for the loop that they are to fill.
      const script = `
      const http = require('node:http');
      const agent = new http.Agent({ keepAlive: ${keepAlive} });
      const ask = () => http.get('http://127.0.0.1:${port}/heavy', { agent }, (response) => {
        if (response.statusCode === 200) return response.resume().on('end', ask);
        response.on('data', (text) => {
          console.log([response.statusCode, response.headers['retry-after'], JSON.parse(text).reason].join(' '));
          process.exit();
        });
      });
      for (let client = 0; client < 20; client++) ask();`;
      let isOver = false;
      const flood = runNode('-e', script).finally(() => (isOver = true));
      while (!isOver) expect((await send('GET /cheap')).status).toBe(200);
      expect((await flood).stdout).toBe('503 1 event-loop-busy\n');
      expect(logs.join()).toMatch(/'GET \/heavy' is saturated: it is paced for using \d+% of the event loop/);
      await eventually(() => expect(status('GET /heavy').cpu!.paced).toBe(false));
    },
  );
});

it("leaves Express's requests as they are, and obeys what the application put on its prototypes", async () => {
  @Controller()
  class Routes {
    @Post(':id') @Bulkhead() echo(@Req() { params, body, baseUrl, originalUrl, route, res }) {
      return { params, body, baseUrl, originalUrl, path: route.path, locals: res.locals };
    }
  }
  const configure = (app) => {
    const { response } = app.getHttpAdapter().getInstance();
    const { writeHead } = response;
    response.writeHead = function (...args) {
      return writeHead.apply(this.setHeader('x-own', 'yes'), args);
    };
  };
  const options = { eventLoop: true };
  const { send } = await startApp({ platform: 'express', options, controllers: [Routes], configure });
  for (const id of ['1', '2'])
    expect(await send(`POST /${id}`, { body: { id } })).toMatchObject({
      status: 201,
      headers: { 'x-own': 'yes' },
      body: { params: { id }, body: { id }, baseUrl: '', originalUrl: `/${id}`, path: '/:id', locals: {} },
    });
});

it('leaves no property to be added to a request or response once Express has changed its prototype', async () => {
  const added: PropertyKey[][] = [];
  @Controller()
  class Routes {
    @Get() @Bulkhead({ maxConcurrentCalls: 0 }) refused() {}
  }
  const watch = (object: object) => {
    const before = Reflect.ownKeys(object);
    return () => Reflect.ownKeys(object).filter((key) => !before.includes(key));
  };
  const configure = (app) =>
    app.use((request, response, next) => {
      const newKeys = [request, response].map(watch);
      response.on('close', () => added.push(newKeys.flatMap((list) => list())));
      next();
    });
  const options = { eventLoop: true };
  const { send } = await startApp({ platform: 'express', options, controllers: [Routes], configure });
  // The router's own keys are learnt from the first.
  await send('GET /');
  await send('GET /');
  await eventually(() => expect(added[1]).toEqual([]));
});

it('does not name a call for a real collection of a large heap, but does for a block of its own', async () => {
  const script = `
    const { BulkheadRegistry } = await import('nestjs-bulkhead');
    const { setTimeout: sleep } = await import('node:timers/promises');
    const registry = new BulkheadRegistry({ eventLoop: true, compartments: { light: {}, heavy: {} } });
    const block = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 150);
    const kept = [];
    for (let ms = 0; ms < 150; ) {
      kept.push(Array.from({ length: 500_000 }, (_, id) => [{ id }]));
      const start = performance.now();
      gc();
      ms = performance.now() - start;
    }
    for (const [name, work] of [['heavy', block], ['heavy', block], ['light', gc]]) {
      await sleep(100);
      await registry.get(name).execute(() => work());
    }
    await sleep(200);
    console.log(kept.length);`;
  const { stdout } = await runNode('--expose-gc', '--input-type=module', '-e', script);
  expect(stdout).toContain("'heavy' blocked");
  expect(stdout).not.toContain("'light' blocked");
}, 30_000);

it("a user's fake timers run out, and their leaps are no blocks", async () => {
  const warn = vi.spyOn(Logger.prototype, 'warn');
  vi.useFakeTimers();
  const registry = new BulkheadRegistry({ eventLoop: true, compartments: { slow: {} } });
  try {
    for (let count = 0; count < 5; count++) {
      const result = registry
        .get('slow')
        .execute(() => new Promise((done) => setTimeout(done, 60_000, 'paid')));
      await vi.runAllTimersAsync();
      expect(await result).toBe('paid');
    }
    expect(warn.mock.calls.join()).not.toMatch(/\d{5} ms/);
  } finally {
    vi.useRealTimers();
    warn.mockRestore();
    await registry.close();
  }
});

it('a process that is measuring still exits by itself', async () => {
  const script = `
    const { BulkheadRegistry } = await import('nestjs-bulkhead');
    const heavy = new BulkheadRegistry({ eventLoop: true }).create('heavy', { maxWaitDuration: '1m' });
    const block = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
    let wasPaced = false;
    const work = async () => (await null, block(), (wasPaced ||= heavy.status().cpu?.paced));
    await Promise.all(Array.from({ length: 200 }, () => heavy.execute(work)));
    console.log('paced', wasPaced);`;
  const { stdout } = await runNode('--input-type=module', '-e', script);
  expect(stdout).toContain('paced true');
}, 30_000);
