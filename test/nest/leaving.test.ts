import { once } from 'node:events';
import { open } from 'node:fs/promises';
import { createReadStream } from 'node:fs';
import { connect, constants } from 'node:http2';
import { PassThrough, Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Controller, Get, Injectable, Module, Res, Sse, StreamableFile } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Bulkhead, BulkheadModule, BulkheadRegistry, BulkheadSignal } from 'nestjs-bulkhead';
import { from, NEVER, startWith, Subject } from 'rxjs';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { deferred } from '../support/async.js';
import { eventually, PLATFORMS, send, startApp, Work } from '../support/nest.js';
import { available, startNginx } from '../support/servers/index.mjs';

function fakeTimers() {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
}

const realSetTimeout = setTimeout;

/** Outlasts the short delay with which the slot of a client that left is freed. */
async function aMoment() {
  await new Promise((resolve) => realSetTimeout(resolve, 20));
  for (let turn = 0; turn < 5; turn++) await nextTurn();
}

function routes({ first = 'first', ...options }: Record<string, any> = {}) {
  const [work, before, events] = [new Work(), new Work(), new Subject()];
  const signals: AbortSignal[] = [];
  const answered = deferred();
  const partial = () => {
    const body = new PassThrough();
    body.write(first);
    return body;
  };
  @Controller()
  @Bulkhead({ name: 'one', maxConcurrentCalls: 1, ...options })
  class Routes {
    @Get('from') from(@BulkheadSignal() signal) {
      signals.push(signal);
      return from(work.run());
    }
    @Get('later-from') async laterFrom(@BulkheadSignal() signal) {
      signals.push(signal);
      await before.run();
      return from(work.run());
    }
    @Get('silent') silent(@Res() response, @BulkheadSignal() signal) {
      signals.push(signal);
      void work
        .run()
        .then(() => void response.send({ late: true }))
        .then(answered.resolve, answered.reject);
    }
    @Get('gave-up') async gaveUp(@Res() response, @BulkheadSignal() signal) {
      signals.push(signal);
      await work.run();
      response.send('late');
    }
    @Get('emitted') emitted() {
      return NEVER.pipe(startWith(1));
    }
    @Get('file') file() {
      return new StreamableFile(partial());
    }
    @Get('written') written(@Res() response) {
      void work.run();
      (response.raw ?? response).write(first);
    }
    @Get('writing') async writing(@Res() response) {
      (response.raw ?? response).write(first);
      await work.run();
    }
    @Get('whole') whole() {
      return new StreamableFile(Buffer.from(first));
    }
    @Get('piped') async piped(@Res() response) {
      await pipeline(partial(), response.raw ?? response).catch(() => {});
    }
    @Sse('sse') sse() {
      return events.pipe(startWith({ data: first }));
    }
  }
  return { Routes, work, before, events, signals, answered };
}

describe.each(PLATFORMS)('a client that leaves on %s', (platform) => {
  async function startAndLeave(path: string, options = {}, prepare = () => {}) {
    const made = routes(options);
    const app = await startApp({ platform, controllers: [made.Routes] });
    prepare();
    const call = app.send(`GET /${path}`);
    await app.until('one', { active: 1 });
    call.leave();
    await eventually(() => expect(made.signals.every(({ aborted }) => aborted)).toBe(true));
    made.before.finishAll();
    await aMoment();
    return { ...made, ...app };
  }

  it.each(['from', 'later-from', 'silent', 'gave-up'])(
    'frees no slot before the work ends: %s',
    async (path) => {
      const { work, status, until, logs } = await startAndLeave(path);
      expect([work.running, status('one').active]).toEqual([1, 1]);
      work.finishAll();
      await until('one', { active: 0 });
      expect(logs.filter((line) => line.startsWith('error'))).toEqual([]);
    },
  );

  it('frees the slot of an Observable that has emitted', async () => {
    const { until, status } = await startAndLeave('emitted');
    await until('one', { active: 0 });
    expect(status('one').totals.admitted).toBe(1);
  });

  it.each([
    ['from', undefined, 30_000],
    ['silent', undefined, 30_000],
    ['from', '60s', 60_000],
    ['silent', '60s', 60_000],
  ])('frees the slot of work that never ends: %s, maxCallDuration %s', async (path, maxCallDuration, ms) => {
    const { status } = await startAndLeave(path, { maxCallDuration }, fakeTimers);
    vi.advanceTimersByTime(ms - 10_000);
    await aMoment();
    expect(status('one').active).toBe(1);
    vi.advanceTimersByTime(10_100);
    await aMoment();
    expect(status('one').active).toBe(0);
  });
});

