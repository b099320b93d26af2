// The built sample app, in a process of its own.
import { ClientProxyFactory, Transport } from '@nestjs/microservices';
import { Redis } from 'ioredis';
import pg from 'pg';
import { firstValueFrom } from 'rxjs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { startShop } from '../../sample-app/demo/shop.mjs';
import { eventually, send } from '../support/nest.js';
import { freePort } from '../support/ports.mjs';
import { available, startPostgres, startRedis } from '../support/servers/index.mjs';

async function openShop(env = {}) {
  const shop = await startShop({ PAYMENT_LATENCY_MS: 3_600_000, ...env });
  onTestFinished(() => shop.stop().then(() => {}));
  const ask = (route: string, extra?) => send(Number(new URL(shop.url).port), route, extra);
  const compartments = async () => (await ask('GET /health')).body.info.bulkheads.compartments;
  return { ...shop, ask, compartments };
}

describe('the sample app', { timeout: 60_000 }, () => {
  it('serves every route and its message handler, and stops on SIGTERM', async () => {
    const port = await freePort();
    const { ask, stop, compartments } = await openShop({ MESSAGE_PORT: port, PAYMENT_LATENCY_MS: 1 });
    const placed = await ask('POST /orders', { body: { item: 'green tea', quantity: 2 } });
    expect(placed).toMatchObject({ status: 201, body: { item: 'green tea', status: 'placed' } });
    expect((await ask(`GET /orders/${placed.body.id}`)).body).toEqual(placed.body);
    expect((await ask('GET /orders/999')).status).toBe(404);
    expect((await ask('POST /orders', { body: {} })).status).toBe(400);
    expect((await ask('POST /orders/1/payment')).body).toEqual({ orderId: '1', status: 'paid' });
    expect((await ask('GET /search?q=coffee')).body).toEqual(['coffee beans']);
    expect((await ask('GET /invoices', { headers: { 'x-tenant': 'acme' } })).body).toMatchObject([
      { tenant: 'acme' },
    ]);
    expect((await ask('GET /invoices/export')).body).toMatch(/^number,cents\n0,4200\n/);
    expect((await ask('GET /ops/billing')).status).toBe(200);
    expect((await ask('GET /reports/sales')).status).toBe(200);

    const warehouse = ClientProxyFactory.create({
      transport: Transport.TCP,
      options: { host: '127.0.0.1', port },
    });
    expect(await firstValueFrom(warehouse.send('order.find', placed.body.id))).toEqual(placed.body);
    await warehouse.close();

    expect(await compartments()).toMatchObject({
      OrderService: { limit: 150, totals: { admitted: 1 } },
      warehouse: { totals: { admitted: 1 } },
      reports: { totals: { admitted: 1 } },
    });
    expect(await stop('SIGTERM')).toEqual([null, 'SIGTERM']);
  });

  it('answers "payment pending" while payment hangs, and search does not notice', async () => {
    const { ask, compartments } = await openShop();
    for (let call = 0; call < 100; call++) void ask('POST /orders/1/payment');
    await eventually(async () =>
      expect((await compartments()).payment.totals).toMatchObject({ admitted: 30, rejected: 70 }),
    );
    expect((await ask('POST /orders/1/payment')).body.message).toBe('payment pending');
    expect((await ask('GET /search?q=teapot')).body).toEqual(['teapot']);
  });

  it('cuts off a dead webhook host and pauses a throttled one, and delivers to the third', async () => {
    const { ask } = await openShop();
    const ship = async () => (await ask('POST /orders/1/shipment')).body;
    expect(await ship()).toEqual({ warehouse: 200, broken: 500, throttled: 429 });
    expect(await ship()).toMatchObject({ throttled: 'partition-paused' });
    for (let order = 0; order < 3; order++) await ship();
    expect(await ship()).toMatchObject({ warehouse: 200, broken: 'partition-circuit-open' });
  });

  it("streams the model's answers within each plan, and frees the slot of a reader who leaves", async () => {
    const { url, ask, compartments } = await openShop();
    const burst = async (headers) => {
      const read = async () => {
        const lines = (await (await fetch(`${url}/assistant`, { headers })).text()).trim().split('\n');
        return lines
          .map((line) => JSON.parse(line))
          .map(({ delta, reason }) => reason ?? delta.text)
          .join('');
      };
      return (await Promise.all(Array.from({ length: 6 }, read))).sort();
    };
    const answer = 'Try the green tea.';
    expect(await burst({ 'x-tenant': 'big', 'x-plan': 'pro' })).toEqual(Array(6).fill(answer));
    expect(await burst({ 'x-tenant': 'small' })).toEqual([
      answer,
      answer,
      ...Array(4).fill('partition-full'),
    ]);
    await (await fetch(`${url}/assistant`)).body.cancel();
    await eventually(async () => expect((await compartments()).model.active).toBe(0));
    expect((await ask('GET /metrics')).body).toMatch(/compartment="model",reason="partition-full"} 4/);
  });

  it('holds back a flood of daily reports alone, and names it in health', async () => {
    const { ask, compartments } = await openShop();
    const { body: order } = await ask('POST /orders', { body: { item: 'teapot' } });
    const reports = new Set();
    let isFlooding = true;
    const flood = Array.from({ length: 150 }, async () => {
      // oxlint-disable-next-line no-unmodified-loop-condition -- The test ends the flood below.
      while (isFlooding)
        reports.add(await ask('GET /reports/tomorrow').then(({ status, body }) => body?.reason ?? status));
    });
    onTestFinished(() => void (isFlooding = false));
    await eventually(() => expect(reports).toContain('event-loop-busy'));
    for (let read = 0; read < 5; read++) expect((await ask(`GET /orders/${order.id}`)).status).toBe(200);
    await eventually(async () => expect((await compartments())['daily-report'].cpu.paced).toBe(true));
    isFlooding = false;
    await Promise.all(flood);
    expect(reports).toContain(200);
  });

  it.skipIf(!available('redis'))(
    'keeps one payment limit over two copies when REDIS_URL is set',
    async () => {
      const redis = await startRedis();
      onTestFinished(() => redis.stop());
      const shops = [await openShop({ REDIS_URL: redis.url }), await openShop({ REDIS_URL: redis.url })];
      for (const { ask } of shops) for (let call = 0; call < 25; call++) void ask('POST /orders/1/payment');
      await eventually(async () => {
        const [a, b] = await Promise.all(
          shops.map(async ({ compartments }) => (await compartments()).payment.totals),
        );
        expect([a.admitted + b.admitted, a.rejected + b.rejected]).toEqual([30, 20]);
      });
      const client = new Redis(redis.url);
      expect(await client.dbsize()).toBeGreaterThan(0);
      client.disconnect();
    },
  );

  it.skipIf(!available('postgres'))('keeps its orders in PostgreSQL when DATABASE_URL is set', async () => {
    const postgres = await startPostgres();
    onTestFinished(() => postgres.stop());
    const { ask, compartments } = await openShop({ DATABASE_URL: postgres.url });
    const placed = await ask('POST /orders', { body: { item: "o'long" } });
    expect((await ask(`GET /orders/${placed.body.id}`)).body).toEqual({
      id: '1',
      item: "o'long",
      quantity: 1,
      status: 'placed',
    });
    expect((await ask('GET /orders/x')).status).toBe(404);
    expect((await compartments())['database-writes'].totals.admitted).toBe(1);
    const client = new pg.Client(postgres.url);
    await client.connect();
    expect((await client.query('SELECT item FROM orders')).rows).toEqual([{ item: "o'long" }]);
    await client.end();
  });
});
