import { Injectable } from '@nestjs/common';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { BulkheadRegistry, type BulkheadModuleOptions } from 'nestjs-bulkhead';
import { ConnectionBulkhead } from 'nestjs-bulkhead/connections';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { startApp } from '../support/nest.js';
import { available } from '../support/servers/index.mjs';
import { DATABASES, until } from './databases.js';

describe.each(DATABASES)('use inside events, on $name', ({ name, start, createPool, value }) => {
  const isMissing = !available(name as never);
  const nap = name === 'postgres' ? 'SELECT pg_sleep(0.005)' : 'SELECT sleep(0.005)';
  let server: { url: string; stop(): Promise<unknown> };
  beforeAll(async () => {
    if (!isMissing) server = await start();
  });
  afterAll(() => server?.stop());

  async function setUp(size: number, compartments: BulkheadModuleOptions['compartments']) {
    @Injectable()
    class Listener {
      @OnEvent('work', { suppressErrors: false })
      handle(work: () => Promise<unknown>) {
        return work();
      }
    }
    const { app, logs } = await startApp({
      options: { compartments },
      imports: [EventEmitterModule.forRoot()],
      providers: [Listener],
    });
    const pool = createPool(server.url, size);
    onTestFinished(() => pool.end());
    const registry = app.get(BulkheadRegistry);
    const seen = { held: 0, peak: 0, done: 0 };
    const use = (compartment: string, inner?: () => Promise<unknown>) =>
      new ConnectionBulkhead(registry.get(compartment), pool).use(async (connection) => {
        seen.peak = Math.max(seen.peak, ++seen.held);
        await value(connection, nap);
        await inner?.();
        seen.held--;
        seen.done++;
      });
    const emit = (count: number, work: (index: number) => Promise<unknown>) =>
      Promise.all(
        Array.from({ length: count }, (_, index) =>
          app.get(EventEmitter2).emitAsync('work', () => work(index)),
        ),
      );
    const open = (): number => pool.totalCount ?? pool.pool._allConnections.length;
    return { registry, use, emit, seen, logs, open };
  }

  test.skipIf(isMissing)('uses side by side keep to the limit, though their event holds a slot', async () => {
    const { registry, use, emit, seen } = await setUp(20, { db: { maxConcurrentCalls: 3 } });
    await emit(6, () => registry.get('db').execute(() => Promise.all([1, 2, 3, 4, 5].map(() => use('db')))));
    expect(seen).toMatchObject({ done: 30, peak: 3 });
  });

  test.skipIf(isMissing)('uses nested side by side take slots of their own', async () => {
    const { use, emit, seen } = await setUp(20, { db: { maxConcurrentCalls: 3 } });
    await emit(1, () => use('db', () => Promise.all([1, 2, 3, 4, 5, 6].map(() => use('db')))));
    expect(seen).toMatchObject({ done: 7, peak: 3 });
  });

  test.skipIf(isMissing).each([
    { size: 4, limit: 4, depth: 1 },
    { size: 4, limit: 25, depth: 1 },
    { size: 10, limit: 4, depth: 1 },
    { size: 1, limit: 1, depth: 1 },
    { size: 3, limit: 3, depth: 2 },
  ])(
    'nested $depth deep, with a limit of $limit on a pool of $size, all run',
    async ({ size, limit, depth }) => {
      const { use, emit, seen, open } = await setUp(size, { db: { maxConcurrentCalls: limit } });
      const nest = (left: number): Promise<unknown> => use('db', left > 0 ? () => nest(left - 1) : undefined);
      await emit(30, () => nest(depth));
      expect(seen.done).toBe(30 * (depth + 1));
      expect(seen.peak).toBeLessThanOrEqual(Math.min(size, limit) + depth);
      await until(() => open() <= size);
    },
  );

  test.skipIf(isMissing)('uses nested across compartments that overbook a pool all run', async () => {
    const { use, emit, seen, logs } = await setUp(4, {
      a: { maxConcurrentCalls: 4 },
      b: { maxConcurrentCalls: 2 },
    });
    await emit(20, () => use('a', () => Promise.all([use('b'), use('b')])));
    expect(seen).toMatchObject({ done: 60, peak: 5 });
    expect(logs.filter((line) => line.includes('one more is opened'))).toHaveLength(1);
  });

  test.skipIf(isMissing)('a cycle through another compartment does not end inside the pool', async () => {
    const { registry, use, emit, seen } = await setUp(1, {
      db: { maxConcurrentCalls: 1 },
      api: { maxConcurrentCalls: 1 },
    });
    const api = registry.get('api');
    await emit(10, (index) =>
      index % 2 ? api.execute(() => use('db')) : use('db', () => api.execute(() => {})),
    );
    expect(seen.done).toBe(10);
  });
});
