import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Get, Inject, Injectable, Param, Sse, StreamableFile } from '@nestjs/common';
import { Bulkhead } from 'nestjs-bulkhead';
import { from, mergeMap } from 'rxjs';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { deferred } from '../support/async.js';
import { eventually, PLATFORMS, startApp, Work } from '../support/nest.js';

const WORDS = Array.from({ length: 100 }, (_, index) => `word${index}`);

async function* wordsOf(stream: AsyncIterable<unknown>) {
  for await (const word of stream) yield String(word);
}

const read = (stream: AsyncIterable<unknown>) => Readable.from(wordsOf(stream)).toArray();
const fileOf = (stream: AsyncIterable<unknown>) => new StreamableFile(Readable.from(wordsOf(stream)));

const KINDS = {
  iterable: () => wordsOf(Readable.from(WORDS)),
  node: () => Readable.from(WORDS),
  web: () => Readable.toWeb(Readable.from(WORDS)),
};
type Kind = keyof typeof KINDS;
const kinds = Object.keys(KINDS) as Kind[];

async function start(platform: (typeof PLATFORMS)[number], isGuarded: boolean, hasTenants: boolean) {
  const work = new Work();
  const rest = deferred();
  const streams: AsyncIterable<unknown>[] = [];
  const jobs: Promise<unknown>[] = [];

  @Injectable()
  class Model {
    @Bulkhead('model')
    async ask(kind: Kind) {
      await work.run();
      streams.push(KINDS[kind]());
      return streams.at(-1)!;
    }

    @Bulkhead('model')
    async askSlowly(kind: Kind) {
      await work.run();
      const words = (async function* () {
        yield 'first';
        await rest.promise;
        yield 'second';
      })();
      if (kind === 'iterable') return words;
      return kind === 'node' ? Readable.from(words) : Readable.toWeb(Readable.from(words));
    }
  }

  @Controller()
  class Chat {
    @Inject(Model) model!: Model;

    @Get('file/:kind')
    async file(@Param('kind') kind: Kind) {
      await sleep(1);
      return fileOf(await this.model.ask(kind));
    }

    @Get('generator/:kind')
    async generator(@Param('kind') kind: Kind) {
      return wordsOf(await this.model.ask(kind));
    }

    @Sse('events/:kind')
    async events(@Param('kind') kind: Kind) {
      return from(wordsOf(await this.model.ask(kind)));
    }

    @Sse('piped/:kind')
    piped(@Param('kind') kind: Kind) {
      return from(this.model.ask(kind)).pipe(mergeMap(wordsOf));
    }

    @Get('late/:kind')
    async late(@Param('kind') kind: Kind) {
      await sleep(1);
      await this.model.ask(kind);
      await sleep(1);
    }

    @Get('job/:kind')
    async job(@Param('kind') kind: Kind) {
      jobs.push(read(await this.model.askSlowly(kind)));
    }

    @Get('kept/:kind')
    async kept(@Param('kind') kind: Kind) {
      await this.model.ask(kind);
    }
  }
  if (isGuarded) Bulkhead('chat')(Chat);

  const compartments = { model: { maxConcurrentCalls: 25 }, ...(isGuarded && { chat: {} }) };
  const app = await startApp({
    platform,
    options: { compartments, ...(hasTenants && { classify: () => ({ partition: 'tenant' }) }) },
    controllers: [Chat],
    providers: [Model],
  });
  const connections = () =>
    new Promise((resolve) => app.app.getHttpServer().getConnections((_: unknown, n: number) => resolve(n)));

  /** Each client hangs up while the model is thinking. */
  async function giveUp(paths: string[]) {
    const clients = paths.map((path) => app.send(`GET /${path}`));
    await work.reaches(paths.length);
    for (const client of clients) client.leave();
    await eventually(async () => expect(await connections()).toBe(0));
    await sleep(20);
    while (work.running > 0) await (work.finishOne(), sleep(1));
  }
  const activeFallsTo = (active: number) =>
    vi.waitFor(() => expect(app.status('model').active).toBe(active), { timeout: 10_000 });
  return { ...app, work, rest, streams, jobs, giveUp, activeFallsTo };
}

describe.each(PLATFORMS)("a provider's stream whose client has hung up, on %s", (platform) => {
  it.each([
    [false, false],
    [true, false],
    [false, true],
    [true, true],
  ])('is freed soon if it lies unread (guarded route: %s, classify: %s)', async (isGuarded, hasTenants) => {
    const { giveUp, activeFallsTo, status } = await start(platform, isGuarded, hasTenants);
    const routes = ['file', 'generator', 'events', 'piped'];
    if (hasTenants) routes.push('late');
    // Express may begin to read the file, and a web stream that has a reader counts as being read.
    const mayHaveReader = (path: string) => platform === 'express' && path === 'file/web';
    const paths = routes
      .flatMap((route) => kinds.map((kind) => `${route}/${kind}`))
      .filter((path) => !mayHaveReader(path));
    await giveUp(paths);
    await activeFallsTo(0);
    expect(status('model').totals.admitted).toBe(paths.length);
  });

  it('stays whole, and frees neither one that is being read nor that of a client who was answered', async () => {
    const app = await start(platform, false, false);
    await app.giveUp(kinds.flatMap((kind) => [`job/${kind}`, `kept/${kind}`]));
    const left = [...app.streams];
    app.work.finishAll();
    for (const kind of kinds) expect((await app.send(`GET /kept/${kind}`)).status).toBe(200);
    await app.activeFallsTo(6);
    await sleep(1200);
    expect(app.status('model').active).toBe(6);
    expect(await Promise.all(left.map(read))).toEqual(kinds.map(() => WORDS));
    app.rest.resolve();
    expect(await Promise.all(app.jobs)).toEqual(kinds.map(() => ['first', 'second']));
    await app.activeFallsTo(3);
  });
});

it.each(kinds)('a stream that no client asked for keeps its slot for 30 s (%s)', async (kind) => {
  @Injectable()
  class Model {
    @Bulkhead({ name: 'model', maxConcurrentCalls: 1 })
    async ask() {
      return kind === 'web' ? new ReadableStream() : KINDS[kind]();
    }
  }
  const { app, status } = await startApp({ providers: [Model] });
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  await app.get(Model).ask();
  vi.advanceTimersByTime(29_999);
  expect(status('model').active).toBe(1);
  vi.advanceTimersByTime(1);
  expect([status('model').active, vi.getTimerCount()]).toEqual([0, 0]);
});
