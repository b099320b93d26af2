import { once } from 'node:events';
import { IncomingMessage, ServerResponse } from 'node:http';
import { connect } from 'node:net';
import { PassThrough } from 'node:stream';
import { Controller, Get, Res, Sse, StreamableFile, UseInterceptors } from '@nestjs/common';
import { Bulkhead } from 'nestjs-bulkhead';
import { map, Observable, of, Subject } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { HttpCaller } from '../../lib/nest/transports/http-caller.js';
import { deferred } from '../support/async.js';
import { eventually, PLATFORMS, startApp, Work } from '../support/nest.js';

describe.each(PLATFORMS)('work that outlasts its handler on %s', (platform) => {
  async function startStreams(options = {}) {
    const body = new PassThrough();
    body.write('first');
    const events = new Subject<string>();
    const work = new Work();
    @Controller()
    @Bulkhead({ name: 'one', maxConcurrentCalls: 1, ...options })
    class StreamController {
      @Get('file')
      file() {
        return new StreamableFile(body);
      }
      @Get('observed-file')
      observedFile() {
        return of(new StreamableFile(body));
      }
      @Get('res')
      res(@Res() response) {
        if (platform === 'express') body.pipe(response);
        else response.send(body);
      }
      @Sse('sse')
      sse() {
        return events.pipe(map((data) => ({ data })));
      }
      @Get('observable')
      observable() {
        return new Observable(
          (subscriber) => void work.run().then(() => (subscriber.next('value'), subscriber.complete())),
        );
      }
      @Get('quick')
      quick() {
        return 'quick';
      }
    }
    const started = await startApp({ platform, controllers: [StreamController] });
    const end = () => (body.end('last'), events.complete(), work.finishAll());
    return { ...started, end, events, work };
  }

  it.each(['file', 'observed-file', 'res', 'sse', 'observable'])(
    'keeps the slot until the response ends: %s',
    async (path) => {
      const { send, until, end } = await startStreams();
      const download = send(`GET /${path}`);
      await until('one', { active: 1 });
      expect((await send('GET /quick')).status).toBe(503);
      end();
      expect(await download).toMatchObject({ status: 200, complete: true });
      await until('one', { active: 0 });
    },
  );

  it.each(['file', 'res', 'sse'])('gives the slot back when the client leaves: %s', async (path) => {
    const { send, until, events } = await startStreams();
    const download = send(`GET /${path}`);
    await until('one', { active: 1 });
    download.leave();
    await until('one', { active: 0 });
    expect(events.observed).toBe(false);
  });

  it.each(['file', 'res'])(
    'destroys a response that still streams after maxCallDuration: %s',
    async (path) => {
      const { send, until } = await startStreams({ maxCallDuration: 50 });
      expect((await send(`GET /${path}`)).complete).toBe(false);
      await until('one', { active: 0 });
    },
  );

  it('ends an Observable and an event stream after maxCallDuration', async () => {
    const { send, until, events } = await startStreams({ maxCallDuration: 50 });
    expect((await send('GET /observable')).status).toBe(504);
    expect((await send('GET /sse')).body).toMatch(/ran for more than 50 ms/);
    await until('one', { active: 0 });
    expect(events.observed).toBe(false);
  });

  it('refuses an event stream, at once or after a wait', async () => {
    for (const maxWaitDuration of [0, 20]) {
      const { send } = await startStreams({ maxConcurrentCalls: 0, maxWaitDuration });
      expect(await send('GET /sse')).toMatchObject({ status: 503, body: { code: 'BULKHEAD_FULL' } });
    }
  });

  it('starts an event stream that had to wait', async () => {
    const { send, until, events, work } = await startStreams({ maxWaitDuration: '1m' });
    void send('GET /observable');
    await work.reaches(1);
    const stream = send('GET /sse');
    await until('one', { queued: 1 });
    work.finishAll();
    await eventually(() => expect(events.observed).toBe(true));
    events.next('hello');
    events.complete();
    expect((await stream).body).toContain('data: hello');
  });

  it('gives back the slot of an Observable that nobody subscribes to', async () => {
    const answerEarly = { intercept: (_, next) => (next.handle().subscribe().unsubscribe(), of('early')) };
    @Controller()
    class DroppedController {
      @Get()
      @UseInterceptors(answerEarly)
      @Bulkhead({ name: 'one', maxConcurrentCalls: 1 })
      get() {
        return new Subject();
      }
    }
    const { send, until, app, status } = await startApp({ platform, controllers: [DroppedController] });
    await send('GET /');
    await until('one', { active: 0 });

    const late = app.get(DroppedController).get();
    await until('one', { active: 0 });
    const subscription = late.subscribe();
    expect(status('one').active).toBe(1);
    subscription.unsubscribe();
    expect(status('one').active).toBe(0);
  });

  it('drops pipelined waiters when their connection closes, and leaves no listener on one that stays', async () => {
    const { port, until, work, app } = await startStreams({ maxWaitDuration: '1m' });
    const get = 'GET /observable HTTP/1.1\r\nHost: test\r\n\r\n';
    const accepted = once(app.getHttpServer(), 'connection');
    const staying = connect(port, '127.0.0.1').resume();
    const [serverSide] = await accepted;
    const listeners = serverSide.listenerCount('close');
    staying.write(get.repeat(3));
    await until('one', { active: 1, queued: 2 });

    const leaving = connect(port, '127.0.0.1');
    leaving.write(get.repeat(20));
    await until('one', { queued: 22 });
    leaving.destroy();
    await until('one', { queued: 2 });

    work.finishAll();
    await until('one', { active: 0, queued: 0 });
    expect(work.started).toBe(3);
    await eventually(() => expect(serverSide.listenerCount('close')).toBe(listeners));
    staying.destroy();
  });
});

it('follows a response whose socket is a plain object, as serverless adapters make it', async () => {
  const response = new ServerResponse(new IncomingMessage({ remoteAddress: '127.0.0.1' } as never));
  const ended = deferred();
  expect(
    new HttpCaller(response as never, { answersItself: true, isEventStream: false }).continuesIn(
      undefined,
      ended.resolve,
      false,
    ),
  ).toBe(true);
  response.emit('finish');
  await ended.promise;
});
