import { BulkheadRegistry } from 'nestjs-bulkhead';
import { ConnectionBulkhead } from 'nestjs-bulkhead/connections';
import type pg from 'pg';
import { DataSource } from 'typeorm';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { available, startPostgres } from '../support/servers/index.mjs';
import { postgresPool, until } from './databases.js';

describe.skipIf(!available('postgres'))('20 PostgreSQL connections, as pg_stat_activity sees them', () => {
  let server: Awaited<ReturnType<typeof startPostgres>>;
  let admin: pg.Pool;

  beforeAll(async () => {
    server = await startPostgres();
    admin = postgresPool(server.url, 1);
  });

  afterAll(async () => {
    await admin?.end();
    await server?.stop();
  });

  const BLOCKED = 'SELECT pg_advisory_xact_lock_shared(1)';

  async function running(prefix: string): Promise<number> {
    const sql = `SELECT count(*)::int FROM pg_stat_activity WHERE state = 'active' AND starts_with(query, $1)`;
    return (await admin.query(sql, [prefix])).rows[0].count;
  }

  function createPool() {
    const pool = postgresPool(server.url, 20);
    onTestFinished(() => pool.end());
    return pool;
  }

  function createRegistry(reports = {}) {
    return new BulkheadRegistry({
      compartments: {
        database: { maxConcurrentCalls: 20 },
        checkout: { parent: 'database', maxConcurrentCalls: 20, reservedCalls: 8 },
        reports: { parent: 'database', maxConcurrentCalls: 20, maxWaitDuration: '1m', ...reports },
      },
    });
  }

  it.each([
    ['', {}],
    [', even when every caller times out', { maxCallDuration: 30 }],
  ])('hold a flood of pg_sleep to its share while the other compartment succeeds%s', async (_, options) => {
    const [pool, registry] = [createPool(), createRegistry(options)];
    const reports = new ConnectionBulkhead(registry.get('reports'), pool);
    const checkout = new ConnectionBulkhead(registry.get('checkout'), pool);

    const counts: number[] = [];
    let flooding = true;
    async function flood() {
      while (flooding) await reports.use((client) => client.query('SELECT pg_sleep(0.2)')).catch(() => {});
    }
    const floods = Array.from({ length: 100 }, flood);
    const eight = [1, 2, 3, 4, 5, 6, 7, 8];
    try {
      await until(async () => {
        const results = eight.map((id) =>
          checkout.use((client) => client.query('SELECT $1::int AS id', [id])),
        );
        counts.push(await running('SELECT pg_sleep'));
        expect((await Promise.all(results)).map(({ rows }) => rows[0].id)).toEqual(eight);
        return counts.includes(12) && registry.get('reports').status().totals.admitted >= 60;
      });
    } finally {
      flooding = false;
      await registry.close();
      await Promise.all(floods);
    }
    expect(Math.max(...counts)).toBe(12);
  });

  it('hold one tenant to its share', async () => {
    const registry = createRegistry({ partitions: { maxConcurrentCalls: 3 } });
    const reports = new ConnectionBulkhead(registry.get('reports'), createPool());
    await admin.query('SELECT pg_advisory_lock(1)');
    const noisy = Array.from({ length: 30 }, () =>
      reports.use((client) => client.query(BLOCKED), { partition: 'noisy' }),
    );
    await until(async () => (await running(BLOCKED)) >= 3);
    await reports.use((client) => client.query('SELECT 1'), { partition: 'quiet' });
    const count = await running(BLOCKED);
    await admin.query('SELECT pg_advisory_unlock_all()');
    await Promise.all(noisy);
    expect(count).toBe(3);
  });

  it("are shared out in TypeORM's pool by the recipe in the docs", async () => {
    const dataSource = await new DataSource({ type: 'postgres', url: server.url, poolSize: 20 }).initialize();
    onTestFinished(() => dataSource.destroy());
    const registry = createRegistry();
    const inCompartment = (name: string, sql: string) =>
      registry.get(name).execute(() =>
        dataSource.transaction(async (manager) => {
          await manager.query('SELECT 1');
          return manager.query(sql);
        }),
      );

    await admin.query('SELECT pg_advisory_lock(1)');
    const flood = Array.from({ length: 50 }, () => inCompartment('reports', BLOCKED));
    await until(async () => (await running(BLOCKED)) >= 12);
    const orders = await Promise.all(
      Array.from({ length: 8 }, () => inCompartment('checkout', 'SELECT 1 AS id')),
    );
    const count = await running(BLOCKED);
    await admin.query('SELECT pg_advisory_unlock_all()');
    await Promise.all(flood);
    expect(orders).toEqual(Array.from({ length: 8 }, () => [{ id: 1 }]));
    expect(count).toBe(12);
  });
});