describe.each(PLATFORMS)('maxCallDuration on %s', (platform) => {
  it('answers 504 for a @Res() handler that has sent nothing, and ignores its late answer', async () => {
    const { Routes, work, answered } = routes({ maxCallDuration: 20 });
    const app = await startApp({ platform, controllers: [Routes], configure: (made) => made.enableCors() });
    expect(await app.send('GET /silent')).toMatchObject({
      status: 504,
      body: { code: 'BULKHEAD_TIMEOUT' },
      headers: { 'access-control-allow-origin': '*', 'cache-control': 'no-store' },
    });
    work.finishAll();
    await answered.promise;
    await app.until('one', { active: 0 });
  });

  it.skipIf(!available('nginx'))('cuts a body so that a client behind nginx sees it', async () => {
    const { Routes } = routes({ maxCallDuration: 50, maxConcurrentCalls: 3 });
    const app = await startApp({ platform, controllers: [Routes] });
    const nginx = await startNginx(
      (port) =>
        `server { listen 127.0.0.1:${port}; location / { proxy_pass http://127.0.0.1:${app.port}; } }`,
    );
    onTestFinished(() => nginx.stop());
    for (const path of ['file', 'written', 'writing']) {
      const { status, complete } = await send(nginx.port, `GET /${path}`);
      expect({ path, isWhole: complete && status === 200 }).toEqual({ path, isWhole: false });
    }
  });

  it('closes the streams and files that a handler returns too late', async () => {
    const work = new Work();
    const [stream, inner, file] = [new PassThrough(), new PassThrough(), await open(import.meta.filename)];
    const results = [
      () => new StreamableFile(stream),
      () => ({ Body: inner }),
      () => file,
      () => createReadStream('/missing/file'),
    ];
    @Controller()
    class Late {
      @Get()
      @Bulkhead({ name: 'one', maxCallDuration: 20 })
      async get() {
        await work.run();
        return results.pop()!();
      }
    }
    const app = await startApp({ platform, controllers: [Late] });
    for (const _ of results) expect((await app.send('GET /')).status).toBe(504);
    work.finishAll();
    await app.until('one', { active: 0 });
    await eventually(() => expect([stream.destroyed, inner.destroyed, file.fd]).toEqual([true, true, -1]));
  });
});

