import { Controller, Get, Param, ParseIntPipe, Res, UseInterceptors } from '@nestjs/common';
import { Bulkhead, BulkheadInterceptor, BulkheadSignal } from 'nestjs-bulkhead';
import { defer, of, retry } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { PLATFORMS, startApp, Work } from '../support/nest.js';

describe.each(PLATFORMS)('BulkheadInterceptor on %s', (platform) => {
  async function startUploads(
    options = {},
    { before = [] as any[], after = [] as any[], failOnce = false } = {},
  ) {
    const [upload, handler] = [new Work(), new Work()];
    @Controller()
    class UploadController {
      @Get(':id')
      @UseInterceptors(...before, BulkheadInterceptor, ...after)
      @Bulkhead({ name: 'one', maxConcurrentCalls: 1, ...options })
      async get(@Param('id', ParseIntPipe, { transform: (id) => upload.run(id) }) id: number) {
        await handler.run();
        if (failOnce && handler.started === 1) throw new Error('try again');
        return { id };
      }
    }
    return { upload, handler, ...(await startApp({ platform, controllers: [UploadController] })) };
  }

  it('admits ahead of pipes, with one slot from the pipe to the end of the handler', async () => {
    const { send, upload, handler, status } = await startUploads();
    const first = send('GET /1');
    await upload.reaches(1);
    expect(await send('GET /2')).toMatchObject({ status: 503, headers: { 'retry-after': '1' } });
    upload.finishAll();
    await handler.reaches(1);
    expect((await send('GET /3')).status).toBe(503);
    handler.finishAll();
    expect((await first).body).toEqual({ id: 1 });
    expect(upload.started).toBe(1);
    expect(status('one')).toMatchObject({ active: 0, totals: { admitted: 1, rejected: 2 } });
  });

  it('takes one slot when it is listed twice, as on both a class and its method', async () => {
    const { send, upload, handler, status } = await startUploads(
      { maxConcurrentCalls: 2 },
      { before: [BulkheadInterceptor] },
    );
    upload.finishAll();
    handler.finishAll();
    expect((await send('GET /1')).status).toBe(200);
    expect(status('one')).toMatchObject({ active: 0, totals: { admitted: 1 } });
  });

  it('admits ahead of pipes as a global instance, and passes unguarded routes by', async () => {
    const pipe = new Work();
    @Controller()
    class GlobalController {
      @Get('guarded/:id')
      @Bulkhead({ maxConcurrentCalls: 0 })
      guarded(@Param('id', { transform: (id) => pipe.run(id) }) _id: string) {}
      @Get('open')
      open() {}
    }
    pipe.finishAll();
    const configure = (app) => app.useGlobalInterceptors(new BulkheadInterceptor());
    const { send } = await startApp({ platform, controllers: [GlobalController], configure });
    expect([(await send('GET /guarded/1')).status, (await send('GET /open')).status]).toEqual([503, 200]);
    expect(pipe.started).toBe(0);
  });

  it('does not abort the signal of a handler that answers and then works on', async () => {
    const work = new Work();
    let given: AbortSignal | undefined;
    @Controller()
    class UploadController {
      @Get()
      @UseInterceptors(BulkheadInterceptor)
      @Bulkhead()
      async get(@Res() response: any, @BulkheadSignal() signal: AbortSignal) {
        given = signal;
        response.send('accepted');
        await work.run();
      }
    }
    const { send } = await startApp({ platform, controllers: [UploadController] });
    expect((await send('GET /')).body).toBe('accepted');
    expect(given?.aborted).toBe(false);
    work.finishAll();
  });

  it('makes a call wait ahead of its pipes, and drops it if its client leaves', async () => {
    const { send, upload, handler, until } = await startUploads({ maxWaitDuration: '1m' });
    const first = send('GET /1');
    await upload.reaches(1);
    const [leaver, stayer] = [send('GET /2'), send('GET /3')];
    await until('one', { queued: 2 });
    leaver.leave();
    await until('one', { queued: 1 });
    upload.finishAll();
    handler.finishAll();
    expect((await Promise.all([first, stayer])).map(({ body }) => body.id)).toEqual([1, 3]);
    expect(upload).toMatchObject({ started: 2, peak: 1 });
  });

  it('keeps no slot when a pipe throws or a cache answers', async () => {
    const failing = await startUploads();
    expect((await failing.send('GET /x')).status).toBe(400);
    expect(failing.status('one')).toMatchObject({ active: 0, totals: { admitted: 1 } });

    const cached = await startUploads({}, { after: [{ intercept: () => of('cached') }] });
    expect((await cached.send('GET /1')).body).toBe('cached');
    expect(cached.status('one')).toMatchObject({ active: 0, totals: { admitted: 1 } });
  });

  it('calls the fallback with the resolved arguments, and counts the refusal once', async () => {
    const { send, upload, status } = await startUploads({
      maxConcurrentCalls: 0,
      fallback: (id, { reason }) => ({ id, reason }),
    });
    upload.finishAll();
    expect((await send('GET /4')).body).toEqual({ id: 4, reason: 'full' });
    expect(status('one').totals.rejected).toBe(1);
  });

  it.each(['before', 'after'])(
    'gives each attempt a slot, with a retrying interceptor %s it',
    async (place) => {
      const again = { intercept: (_, next) => defer(() => next.handle()).pipe(retry(1)) };
      const { send, upload, handler, status } = await startUploads({}, { [place]: [again], failOnce: true });
      upload.finishAll();
      handler.finishAll();
      expect((await send('GET /1')).status).toBe(200);
      expect(status('one')).toMatchObject({ active: 0, totals: { admitted: 2 } });
    },
  );

  it('applies maxCallDuration to the pipes too', async () => {
    const { send, upload, handler, until } = await startUploads({ maxCallDuration: 20 });
    expect((await send('GET /1')).status).toBe(504);
    upload.finishAll();
    await until('one', { active: 0 });
    expect(handler.started).toBe(0);
  });
});
