// Each test is named after a guide, runs its first example, and asserts what the guide says of it.
import { readFileSync } from 'node:fs';
import { Controller, Get, type INestApplication } from '@nestjs/common';
import { EventEmitter2, EventEmitterModule } from '@nestjs/event-emitter';
import { BulkheadRegistry, type BulkheadFullException } from 'nestjs-bulkhead';
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { eventually, startApp, Work, type Setup } from '../support/nest.js';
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

it('plans: pro runs 20 at once, and others 2 at once and 60 an hour', async () => {
  const { bulkheads } = await runExample('docs/guides/plans.md');
  const { work, controllers } = heldRoute();
  const { send } = await startApp({ options: null, imports: [bulkheads], controllers, configure: signIn });
  const free = () => send('GET /work', as({ tenant: 'small' }));
  const pro = () => send('GET /work', as({ tenant: 'large', plan: 'pro' }));
  const held = [...times(2, free), ...times(20, pro)];
  await work.reaches(22);
  for (const call of [free, pro])
    expect(await call()).toMatchObject({ status: 429, body: { reason: 'partition-full' } });
  work.finishAll();
  await Promise.all(held);

  for (let calls = 2; calls < 60; calls++) expect((await free()).status).toBe(200);
  expect(await free()).toMatchObject({ status: 429, body: { reason: 'partition-quota-exhausted' } });
  expect((await send('GET /work', as({ tenant: 'small', plan: 'pro' }))).status).toBe(200);
});

it('webhooks: a dead host and a busy one are left alone, and a healthy one is served', async () => {
  const dead = await serve((_request, response) => response.writeHead(500).end());
  const busy = await serve((_request, response) => response.writeHead(429, { 'retry-after': '30' }).end());
  const healthy = await serve((_request, response) => response.end());
  const { Webhooks } = await runExample('docs/guides/webhooks.md');
  const { app } = await startApp({ providers: [Webhooks] });
  const send = (url: string) =>
    app
      .get(Webhooks)
      .send(url, { id: 1 })
      .then(
        ({ status }: Response) => status,
        ({ reason }: BulkheadFullException) => reason,
      );
  for (let calls = 0; calls < 20; calls++) expect(await send(dead)).toBe(500);
  expect(await send(dead)).toBe('partition-circuit-open');
  expect([await send(busy), await send(busy)]).toEqual([429, 'partition-paused']);
  expect(await Promise.all(times(5, () => send(healthy)))).toEqual([200, 200, 200, 200, 'partition-full']);
});

it('model-stream: ten streams stay open, leaving one frees its slot, and a 429 pauses every caller', async () => {
  let requests = 0;
  const url = await serve((_request, response) => {
    if (++requests > 10) return void response.writeHead(429, { 'retry-after': '30' }).end();
    response.writeHead(200, { 'content-type': 'text/event-stream' }).write('data: {"id":"first"}\n\n');
  });
  const { Chat } = await runExample('docs/guides/model-stream.md', {
    env: { OPENAI_BASE_URL: url, OPENAI_API_KEY: 'test' },
  });
  const { app, until } = await startApp({ providers: [Chat] });
  const ask = () => app.get(Chat).ask('Why?');
  const streams = await Promise.all(times(10, ask));
  await expect(ask()).rejects.toMatchObject({ reason: 'full' });
  for await (const chunk of streams[0]) {
    expect(chunk).toEqual({ id: 'first' });
    break;
  }
  await until('model', { active: 9 });
  await expect(ask()).rejects.toMatchObject({ status: 429 });
  await expect(ask()).rejects.toMatchObject({ reason: 'paused' });
  expect(requests).toBe(11);
});

it('deadlines: a waiter gets a 504 and never runs, and running calls keep their results', async () => {
  const work = new Work();
  const { Prices, QuotesController } = await runExample('docs/guides/deadlines.md', {
    declared: { askSupplier: () => work.run(7) },
  });
  const { send } = await startApp({ providers: [Prices], controllers: [QuotesController] });
  const running = times(5, () => send('GET /quote'));
  await work.reaches(5);
  expect(await send('GET /quote')).toMatchObject({ status: 504, body: { reason: 'deadline-exceeded' } });
  work.finishAll();
  expect(await Promise.all(running)).toMatchObject(times(5, () => ({ status: 200, body: { price: 7 } })));
  expect(work.started).toBe(5);
});

it('prometheus: the route shows each compartment', async () => {
  const { MetricsController } = await runExample('docs/guides/prometheus.md');
  const options = { compartments: { payment: { maxConcurrentCalls: 30 } } };
  const { send } = await startApp({ options, controllers: [MetricsController] });
  expect((await send('GET /metrics')).body).toContain('bulkhead_limit{compartment="payment"} 30');
});

it('testing: the test that it shows passes', async () => {
  const tests: (() => Promise<void>)[] = [];
  const declared = { expect, it: (_name: string, test: () => Promise<void>) => tests.push(test) };
  await runExample('docs/guides/testing.md', { declared });
  expect(tests).toHaveLength(1);
  await tests[0]!();
});

describe.runIf(available('redis'))('with Redis', () => {
  let server: Awaited<ReturnType<typeof startRedis>>;
  beforeAll(async () => {
    server = await startRedis();
    return () => server.stop();
  });

  async function startReplica(page: string, setup: Setup = {}, env = {}) {
    const { redis, bulkheads, AppModule } = await runExample(page, {
      env: { REDIS_URL: server.url, ...env },
    });
    onTestFinished(() => redis.disconnect());
    return startApp({ options: null, imports: [bulkheads ?? AppModule], ...setup });
  }

  it('replicas: what one application spends, another cannot', async () => {
    const replica = async () =>
      (await startReplica('docs/guides/replicas.md')).app.get(BulkheadRegistry).get('model');
    const [first, second] = [await replica(), await replica()];
    expect(await first.execute(() => 'spent', { cost: 10_000 })).toBe('spent');
    await expect(second.acquire({ cost: 9000 })).rejects.toMatchObject({ reason: 'quota-exhausted' });
  });

  it('incident: the command throttles one tenant on every replica, also on a later one', async () => {
    const page = 'docs/guides/incident.md';
    const token = 'a-token-for-the-guide';
    const replica = async () => {
      const { work, controllers } = heldRoute();
      const env = { ADMIN_TOKEN: token, ADMIN_PORT: '0' };
      return { work, ...(await startReplica(page, { controllers, configure: signIn }, env)) };
    };
    const [first, second] = [await replica(), await replica()];
    const adminUrl = /http:\/\/127[\d.:]+/.exec(first.logs.join('\n'))![0];
    const answer = await fetch(`${adminUrl}/override`, {
      method: 'POST',
      headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
      body: /--json '(.+)'/.exec(readFileSync(page, 'utf8'))![1],
    });
    expect(answer.status).toBe(200);
    await eventually(() => expect(second.logs.join()).toContain('has an override'));

    for (const { send, work } of [first, second, await replica()]) {
      const held = ['acme', 'quiet', 'quiet'].map((tenant) => send('GET /work', as({ tenant })));
      await work.reaches(3);
      expect((await send('GET /work', as({ tenant: 'acme' }))).status).toBe(429);
      work.finishAll();
      await Promise.all(held);
    }
  });
});