describe('HTTP/2', () => {
  async function startHttp2(options = {}) {
    const made = routes(options);
    @Module({ imports: [BulkheadModule.forRoot({ shutdownTimeout: 0 })], controllers: [made.Routes] })
    class App {}
    const app = await NestFactory.create(App, new FastifyAdapter({ http2: true }), { logger: false });
    await app.listen(0, '127.0.0.1');
    const session = connect(await app.getUrl());
    onTestFinished(() => (session.destroy(), app.close()));
    const status = () => app.get(BulkheadRegistry).get('one').status();
    return {
      ...made,
      status,
      until: (expected) => eventually(() => expect(status()).toMatchObject(expected)),
      get: (path: string, method = 'GET') =>
        session
          .request({ ':path': `/${path}`, ':method': method })
          .on('error', () => {})
          .resume(),
    };
  }
  const closed = (stream) => new Promise((resolve) => stream.on('close', resolve));

  describe.each([constants.NGHTTP2_NO_ERROR, constants.NGHTTP2_CANCEL])('a reset with code %i', (code) => {
    it.each(['file', 'whole', 'written', 'piped', 'sse'])('frees the slot: %s', async (path) => {
      // More than flow control lets through, so that a write is pending at the reset.
      const { get, until, events } = await startHttp2({ first: 'x'.repeat(500_000) });
      const stream = get(path).pause();
      await once(stream, 'response');
      stream.close(code);
      await until({ active: 0 });
      expect(events.observed).toBe(false);
    });

    it('frees the slot of a handler that is still running at the reset', async () => {
      const { get, until, work, status } = await startHttp2({ first: 'x'.repeat(500_000) });
      const stream = get('writing').pause();
      await once(stream, 'response');
      stream.close(code);
      await aMoment();
      expect(status().active).toBe(1);
      work.finishAll();
      await until({ active: 0 });
    });

    it('starts none of the waiters that were reset together', async () => {
      const { get, until, work } = await startHttp2({ maxWaitDuration: '1m' });
      const streams = [get('written'), get('written'), get('written')];
      await until({ active: 1, queued: 2 });
      for (const stream of streams) stream.close(code);
      await until({ active: 0, queued: 0 });
      expect(work.started).toBe(1);
    });

    it.each(['from', 'silent', 'gave-up'])('frees no slot before the work ends: %s', async (path) => {
      const { get, until, work, signals, status } = await startHttp2();
      const stream = get(path);
      await work.reaches(1);
      stream.close(code);
      await eventually(() => expect(signals[0]!.aborted).toBe(true));
      await aMoment();
      expect(status().active).toBe(1);
      work.finishAll();
      await until({ active: 0 });
    });
  });

  it.each(['file', 'written', 'writing'])('resets a body that is cut with an error: %s', async (path) => {
    const stream = (await startHttp2({ maxCallDuration: 50 })).get(path);
    await closed(stream);
    expect(stream.rstCode).toBe(constants.NGHTTP2_INTERNAL_ERROR);
  });

  it('answers a silent handler with 504, and a HEAD request as usual', async () => {
    const { get, work, until } = await startHttp2({ maxCallDuration: 200 });
    expect((await once(get('silent'), 'response'))[0][':status']).toBe(504);
    work.finishAll();
    await until({ active: 0 });
    expect((await once(get('from', 'HEAD'), 'response'))[0][':status']).toBe(200);
  });
});

describe("a provider's stream", () => {
  async function start<T>(stream: T) {
    @Injectable()
    class Files {
      @Bulkhead({ name: 'one', maxConcurrentCalls: 1 })
      async read() {
        return stream;
      }
    }
    const { app, status } = await startApp({ providers: [Files] });
    fakeTimers();
    expect(await app.get(Files).read()).toBe(stream);
    return async (afterMs = 0) => (vi.advanceTimersByTime(afterMs), await aMoment(), status('one').active);
  }

  it('holds its slot until it is read to the end, or destroyed', async () => {
    const [read, destroyed, web] = [Readable.from(['a', 'b']), new PassThrough(), new Blob(['c']).stream()];
    const active = await start(read);
    expect(await active()).toBe(1);
    expect(await read.toArray()).toEqual(['a', 'b']);
    expect(await active()).toBe(0);
    vi.useRealTimers();
    const activeOfFile = await start(new StreamableFile(destroyed));
    expect(await activeOfFile()).toBe(1);
    destroyed.destroy();
    expect(await activeOfFile()).toBe(0);
    vi.useRealTimers();
    const activeOfWeb = await start(web);
    expect(await activeOfWeb()).toBe(1);
    expect(await new Response(web).text()).toBe('c');
    expect(await activeOfWeb()).toBe(0);
  });

  it('frees its slot, and stays whole, once it has lain unread for 30 s', async () => {
    const stream = new PassThrough().end('abc');
    const active = await start(stream);
    expect(await active(20_000)).toBe(1);
    stream.read(1);
    expect([await active(20_000), await active(10_000)]).toEqual([1, 0]);
    expect(String(stream.read())).toBe('bc');
  });

  it('keeps its slot while its reader waits for more', async () => {
    const stream = new PassThrough();
    const active = await start(stream);
    stream.resume();
    expect([await active(), await active(100_000)]).toEqual([1, 1]);
  });
});
