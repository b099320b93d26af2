import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import Anthropic from '@anthropic-ai/sdk';
import { Injectable } from '@nestjs/common';
import { Bulkhead, BulkheadSignal, type BulkheadOptions } from 'nestjs-bulkhead';
import OpenAI from 'openai';
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { deferred } from '../support/async.js';
import { eventually, startApp } from '../support/nest.js';

const chunk = (delta: object, finish_reason: string | null = null) =>
  `data: ${JSON.stringify({ id: 'a', choices: [{ index: 0, delta, finish_reason }] })}\n\n`;
const event = (type: string, fields = {}) =>
  `event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`;

/** What each API sends first, and last. */
const REPLIES = {
  '/chat/completions': [
    chunk({ role: 'assistant', content: 'Hello' }),
    `${chunk({}, 'stop')}data: [DONE]\n\n`,
  ],
  '/v1/messages': [
    event('message_start', { message: { id: 'a', role: 'assistant', content: [], usage: {} } }) +
      event('content_block_start', { index: 0, content_block: { type: 'text', text: 'Hello' } }),
    event('content_block_stop', { index: 0 }) + event('message_stop'),
  ],
};

const open = new Set<ServerResponse>();
let [url, peak, endsAtOnce] = ['', 0, false];
const finish = (response: ServerResponse) => (
  open.delete(response),
  response.end(REPLIES[response.req.url!][1])
);
const server = createServer((request, response) => {
  request.resume();
  if (request.method === 'GET')
    return void response.setHeader('content-type', 'application/json').end('{"data":[]}');
  peak = Math.max(peak, open.add(response).size);
  response.on('close', () => open.delete(response));
  response.writeHead(200, { 'content-type': 'text/event-stream' }).write(REPLIES[request.url!][0]);
  if (endsAtOnce) setTimeout(finish, 5, response);
});

beforeAll(async () => {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  url = `http://127.0.0.1:${server.address().port}`;
});
afterEach(() => {
  vi.useRealTimers();
  open.forEach(finish);
  [peak, endsAtOnce] = [0, false];
});
afterAll(() => server.close().closeAllConnections());

const sdk = () => ({ baseURL: url, apiKey: 'test', maxRetries: 0 });
const prompt = { model: 'model', max_tokens: 1, messages: [] };
const hasOpen = (count: number) => eventually(() => expect(open.size).toBe(count));

async function read(source: AsyncIterable<unknown>) {
  let count = 0;
  for await (const _ of source) count++;
  return count;
}

