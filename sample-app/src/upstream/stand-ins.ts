// Real HTTP servers on loopback that play the shop's slow dependencies, so that the sample needs nothing but Node.
import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';

export interface Dependencies {
  orderStoreUrl: string;
  partnersUrl: string;
  billingUrl: string;
  modelUrl: string;
  /** Where webhooks go, by name. */
  subscribers: Record<string, string>;
}

interface Route {
  latencyMs: number;
  status?: number;
  headers?: Record<string, string>;
  /** `undefined` is a 404. */
  answer(body: object, parameter: string): unknown;
}

const ORDERS_KEPT = 10_000;
const PRODUCTS = ['green tea', 'black tea', 'teapot', 'coffee beans', 'grinder'];

/**
 * `onLoad` hears how many requests a route is working on, each time that it takes one more. `slowdown` multiplies
 * the time that an order or an invoice takes.
 */
export async function startStandIns(
  paymentLatencyMs: number,
  onLoad: (route: string, running: number) => void = () => {},
  slowdown = 1,
): Promise<Dependencies> {
  const orders = new Map<string, object>([['1', { id: '1', item: 'teapot', quantity: 1, status: 'placed' }]]);
  let lastId = 1;
  const saveOrder = (order: object): object => {
    const saved = { id: String(++lastId), ...order, status: 'placed' };
    orders.set(saved.id, saved);
    if (lastId > ORDERS_KEPT + 1) orders.delete(String(lastId - ORDERS_KEPT));
    return saved;
  };

  const [orderStoreUrl, partnersUrl, billingUrl, modelUrl, warehouse, broken, throttled] = await Promise.all([
    serve(onLoad, {
      'POST /orders': { latencyMs: 800 * slowdown, answer: saveOrder },
      'GET /orders': { latencyMs: 10, answer: (_, id) => orders.get(id) },
    }),
    serve(onLoad, {
      'POST /charges': { latencyMs: paymentLatencyMs, answer: (charge) => ({ ...charge, status: 'paid' }) },
      'GET /products': {
        latencyMs: 20,
        answer: (_, query) => PRODUCTS.filter((name) => name.includes(query)),
      },
    }),
    serve(onLoad, {
      'GET /invoices': {
        latencyMs: 200 * slowdown,
        answer: (_, tenant) => [{ tenant, number: 1, cents: 4200 }],
      },
      'GET /exports': { latencyMs: 50, answer: () => Readable.from(invoiceRows()) },
      'GET /backlog': { latencyMs: 10, answer: () => ({ unsentInvoices: 0 }) },
    }),
    serve(onLoad, { 'POST /v1': { latencyMs: 10, answer: () => Readable.from(modelEvents()) } }),
    ...[{}, { status: 500 }, { status: 429, headers: { 'retry-after': '5' } }].map((reply) =>
      serve(onLoad, { 'POST /': { latencyMs: 10, answer: () => ({}), ...reply } }),
    ),
  ]);
  const subscribers = { warehouse: warehouse!, broken: broken!, throttled: throttled! };
  return { orderStoreUrl, partnersUrl, billingUrl, modelUrl, subscribers };
}

async function* modelEvents(): AsyncGenerator<string> {
  for (const word of ['Try ', 'the ', 'green ', 'tea.']) {
    await sleep(40);
    const event = { type: 'content_block_delta', delta: { type: 'text_delta', text: word } };
    yield `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`;
  }
}

function* invoiceRows(): Generator<string> {
  yield 'number,cents\n';
  for (let page = 0; page < 200; page++) yield `${page},4200\n`.repeat(5000);
}

async function serve(
  onLoad: (route: string, running: number) => void,
  routes: Record<string, Route>,
): Promise<string> {
  const running = new Map<string, number>();
  const handle = async (
    name: string,
    parameter: string,
    body: string,
    response: ServerResponse,
  ): Promise<void> => {
    const route = routes[name]!;
    running.set(name, (running.get(name) ?? 0) + 1);
    onLoad(name, running.get(name)!);
    // Up to 10% slower, so that requests which start together do not all end together.
    await sleep(route.latencyMs * (1 + Math.random() / 10));
    running.set(name, running.get(name)! - 1);
    const answer = route.answer(JSON.parse(body || '{}'), decodeURIComponent(parameter));
    if (answer instanceof Readable) return pipeline(answer, response);
    response
      .writeHead(answer === undefined ? 404 : (route.status ?? 200), route.headers)
      .end(JSON.stringify(answer ?? { message: 'Not found' }));
  };
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    const [, resource, parameter = ''] = request.url!.split('/');
    text(request)
      .then((body) => handle(`${request.method} /${resource}`, parameter, body, response))
      .catch(() => response.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
