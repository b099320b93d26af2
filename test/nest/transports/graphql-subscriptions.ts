import { EventEmitter, on } from 'node:events';
import { Injectable } from '@nestjs/common';
import { Args, Query, ResolveField, Resolver, Subscription } from '@nestjs/graphql';
import { createClient } from 'graphql-ws';
import { Bulkhead, BulkheadSignal, type BulkheadOptions } from 'nestjs-bulkhead';
import { describe, expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { DRIVERS } from '../../support/graphql.js';
import { eventually, startApp, Work, type Setup } from '../../support/nest.js';
import { complaints, FULL, ONE, ONE_AND_A_QUEUE } from './behaviour.js';

const typeDefs = `type Note { text: String, detail: Int, parts: [Note] } type Query { work(text: String): Note }
  type Subscription { notes(text: String): Note, generated: Note, unguarded: Note }`;

async function startOn(driver: (typeof DRIVERS)[number], options: BulkheadOptions, setup: Setup = {}) {
  const [work, detail, source] = [new Work(), new Work(), new EventEmitter()];
  const signals: AbortSignal[] = [];
  const resolve = ([note]) => note;
  @Injectable()
  class Backend {
    @Bulkhead({ name: 'backend', maxConcurrentCalls: 0 })
    async ask() {}
  }
  @Resolver('Note')
  class Desk {
    constructor(private readonly backend: Backend) {}

    @Subscription('notes', { resolve })
    @Bulkhead(options)
    async notes(@Args('text') text: string, @BulkheadSignal() signal: AbortSignal) {
      signals.push(signal);
      await work.run();
      return on(source, text);
    }

    @Subscription('generated', { resolve })
    @Bulkhead('desk')
    async *generated() {
      yield* on(source, 'generated');
    }

    @Subscription('unguarded', { resolve })
    unguarded() {
      return this.backend.ask();
    }

    @Query('work')
    @Bulkhead('desk')
    query(@Args('text') text: string) {
      return work.run({ text });
    }

    @ResolveField('detail')
    @Bulkhead({ name: 'detail', maxConcurrentCalls: 2 })
    detail() {
      return detail.run(7);
    }
  }
  const app = await startApp({
    ...setup,
    ...driver.setup({ typeDefs, ...driver.subscriptions }),
    providers: [Desk, Backend],
  });

  /** Sends an operation on a socket of its own. `seen` gets each result's value or error. */
  function open(query: string) {
    const url = `ws://127.0.0.1:${app.port}/graphql`;
    const client = createClient({ url, webSocketImpl: WebSocket, retryAttempts: 0 });
    const seen: unknown[] = [];
    const fail = (errors: any) => seen.push({ error: errors[0]?.extensions ?? errors });
    const next = ({ data, errors }: any) => (errors ? fail(errors) : seen.push(...Object.values(data)));
    client.subscribe({ query }, { next, error: fail, complete() {} });
    const leave = () => Promise.resolve(client.dispose()).catch(() => {});
    onTestFinished(leave);
    return { seen, leave, sees: (...all: object[]) => eventually(() => expect(seen).toMatchObject(all)) };
  }
  const subscribe = (text: string, fields = 'text') =>
    open(`subscription { notes(text: "${text}") { ${fields} } }`);
  const publish = async (topic: string, note: object = { text: topic }) => {
    await eventually(() => expect(source.listenerCount(topic)).toBe(1));
    source.emit(topic, note);
  };
  return { ...app, work, detail, source, signals, open, subscribe, publish };
}

export function graphqlSubscriptions() {
  describe.each(DRIVERS)('a GraphQL subscription on $name', (driver) => {
    const start = startOn.bind(null, driver);

    test('holds a slot while it subscribes, and none for the events that follow', async () => {
      const { work, subscribe, publish, status, source, logs } = await start(ONE);
      const first = subscribe('a');
      await work.reaches(1);
      await subscribe('b').sees({ error: FULL });
      work.finishAll();
      await publish('a');
      const second = subscribe('c');
      await Promise.all([publish('c'), publish('a')]);
      await Promise.all([first.sees({ text: 'a' }, { text: 'a' }), second.sees({ text: 'c' })]);
      expect(status('desk')).toMatchObject({ active: 0, totals: { admitted: 2, rejected: 1 } });
      await first.leave();
      await eventually(() => expect(source.listenerCount('a')).toBe(0));
      expect(complaints(logs)).toEqual([]);
    });

    test('that is a generator holds no slot either, and outlives maxCallDuration', async () => {
      const { open, publish, status, work, subscribe } = await start({ ...ONE, maxCallDuration: 100 });
      const generated = open('subscription { generated { text } }');
      await publish('generated');
      expect(status('desk').active).toBe(0);
      await subscribe('a').sees({ error: { code: 'BULKHEAD_TIMEOUT' } });
      await publish('generated');
      await generated.sees({ text: 'generated' }, { text: 'generated' });
      work.finishAll();
    });

    test('that times out closes the iterator which comes too late', async () => {
      const { subscribe, work, until, source } = await start({ ...ONE, maxCallDuration: 20 });
      await subscribe('a').sees({ error: { code: 'BULKHEAD_TIMEOUT' } });
      work.finishAll();
      await until('desk', { active: 0 });
      await eventually(() => expect(source.listenerCount('a')).toBe(0));
    });

    test('is classified, and can have a fallback', async () => {
      async function* fallback(text, _signal, error) {
        yield [{ text: `${text} met ${error.reason}` }];
      }
      const classify = (context) => ({ partition: context.getArgByIndex(1).text });
      const { subscribe, work } = await start(
        { name: 'desk', partitions: { maxConcurrentCalls: 1 }, fallback },
        { options: { classify } },
      );
      ['a', 'b'].forEach((text) => subscribe(text));
      await work.reaches(2);
      await subscribe('a').sees({ text: 'a met partition-full' });
      expect(work.started).toBe(2);
      work.finishAll();
    });

    test("tells the client of a provider's rejection", async () => {
      const { open, logs } = await start(ONE);
      await open('subscription { unguarded { text } }').sees({ error: { ...FULL, compartment: 'backend' } });
      expect(complaints(logs)).toEqual([]);
    });

    test("gives an event's fields whole, within their limit", async () => {
      const { subscribe, publish, work, detail, until } = await start(ONE);
      work.finishAll();
      const { sees } = subscribe('a', 'parts { detail }');
      await publish('a', { parts: [{}, {}, {}, {}, {}] });
      await until('detail', { active: 2, queued: 3 });
      detail.finishAll();
      await sees({ parts: Array.from({ length: 5 }, () => ({ detail: 7 })) });
      expect(detail.peak).toBe(2);
    });

    test.each(['subscription { notes(text: "a") { text } }', '{ work(text: "a") { text } }'])(
      'drops the waiter of a socket that has closed: %s',
      async (query) => {
        const { open, subscribe, work, until, signals } = await start(ONE_AND_A_QUEUE);
        const running = subscribe('first');
        await work.reaches(1);
        const waiting = open(query);
        await until('desk', { queued: 1 });
        await waiting.leave();
        await until('desk', { queued: 0 });
        await running.leave();
        await eventually(() => expect(signals[0]!.aborted).toBe(true));
        work.finishAll();
        await until('desk', { active: 0 });
        expect(work.started).toBe(1);
      },
    );
  });
}