describe.each<[string, () => any, () => any]>([
  ['OpenAI', () => new OpenAI(sdk()).chat.completions, () => new OpenAI(sdk()).models],
  ['Anthropic', () => new Anthropic(sdk()).messages, () => new Anthropic(sdk()).models],
])('%s', (_name, api, models) => {
  async function start(options: BulkheadOptions = {}) {
    @Injectable()
    @Bulkhead({ name: 'llm', maxConcurrentCalls: 1, circuitBreaker: { minimumNumberOfCalls: 1 }, ...options })
    class Model {
      create(@BulkheadSignal() signal?: AbortSignal): Promise<any> {
        return api().create({ ...prompt, stream: true }, { signal: options.classify && signal });
      }

      async helper() {
        return api().stream(prompt);
      }

      async *generate() {
        yield* await api().create({ ...prompt, stream: true });
      }

      async call(work: () => unknown) {
        return work();
      }
    }
    const { app, status, until } = await startApp({ providers: [Model] });
    const isFreed = async (circuit = 'closed') => {
      await Promise.all([until('llm', { active: 0 }), hasOpen(0)]);
      expect(status('llm').circuit).toBe(circuit);
    };
    return { model: app.get(Model), active: () => status('llm').active, isFreed };
  }

  test.each<[string, (model: any) => Promise<unknown>]>([
    ['a loop', async (model) => read(await model.create())],
    ['tee', async (model) => Promise.all((await model.create()).tee().map(read))],
    ['toReadableStream', async (model) => read((await model.create()).toReadableStream())],
    [
      'withResponse',
      async (model) =>
        read(
          (
            await model.call(() =>
              api()
                .create({ ...prompt, stream: true })
                .withResponse(),
            )
          ).data,
        ),
    ],
    ['a generator', (model) => read(model.generate())],
    ["a loop over the helper's stream", async (model) => read(await model.helper())],
    ["the helper's final message", async (model) => (await model.helper()).finalMessage()],
    ["the helper's events", async (model) => (await model.helper()).emitted('end').then(() => 'ended')],
  ])('has one stream open at a time, when read by %s', async (_way, consume) => {
    const { model, isFreed } = await start({ maxWaitDuration: '20s' });
    endsAtOnce = true;
    const results = await Promise.all([1, 2, 3, 4].map(() => consume(model)));
    expect([results.flat().every(Boolean), peak]).toEqual([true, 1]);
    await isFreed();
  });

  describe.each(['create', 'helper', 'generate'] as const)('from %s', (method) => {
    test('a break ends the request and frees the slot', async () => {
      const { model, active, isFreed } = await start();
      for await (const _ of await model[method]()) {
        expect(active()).toBe(1);
        break;
      }
      await isFreed();
    });

    test('a broken connection is a failure', async () => {
      const { model, isFreed } = await start();
      const reading = async () => {
        for await (const _ of await model[method]()) open.forEach((response) => response.destroy());
      };
      await expect(reading()).rejects.toThrow(/terminated|Connection error/);
      await isFreed('open');
    });
  });

  test.each(['create', 'helper'] as const)('the controller of %s frees the slot', async (method) => {
    const { model, active, isFreed } = await start();
    const stream = await model[method]();
    stream.on?.('abort', () => {});
    await hasOpen(1);
    expect(active()).toBe(1);
    stream.controller.abort();
    await isFreed();
  });

  test.each([
    ['create', true],
    ['create', false],
    ['helper', true],
    ['helper', false],
  ] as const)('maxCallDuration ends the request of %s, with a reader: %s', async (method, hasReader) => {
    const { model, isFreed } = await start({ maxCallDuration: '20s' });
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    const stream = await model[method]();
    const ended = hasReader ? read(stream).catch(({ code }) => code) : 'BULKHEAD_TIMEOUT';
    await hasOpen(1);
    await vi.advanceTimersByTimeAsync(20_000);
    expect(await ended).toBe('BULKHEAD_TIMEOUT');
    await isFreed('open');
  });

  test('a stream that comes after maxCallDuration is closed', async () => {
    const { model, isFreed } = await start({ maxCallDuration: 10 });
    const stream = await api().create({ ...prompt, stream: true });
    const late = deferred<unknown>();
    await expect(model.call(() => late.promise)).rejects.toMatchObject({ code: 'BULKHEAD_TIMEOUT' });
    late.resolve(stream);
    await isFreed('open');
  });

  test("a deadline ends the request through the permit's signal, and is no failure", async () => {
    const { model, isFreed } = await start({ classify: () => ({ deadline: Date.now() + 20_000 }) });
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    const reading = read(await model.create());
    await vi.advanceTimersByTimeAsync(20_010);
    expect(await reading).toBeLessThanOrEqual(2);
    await isFreed();
  });

  test('after 30 s an unread stream is freed and whole, but the helper, which reads itself, keeps its slot', async () => {
    const { model, active, isFreed } = await start({ maxConcurrentCalls: 2 });
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    const unread = await model.create();
    await model.helper();
    await hasOpen(2);
    await vi.advanceTimersByTimeAsync(30_000);
    expect(active()).toBe(1);
    open.forEach(finish);
    expect(await read(unread)).toBeGreaterThan(1);
    await isFreed();
  });

  test('a page of a list, which can be iterated too, holds no slot', async () => {
    const { model, active } = await start();
    expect((await model.call(() => models().list()))[Symbol.asyncIterator]).toBeDefined();
    expect(active()).toBe(0);
  });
});
