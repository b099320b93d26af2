import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { request } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Controller, Post, Req, UploadedFile, UseInterceptors } from '@nestjs/common';
import { FileInterceptor } from '@nestjs/platform-express';
import { Bulkhead, BulkheadInterceptor, BulkheadRegistry } from 'nestjs-bulkhead';
import { describe, expect, it, onTestFinished } from 'vitest';
import { eventually, PLATFORMS, startApp } from '../support/nest.js';

const MIB = 2 ** 20;

describe('a refused upload', () => {
  async function start(options) {
    const dest = mkdtempSync(join(tmpdir(), 'uploads-'));
    onTestFinished(() => rmSync(dest, { recursive: true }));
    @Controller()
    class Videos {
      @Post()
      @UseInterceptors(FileInterceptor('video', { dest }))
      @Bulkhead({ name: 'one', maxConcurrentCalls: 1, ...options })
      post(@UploadedFile() _video) {}
    }
    const app = await startApp({ controllers: [Videos] });
    const permit = await app.app.get(BulkheadRegistry).get('one').acquire();
    const body = new FormData();
    body.set('video', new Blob(['frames']), 'a.mp4');
    const upload = (signal?) =>
      fetch(`http://127.0.0.1:${app.port}`, { method: 'POST', body, signal }).then(
        ({ status }) => status,
        () => 0,
      );
    return { ...app, permit, upload, files: () => readdirSync(dest) };
  }

  it.each([undefined, () => 'busy'])('leaves no file, with the fallback %s', async (fallback) => {
    const { upload, files } = await start({ fallback });
    expect(await upload()).toBe(503);
    await eventually(() => expect(files()).toEqual([]));
  });

  it("leaves no file of a waiter who left, and keeps another's", async () => {
    const { upload, files, until, permit } = await start({ maxWaitDuration: '1m' });
    const leaving = new AbortController();
    const [, staying] = [upload(leaving.signal), upload()];
    await until('one', { queued: 2 });
    leaving.abort();
    await eventually(() => expect(files()).toHaveLength(1));
    permit.release();
    expect([await staying, files().length]).toEqual([201, 1]);
  });

  it('keeps the file that a fallback accepted', async () => {
    const { upload, files } = await start({ fallback: () => 'queued', fallbackStatus: 202 });
    expect([await upload(), await upload(), files().length]).toEqual([202, 202, 2]);
  });
});

describe.each(PLATFORMS)('a waiter in mid-upload on %s', (platform) => {
  async function start(maxWaitDuration: number) {
    const requests: any[] = [];
    @Controller()
    class Videos {
      @Post()
      @UseInterceptors(BulkheadInterceptor)
      @Bulkhead({ name: 'one', maxConcurrentCalls: 1, maxWaitDuration })
      async post(@Req() incoming) {
        return Buffer.concat(await (incoming.raw ?? incoming).toArray()).length;
      }
    }
    const configure = (app) =>
      platform === 'fastify' &&
      app
        .getHttpAdapter()
        .getInstance()
        .addContentTypeParser('video/mp4', (_request, _body, done) => done());
    const app = await startApp({ platform, controllers: [Videos], configure });
    app.app.getHttpServer().on('request', (incoming) => requests.push(incoming));
    const permit = await app.app.get(BulkheadRegistry).get('one').acquire();
    const headers = { 'content-type': 'video/mp4', 'content-length': 40 * MIB };
    const upload = request({ host: '127.0.0.1', port: app.port, method: 'POST', headers }).on(
      'error',
      () => {},
    );
    onTestFinished(() => void upload.destroy());
    const answer = new Promise<any>((resolve) => upload.on('response', resolve));
    return { ...app, permit, upload, answer, requests };
  }

  it('leaves the queue when its client does', async () => {
    const { upload, until, status } = await start(60_000);
    upload.write(Buffer.alloc(2 * MIB));
    await until('one', { queued: 1 });
    upload.destroy();
    await until('one', { queued: 0 });
    expect(status('one').totals.cancelled).toBe(1);
  });

  it('is read ahead only so far, and arrives whole', async () => {
    const { upload, permit, answer, requests } = await start(60_000);
    upload.end(Buffer.alloc(40 * MIB));
    await eventually(() => expect(requests[0].readableLength).toBeGreaterThanOrEqual(8 * MIB));
    await new Promise((resolve) => setTimeout(resolve, 150));
    expect(requests[0].readableLength).toBeLessThan(17 * MIB);
    permit.release();
    expect(String(await (await answer).toArray())).toBe(String(40 * MIB));
  });

  it('has the rest of its body discarded once it is refused', async () => {
    const { upload, answer, requests } = await start(200);
    upload.end(Buffer.alloc(40 * MIB));
    expect((await answer).statusCode).toBe(503);
    await eventually(() => expect(requests[0].readableEnded || requests[0].destroyed).toBe(true));
  });
});
