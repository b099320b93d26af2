// Compiles the README's own text, and runs it.
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import ts from 'typescript';
import { expect, it, onTestFinished } from 'vitest';
import { startApp } from '../support/nest.js';

const examples = [...readFileSync('README.md', 'utf8').matchAll(/^```ts\n(.*?)^```/gms)].map(
  ([, code]) => code!,
);
const FOR_ROOT = /BulkheadModule\.forRoot\(.*\)(?=, TerminusModule|;\n$)/s;
const order = { item: 'teapot' };

async function run(source: string) {
  mkdirSync('dist', { recursive: true });
  const folder = mkdtempSync(resolve('dist', 'readme-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const compilerOptions = { module: 'esnext', experimentalDecorators: true, emitDecoratorMetadata: true };
  writeFileSync(join(folder, 'app.js'), ts.transpile(source, compilerOptions as never));
  const { AppModule } = await import(join(folder, 'app.js'));
  const started = await startApp({ options: null, imports: [AppModule] });
  const orders = started.app.get(BulkheadRegistry).get('OrderService');
  /** The example's handler ends at once, so the test holds the slots. Returns what frees them. */
  const hold = async (slots: number, partition?: string) => {
    const permits = await Promise.all(Array.from({ length: slots }, () => orders.acquire({ partition })));
    return () => permits.forEach((permit) => permit.release());
  };
  const place = (headers = {}) => started.send('POST /orders', { body: order, headers });
  return { ...started, hold, place };
}

it('the first example places an order, falls back when full, and keeps answering health', async () => {
  const { place, hold, send } = await run(examples[0]!);
  expect(await place()).toMatchObject({ status: 201, body: { status: 'placed', order } });

  const release = await hold(150);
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
  release();
  expect((await place()).status).toBe(201);
});

it('the tenants example refuses a tenant over its share, and serves the others', async () => {
  const tenants = FOR_ROOT.exec(examples.find((code) => code.includes('partitions'))!)![0];
  const { place, hold, send } = await run(examples[0]!.replace(FOR_ROOT, () => tenants));
  const release = await hold(50, 'noisy');
  expect(await place({ 'x-tenant': 'noisy' })).toMatchObject({
    status: 429,
    body: { status: 'busy', order },
    headers: { 'retry-after': '1' },
  });
  expect((await place({ 'x-tenant': 'quiet' })).status).toBe(201);
  expect((await place()).status).toBe(201);
  expect((await send('GET /health')).status).toBe(200);
  release();
});
