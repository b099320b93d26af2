import { BulkheadRegistry } from 'nestjs-bulkhead';
import { expect, it } from 'vitest';
import { startApp } from '../support/nest.js';
import { runExample } from './example.js';

it('the README places an order and falls back when full, and getting started shows it in health', async () => {
  const { AppModule } = await runExample('README.md');
  const { HealthModule } = await runExample('docs/getting-started.md');
  const { app, send } = await startApp({ options: null, imports: [AppModule, HealthModule] });
  const order = { item: 'teapot' };
  const place = () => send('POST /orders', { body: order });
  expect(await place()).toMatchObject({ status: 201, body: { status: 'placed', order } });

  // The example's handler ends at once, so the test holds the slots.
  const permit = await app.get(BulkheadRegistry).get('OrderService').acquire({ weight: 150 });
  expect(await place()).toMatchObject({
    status: 503,
    body: { status: 'busy', order },
    headers: { 'retry-after': '1' },
  });
  const health = await send('GET /health');
  expect(health.status).toBe(200);
  expect(health.body.info.bulkheads).toMatchObject({
    compartments: { OrderService: { limit: 150, active: 150, totals: { rejected: 1 } } },
    eventLoop: { utilization: expect.any(Number) },
  });
  permit.release();
  expect((await place()).status).toBe(201);
});
