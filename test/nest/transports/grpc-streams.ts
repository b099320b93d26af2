import { once } from 'node:events';
import { Controller } from '@nestjs/common';
import { GrpcMethod, GrpcStreamCall, GrpcStreamMethod } from '@nestjs/microservices';
import { Bulkhead, BulkheadRegistry, BulkheadSignal, type BulkheadOptions } from 'nestjs-bulkhead';
import { map, NEVER, Observable, reduce, startWith } from 'rxjs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { deferred } from '../../support/async.js';
import { eventually, Work } from '../../support/nest.js';
import { complaints, ONE, ONE_AND_A_QUEUE } from './behaviour.js';
import { startGrpc, type Note } from './wires.js';

const joined = (notes: Observable<Note>) =>
  notes.pipe(reduce((all, { text }) => ({ text: all.text + text }), { text: '' }));

const STYLES: Record<string, (options: BulkheadOptions) => any> = {
  '@GrpcStreamMethod'(options) {
    @Controller()
    class Streams {
      @GrpcStreamMethod('Streams')
      @Bulkhead(options)
      upload(notes: Observable<Note>) {
        return joined(notes);
      }

      @Bulkhead(options)
      @GrpcStreamMethod('Streams')
      chat(notes: Observable<Note>) {
        return notes;
      }
    }
    return Streams;
  },

  '@GrpcStreamCall'(options) {
    @Controller()
    class Streams {
      @GrpcStreamCall('Streams')
      @Bulkhead(options)
      upload(call: any, callback: (error: null, note: Note) => void) {
        let text = '';
        call.on('data', (note: Note) => (text += note.text)).on('end', () => callback(null, { text }));
      }

      @Bulkhead(options)
      @GrpcStreamCall('Streams')
      chat(call: any) {
        call.on('data', (note: Note) => call.write(note)).on('end', () => call.end());
      }
    }
    return Streams;
  },
};

/** `result` is all the text that came back, or the error. */
function open(client: any, method: string, ...texts: string[]) {
  const { promise: result, resolve } = deferred<any>();
  let received = '';
  const stream =
    method === 'upload'
      ? client.upload((error: unknown, note: Note) => resolve(error ?? note.text))
      : client
          .chat()
          .on('data', (note: Note) => (received += note.text))
          .on('error', resolve)
          .on('end', () => resolve(received));
  for (const text of texts) stream.write({ text });
  return { stream, result };
}

const CASES = Object.keys(STYLES).flatMap((style) => ['upload', 'chat'].map((method) => ({ style, method })));

export function grpcStreams() {
  describe.each(CASES)('a gRPC stream from the client: $style, $method', ({ style, method }) => {
    test('holds its slot to the end, loses no message while it waits, and is refused or dropped', async () => {
      const type = STYLES[style]!({ ...ONE_AND_A_QUEUE, maxQueuedCalls: 2 });
      const { client, until, logs } = await startGrpc(type, 'Streams');
      const first = open(client, method, 'a');
      await until('desk', { active: 1 });
      const texts = Array.from({ length: 200 }, (_, index) => `${index},`);
      const second = open(client, method, ...texts);
      second.stream.end();
      const leaving = open(client, method, 'x');
      await until('desk', { active: 1, queued: 2 });

      expect(await open(client, method, 'y').result).toMatchObject({
        code: 8,
        details: "BULKHEAD_FULL (full): Compartment 'desk' is full.",
      });
      leaving.stream.cancel();
      await until('desk', { active: 1, queued: 1 });

      first.stream.end({ text: 'b' });
      expect([await first.result, await second.result]).toEqual(['ab', texts.join('')]);
      await until('desk', { active: 0, queued: 0 });
      expect(complaints(logs)).toEqual([]);
    });

    test('ends after maxCallDuration', async () => {
      const { client, until } = await startGrpc(STYLES[style]!({ ...ONE, maxCallDuration: 20 }), 'Streams');
      const error = await open(client, method, 'a').result;
      expect([error.code, error.metadata.get('bulkhead-code')]).toEqual([4, ['BULKHEAD_TIMEOUT']]);
      await until('desk', { active: 0 });
    });
  });

  describe('gRPC', () => {
    test("gives a stream's messages to its fallback", async () => {
      const fallback = (notes: Observable<Note>) =>
        joined(notes).pipe(map(({ text }) => ({ text: `late ${text}` })));
      const type = STYLES['@GrpcStreamMethod']!({ ...ONE, maxConcurrentCalls: 0, fallback });
      const { client } = await startGrpc(type, 'Streams');
      const { stream, result } = open(client, 'upload', 'a', 'b');
      stream.end();
      expect(await result).toBe('late ab');
    });

    test('stops reading a stream while it waits', async () => {
      const calls: any[] = [];
      const classify = (context: any) => (calls.push(context.getArgByIndex(2)), {});
      const type = STYLES['@GrpcStreamMethod']!(ONE_AND_A_QUEUE);
      const { client, until } = await startGrpc(type, 'Streams', { options: { classify } });
      open(client, 'upload', 'a');
      await until('desk', { active: 1 });
      open(client, 'upload', ...Array<string>(100).fill('b'));
      await eventually(() => expect(calls[1].readableLength).toBe(calls[1].readableHighWaterMark));
    });

    test('drops a waiter at its deadline, and frees the slot of a cancelled stream', async () => {
      @Controller()
      class Feed {
        @GrpcMethod('Feed')
        @Bulkhead(ONE_AND_A_QUEUE)
        work(note: Note) {
          return NEVER.pipe(startWith(note));
        }
      }
      const { client, until, status } = await startGrpc(Feed, 'Feed');
      const first = client.work({ text: 'a' }).on('error', () => {});
      await once(first, 'data');
      // The server arms the deadline's timer as the call arrives.
      vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
      onTestFinished(() => void vi.useRealTimers());
      const failed = once(client.work({ text: 'b' }, { deadline: Date.now() + 15_000 }), 'error');
      await until('desk', { queued: 1 });
      vi.advanceTimersByTime(16_000);
      vi.useRealTimers();
      expect((await failed)[0].code).toBe(4);
      await eventually(() => expect(status('desk')).toMatchObject({ queued: 0, totals: { cancelled: 1 } }));
      first.cancel();
      await until('desk', { active: 0 });
    });

    test('frees the slot of a stream that was cancelled before its handler returned', async () => {
      const work = new Work();
      let given: AbortSignal | undefined;
      @Controller()
      class Feed {
        @GrpcMethod('Feed')
        @Bulkhead(ONE)
        async work(note: Note, @BulkheadSignal() signal: AbortSignal) {
          given = signal;
          await work.run();
          return NEVER.pipe(startWith(note));
        }
      }
      const { client, until } = await startGrpc(Feed, 'Feed');
      const call = client.work({ text: 'a' }).on('error', () => {});
      await work.reaches(1);
      call.cancel();
      await eventually(() => expect(given?.aborted).toBe(true));
      work.finishAll();
      await until('desk', { active: 0 });
    });

    test('tells retry policies how long to wait, and encodes a name that a trailer cannot hold', async () => {
      const { client, app } = await startGrpc(
        STYLES['@GrpcStreamCall']!({ ...ONE, name: 'büro 5%' }),
        'Streams',
      );
      app.get(BulkheadRegistry).get('büro 5%').resize({ maxConcurrentCalls: 0 });
      const { metadata } = await open(client, 'chat').result;
      expect(metadata.get('grpc-retry-pushback-ms')).toEqual(['1000']);
      expect(decodeURIComponent(metadata.get('bulkhead-compartment')[0])).toBe('büro 5%');
    });
  });
}
