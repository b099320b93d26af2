import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Get, Injectable, Scope } from '@nestjs/common';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { Cron, ScheduleModule, SchedulerRegistry, Timeout } from '@nestjs/schedule';
import fc from 'fast-check';
import { Bulkhead, BulkheadRegistry } from 'nestjs-bulkhead';
import { describe, expect, test } from 'vitest';
import { eventually, startApp, Work, type Setup } from '../../support/nest.js';
import { about, range, Tally, tenantsIn } from './support.js';

async function start(setup: Setup) {
  const started = await startApp({
    imports: [EventEmitterModule.forRoot(), ScheduleModule.forRoot()],
    ...setup,
  });
  return { ...started, emitter: started.app.get(EventEmitter2), registry: started.app.get(BulkheadRegistry) };
}

const limit = (maxConcurrentCalls: number, more = {}) => ({
  compartments: { desk: { maxConcurrentCalls, ...more } },
});

describe('@OnEvent', () => {
  test.each([
    ['a listener', {}, Scope.DEFAULT],
    ['a listener with async: true', { async: true }, Scope.DEFAULT],
    ['a request-scoped listener', {}, Scope.REQUEST],
  ])('%s runs all of 200 events, 25 at a time', async (_name, options, scope) => {
    const work = new Work();
    @Injectable({ scope })
    class Listener {
      @OnEvent('work', options)
      @Bulkhead()
      handle() {
        return work.run();
      }
    }
    const { emitter, until } = await start({ providers: [Listener] });
    for (const id of range(200)) emitter.emit('work', { id });
    await until('Listener.handle', { active: 25, queued: 175 });
    work.finishAll();
    await eventually(() => expect(work).toMatchObject({ started: 200, peak: 25 }));
  });

  test('the providers of a listener with no bulkhead wait, and so does emitAsync', async () => {
    const tally = new Tally();
    @Injectable()
    class Desk {
      @Bulkhead('desk')
      async work(id: number) {
        return tally.run(id);
      }
    }
    @Injectable()
    class Listener {
      constructor(private readonly desk: Desk) {}
      @OnEvent('work')
      async handle(id: number) {
        await sleep(1);
        return this.desk.work(id);
      }
    }
    const { emitter } = await start({ options: limit(3), providers: [Desk, Listener] });
    const results = await Promise.all(range(50).map((id) => emitter.emitAsync('work', id)));
    expect([results.flat(), tally.peak]).toEqual([range(50), 3]);
  });

  test('a synchronous listener runs; a fallback sheds; a direct call is refused', async () => {
    const seen: unknown[] = [];
    @Injectable()
    class Listener {
      @OnEvent('kept')
      @Bulkhead('desk')
      keep(id: number): void {
        seen.push(id);
      }
      @Bulkhead({ name: 'desk', fallback: () => seen.push('shed') })
      @OnEvent('spare')
      async spare() {}
    }
    const { app, emitter, registry } = await start({ options: limit(1), providers: [Listener] });
    const permit = await registry.get('desk').acquire();
    emitter.emit('kept', 1);
    await emitter.emitAsync('spare');
    await expect(async () => app.get(Listener).keep(2)).rejects.toMatchObject({ reason: 'full' });
    permit.release();
    await eventually(() => expect(seen).toEqual(['shed', 1]));
  });

  test('emitAsync shares the slot of the event that awaits it; emit takes only the tenant', async () => {
    const tally = new Tally();
    @Injectable()
    class Listener {
      constructor(private readonly emitter: EventEmitter2) {}
      @OnEvent('outer')
      @Bulkhead({ name: 'desk', classify: () => ({ partition: 'acme' }) })
      async outer() {
        await this.emitter.emitAsync('inner', 'awaited');
        for (const id of range(20)) this.emitter.emit('inner', id);
      }
      @OnEvent('inner')
      @Bulkhead('desk')
      async inner(id: unknown) {
        await tally.run(id);
      }
    }
    const { app, emitter } = await start({ options: limit(1), providers: [Listener] });
    const tenants = tenantsIn(app, 'desk');
    await emitter.emitAsync('outer');
    await eventually(() => expect(tally.ids).toEqual(['awaited', ...range(20)]));
    expect([tally.peak, new Set(tenants)]).toEqual([1, new Set(['acme'])]);
  });

  test('a listener can emit itself for ever', async () => {
    let count = 0;
    @Injectable()
    class Listener {
      constructor(
        private readonly emitter: EventEmitter2,
        private readonly registry: BulkheadRegistry,
      ) {}
      @OnEvent('tick')
      async tick() {
        await Promise.resolve();
        if (++count < 20_000) this.emitter.emit('tick');
        else await this.registry.get('desk').execute(() => {});
      }
    }
    const { app, emitter, registry } = await start({ options: limit(1), providers: [Listener] });
    const tenants = tenantsIn(app, 'desk');
    await registry.create('outer').execute(() => emitter.emit('tick'), { partition: 'acme' });
    await eventually(() => expect(tenants).toEqual(['acme']));
  });

  test.each(['inner', 'relay'])('a request awaits %s no longer than it could wait', async (event) => {
    const ran: string[] = [];
    @Controller()
    class Shop {
      constructor(private readonly emitter: EventEmitter2) {}
      @Get()
      async order() {
        return this.emitter.emitAsync(event);
      }
      @OnEvent('relay', { suppressErrors: false })
      async relay() {
        return (await this.emitter.emitAsync('inner'))[0];
      }
      @OnEvent('inner', { suppressErrors: false })
      @Bulkhead('desk')
      async inner() {
        if (ran.push('inner') === 1) throw new Error('late');
        return sleep(400, 'slow');
      }
    }
    const { send, registry, logs, until } = await start({
      options: limit(1, { maxWaitDuration: 300 }),
      controllers: [Shop],
    });
    const first = await registry.get('desk').acquire();
    expect([(await send('GET /')).body, ran]).toEqual([[null], []]);
    first.release();
    await eventually(() => expect(about(logs, 'stopped waiting')).toHaveLength(1));

    // Once the listener runs, the request waits for it as for any work.
    const second = await registry.get('desk').acquire();
    const answer = send('GET /');
    await until('desk', { queued: 1 });
    second.release();
    expect((await answer).body).toEqual(['slow']);
  });

  test.each<[string, () => any]>([
    ['throws', () => JSON.parse('{')],
    ['returns text', () => 'acme'],
    ['rejects', () => Promise.reject(new Error('no'))],
    ['returns an unknown key', () => ({ tenant: 'acme' })],
    ['returns a bad priority', () => ({ priority: 'high' })],
    ['returns a bad key', () => ({ partition: {} })],
  ])('events run in the shared partition if classify %s', async (_name, classify) => {
    const tally = new Tally();
    @Injectable()
    class Listener {
      @OnEvent('work')
      @Bulkhead({ name: 'desk', classify })
      async handle(id: number) {
        await tally.run(id);
      }
    }
    const { app, emitter, logs } = await start({ options: limit(2), providers: [Listener] });
    const tenants = tenantsIn(app, 'desk');
    await Promise.all(range(10).map((id) => emitter.emitAsync('work', id)));
    expect([tally.ids.length, new Set(tenants)]).toEqual([10, new Set([undefined])]);
    expect(about(logs, 'shared partition')).toHaveLength(1);
  });

  test('an event runs though the classify of the request that emitted it is wrong', async () => {
    @Controller()
    class Shop {
      constructor(private readonly emitter: EventEmitter2) {}
      @Get()
      order() {
        return this.emitter.emitAsync('work');
      }
      @OnEvent('work')
      @Bulkhead()
      async handle() {
        return 'ran';
      }
    }
    const { send } = await start({
      options: { classify: () => ({ tenant: 'acme' }) as never },
      controllers: [Shop],
    });
    expect((await send('GET /')).body).toEqual(['ran']);
  });

  test('an event that is too large runs, also if it has a fallback', async () => {
    @Injectable()
    class Listener {
      @OnEvent('work')
      @Bulkhead({ name: 'desk', classify: () => ({ weight: 9 }), fallback: () => 'shed' })
      async handle() {
        return 'ran';
      }
    }
    const { emitter } = await start({ options: limit(2), providers: [Listener] });
    expect(await emitter.emitAsync('work')).toEqual(['ran']);
  });

  test('nested events never hang, and each runs once', async () => {
    const NAMES = ['a', 'b', 'c', 'none'];
    interface Node {
      name: string;
      awaited: boolean;
      together: boolean;
      children: Node[];
    }
    const nodes = (depth: number): fc.Arbitrary<Node[]> =>
      depth === 0
        ? fc.constant([])
        : fc.array(
            fc.record({
              name: fc.constantFrom(...NAMES),
              awaited: fc.boolean(),
              together: fc.boolean(),
              children: nodes(depth - 1),
            }),
            { maxLength: depth === 3 ? 6 : 2 },
          );
    const compartment = fc.record({
      maxConcurrentCalls: fc.integer({ min: 1, max: 2 }),
      parent: fc.constantFrom('top', undefined),
    });
    const compartments = fc.record({
      a: compartment,
      b: compartment,
      c: compartment,
      top: fc.record({ maxConcurrentCalls: fc.integer({ min: 2, max: 3 }) }),
    });
    const all = (list: Node[]): Node[] => list.flatMap((node) => [node, ...all(node.children)]);
    let ran: Node[] = [];
    @Injectable()
    class Listener {
      constructor(private readonly emitter: EventEmitter2) {}
      @OnEvent('a') @Bulkhead('a') a(node: Node) {
        return this.none(node);
      }
      @OnEvent('b') @Bulkhead('b') b(node: Node) {
        return this.none(node);
      }
      @OnEvent('c') @Bulkhead('c') c(node: Node) {
        return this.none(node);
      }
      @OnEvent('none') async none(node: Node) {
        await sleep(0);
        const send = async (child: Node) =>
          child.awaited ? this.emitter.emitAsync(child.name, child) : this.emitter.emit(child.name, child);
        if (node.together) await Promise.all(node.children.map(send));
        else for (const child of node.children) await send(child);
        ran.push(node);
      }
    }
    await fc.assert(
      fc.asyncProperty(compartments, nodes(3), async (compartments, roots) => {
        ran = [];
        const { app, emitter, registry } = await start({ options: { compartments }, providers: [Listener] });
        for (const root of roots) emitter.emit(root.name, root);
        await eventually(() => expect(ran).toHaveLength(all(roots).length));
        expect(new Set(ran).size).toBe(ran.length);
        await eventually(() =>
          expect(Object.values(registry.status()).filter(({ active }) => active)).toEqual([]),
        );
        await app.close();
      }),
      { seed: 11, numRuns: 40, endOnFailure: true },
    );
  });
});

describe('scheduled methods', () => {
  test('@Cron skips its turn, while its providers and @Timeout wait', async () => {
    const tally = new Tally();
    @Injectable()
    class Jobs {
      @Bulkhead('desk')
      async work(id: unknown) {
        await tally.run(id);
      }
      @Cron('0 0 1 1 *', { name: 'yearly' })
      @Bulkhead({ name: 'cron', maxConcurrentCalls: 1 })
      async report() {
        await this.work('cron');
      }
      @Timeout(0)
      @Bulkhead('desk')
      async once() {
        await tally.run('timeout');
      }
    }
    const { app, registry, until, status } = await start({ options: limit(0), providers: [Jobs] });
    const cron = app.get(SchedulerRegistry).getCronJob('yearly');
    void cron.fireOnTick();
    void cron.fireOnTick();
    await until('desk', { queued: 2 });
    expect(status('cron')).toMatchObject({ active: 1, queued: 0, totals: { rejected: 1 } });
    registry.get('desk').resize({ maxConcurrentCalls: 1 });
    await eventually(() => expect(new Set(tally.ids)).toEqual(new Set(['cron', 'timeout'])));
  });
});
