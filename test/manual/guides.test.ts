// Each test is named after a guide, runs its first example, and asserts what the guide says of it.
import { Controller, Get, type INestApplication } from '@nestjs/common';
import { EventEmitter2, EventEmitterModule } from '@nestjs/event-emitter';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import { expect, it, onTestFinished } from 'vitest';
import { eventually, startApp, Work } from '../support/nest.js';
import { available, startRedis } from '../support/servers/index.mjs';
import { runExample, serve, times } from './example.js';

/** A route whose calls the test holds open. */
function heldRoute() {
  const work = new Work();
  @Controller()
  class Held {
    @Get('work')
    get() {
      return work.run();
    }
  }
  onTestFinished(() => work.finishAll());
  return { work, controllers: [Held] };
}

const signIn = (app: INestApplication) =>
  app.use((request: any, _response: unknown, next: () => void) => {
    request.user = JSON.parse(request.headers.user ?? 'null');
    next();
  });
const as = (user: object) => ({ headers: { user: JSON.stringify(user) } });

it('protect-a-route: the 151st order is refused, and readers keep 50 slots', async () => {
  const work = new Work();
  const { AppModule } = await runExample('docs/guides/protect-a-route.md', {
    declared: { query: () => work.run() },
  });
  const { send } = await startApp({ options: null, imports: [AppModule] });
  const orders = times(150, () => send('POST /orders'));
  await work.reaches(150);
  expect(await send('POST /orders')).toMatchObject({ status: 503, headers: { 'retry-after': '1' } });
  const reads = times(50, () => send('GET /orders'));
  await work.reaches(200);
  work.finishAll();
  expect((await Promise.all([...orders, ...reads])).filter(({ status }) => status >= 300)).toEqual([]);
});

it('slow-dependency: 30 calls hang, their sockets are closed, and the breaker opens', async () => {
  const seen = { opened: 0, closed: 0 };
  const url = await serve((_request, response) => {
    seen.opened++;
    response.on('close', () => seen.closed++);
  });
  const { Payments } = await runExample('docs/guides/slow-dependency.md', { env: { PAYMENTS_URL: url } });
  const { app, status, until } = await startApp({ providers: [Payments] });
  const charge = () => app.get(Payments).charge({ id: 1 });
  const hung = times(30, () => charge().catch((error: any) => error.getStatus()));
  expect(await charge()).toEqual({ status: 'pending' });
  expect(await Promise.all(hung)).toEqual(times(30, () => 504));
  await until('payment', { active: 0 });
  expect(await charge()).toEqual({ status: 'pending' });
  expect(status('payment').rejectedBy).toEqual({ full: 1, 'circuit-open': 1 });
  await eventually(() => expect(seen).toEqual({ opened: 30, closed: 30 }));
});

it('cpu-heavy-route: only the flooded route is refused', async () => {
  const { AppModule } = await runExample('docs/guides/cpu-heavy-route.md');
  const { send } = await startApp({ options: null, imports: [AppModule] });
  const light = new Set<number>();
  let refusal: unknown;
  const flood = async () => {
    while (!refusal) {
      const { status, body } = await send('GET /heavy');
      if (status === 503) refusal = body;
    }
  };
  const visit = async () => {
    while (!refusal) light.add((await send('GET /light')).status);
  };
  await Promise.all([...times(60, flood), visit()]);
  expect(refusal).toMatchObject({ compartment: 'GET /heavy', reason: 'event-loop-busy' });
  expect([...light]).toEqual([200]);
});

it('cpu-heavy-route: the work runs on a thread', async () => {
  const worker = `import { isMainThread } from 'node:worker_threads';
    export default (amounts) => ({ amounts, isMainThread });`;
  const { AppModule } = await runExample('docs/guides/cpu-heavy-route.md', {
    index: 1,
    files: { 'sales.worker.js': worker },
  });
  const { send } = await startApp({ options: null, imports: [AppModule] });
  expect((await send('GET /reports')).body).toEqual({ amounts: [120, 80, 45], isMainThread: false });
});

it('noisy-tenant: its eleventh call gets a 429, others are served, and on-call gets in when all hang', async () => {
  const { bulkheads } = await runExample('docs/guides/noisy-tenant.md');
  const { work, controllers } = heldRoute();
  const { send } = await startApp({ options: null, imports: [bulkheads], controllers, configure: signIn });
  const held = times(10, () => send('GET /work', as({ tenant: 'noisy' })));
  await work.reaches(10);
  expect((await send('GET /work', as({ tenant: 'noisy' }))).status).toBe(429);
  held.push(...times(88, (index) => send('GET /work', as({ tenant: `quiet-${index}` }))));
  await work.reaches(98);
  expect((await send('GET /work', as({ tenant: 'late' }))).status).toBe(503);
  held.push(send('GET /work', as({ tenant: 'staff', isOnCall: true })));
  await work.reaches(99);
  work.finishAll();
  await Promise.all(held);
});

it('rate-limit: the real cost is charged, and a call that cannot wait for the refill is refused', async () => {
  let calls = 0;
  const { bulkheads, Assistant } = await runExample('docs/guides/rate-limit.md', {
    declared: { complete: async () => ({ text: `answer ${++calls}`, tokensUsed: 75_000 }) },
  });
  const { app } = await startApp({ options: null, imports: [bulkheads], providers: [Assistant] });
  const ask = () => app.get(Assistant).ask('Why?');
  expect([await ask(), await ask()]).toEqual(['answer 1', 'answer 2']);
  const refusal = await ask().catch((error: unknown) => error);
  expect(refusal).toMatchObject({ reason: 'quota-exhausted', waitedMs: 0 });
  expect(refusal.retryAfterMs).toBeGreaterThan(10_000);
  expect(calls).toBe(2);
});

it('background-work: every event runs, five at a time', async () => {
  const work = new Work();
  const { Receipts } = await runExample('docs/guides/background-work.md', {
    declared: { sendReceipt: () => work.run() },
  });
  const { app } = await startApp({ imports: [EventEmitterModule.forRoot()], providers: [Receipts] });
  times(40, (id) => app.get(EventEmitter2).emit('order.placed', { id }));
  await work.reaches(5);
  work.finishAll();
  await eventually(() => expect(work).toMatchObject({ started: 40, peak: 5 }));
});

it('roll-out: every call is admitted, and the excess is counted', async () => {
  const { bulkheads } = await runExample('docs/guides/roll-out.md');
  const { work, controllers } = heldRoute();
  const { send, status } = await startApp({ options: null, imports: [bulkheads], controllers });
  const held = times(30, () => send('GET /work'));
  await work.reaches(30);
  expect(status('GET /work')).toMatchObject({ wouldReject: 5, totals: { rejected: 0 } });
  work.finishAll();
  await Promise.all(held);
});

it.runIf(available('redis'))('replicas: two applications share one limit', async () => {
  const server = await startRedis();
  onTestFinished(() => server.stop());
  const replica = async () => {
    const { bulkheads, redis } = await runExample('docs/guides/replicas.md', {
      env: { REDIS_URL: server.url },
    });
    onTestFinished(() => redis.disconnect());
    const { app } = await startApp({ options: null, imports: [bulkheads] });
    return app.get(BulkheadRegistry).get('model');
  };
  const [first, second] = [await replica(), await replica()];
  const permit = await first.acquire({ weight: 50 });
  await expect(second.acquire()).rejects.toMatchObject({ reason: 'cluster-full' });
  permit.release();
});
