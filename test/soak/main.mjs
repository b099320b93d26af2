// `npm run soak [seconds] [slowdown]`: the sample app at ten times its capacity, with everything going wrong at once.
// `slowdown` makes its dependencies that many times slower, and so lowers its capacity and the load.
import { fork } from 'node:child_process';
import { randomInt, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { startShop } from '../../sample-app/demo/shop.mjs';
import { median, percentile } from '../bench/harness.mjs';
import { startRedis } from '../support/servers/index.mjs';
import { arrivals, ask, closeConnections } from './clients.mjs';

const SECONDS = Number(process.argv[2] ?? 600);
const OVERLOAD = 10;
const CAPACITY_SECONDS = 15;
const ORDER = { method: 'POST', body: { item: 'teapot' } };
const NOISY = { headers: { 'x-tenant': 'noisy' } };

const witness = fork(new URL('witness.mjs', import.meta.url), [process.argv[3] ?? '1']);
const [dependencies] = await once(witness, 'message');

/** Tells the witness of new limits, and gives what it has seen so far. */
async function tellWitness(limits) {
  witness.send(limits);
  return (await once(witness, 'message'))[0];
}
await tellWitness({
  'POST /orders': 150,
  'POST /charges': 30,
  'GET /products': 45,
  'GET /invoices': 33,
  'GET /exports': 5,
});

const redis = await startRedis();
const token = randomUUID();
const env = { DEPENDENCIES: JSON.stringify(dependencies), REDIS_URL: redis.url, ADMIN_TOKEN: token };
const shop = await startShop(env, ['--expose-gc', '--import', new URL('probe.mjs', import.meta.url).href]);

/** Calls a second, from as many clients as there are slots. */
async function capacityOf(path, options, slots) {
  const startedAt = performance.now();
  const client = async () => {
    let served = 0;
    while (performance.now() - startedAt < CAPACITY_SECONDS * 1000)
      served += (await ask(shop.url + path, options)) < 300;
    return (served * 1000) / (performance.now() - startedAt);
  };
  return (await Promise.all(Array.from({ length: slots }, client))).reduce((sum, rate) => sum + rate);
}

async function change(path, body) {
  const headers = { authorization: `Bearer ${token}` };
  const status = await ask(new URL(path, shop.adminUrl), { method: 'POST', body, headers });
  if (status !== 200) throw new Error(`${path} was answered with ${status}.`);
}

async function resizeOrders(maxConcurrentCalls) {
  await tellWitness({ 'POST /orders': 150 });
  await change('/resize', { compartment: 'OrderService', maxConcurrentCalls });
  // Calls that were admitted before the resize are still on their way to the witness.
  await sleep(500);
  await tellWitness({ 'POST /orders': maxConcurrentCalls });
}

/** Runs `step` this many times, evenly spread over the soak. */
async function spread(times, step) {
  const startedAt = performance.now();
  for (let done = 0; done < times; done++) {
    await sleep(startedAt + ((done + 0.5) * SECONDS * 1000) / times - performance.now());
    await step(done);
  }
}

const heaps = [];
const healthMs = [];
async function sampleHeap(done) {
  shop.child.send('heap');
  heaps.push((await once(shop.child, 'message'))[0] / 2 ** 20);
  console.log(`  ${Math.round(((done + 0.5) * 100) / 30)}%: heap ${heaps.at(-1).toFixed(1)} MB`);
}
async function askHealth() {
  const startedAt = performance.now();
  const status = await ask(`${shop.url}/health`, { leaveAfterMs: 5000 });
  healthMs.push(performance.now() - startedAt);
  return status;
}
async function restartRedis() {
  await redis.kill();
  await sleep(3000);
  await redis.restart();
}

console.log(`Measuring capacity for ${CAPACITY_SECONDS} s`);
const [orderRate, invoiceRate] = await Promise.all([
  capacityOf('/orders', ORDER, 150),
  capacityOf('/invoices', NOISY, 33),
]);
console.log(
  `Offering ${OVERLOAD} times ${orderRate.toFixed(0)} orders and ${invoiceRate.toFixed(0)} invoices a second, for ${SECONDS} s`,
);

// The load rises in steps, so that the clients do not all open their connections in one moment.
for (let times = 1; times <= OVERLOAD; times++) {
  await Promise.all([
    arrivals(orderRate * times, 1, () => ask(`${shop.url}/orders`, ORDER)),
    arrivals(invoiceRate * times, 1, () => ask(`${shop.url}/invoices`, NOISY)),
  ]);
}

await change('/override', { compartment: 'model', partition: 'blocked', options: { maxConcurrentCalls: 0 } });
const onPro = (tenant) => ({ headers: { 'x-tenant': tenant, 'x-plan': 'pro' } });
const someLeave = () => ({ leaveAfterMs: Math.random() < 0.05 ? Math.random() * 1500 : undefined });
const offer = (perSecond, path, options = () => ({})) =>
  arrivals(perSecond, SECONDS, () => ask(shop.url + path, options()));
const traffic = {
  orders: offer(orderRate * OVERLOAD, '/orders', () => ({ ...ORDER, ...someLeave() })),
  invoices: offer(invoiceRate * OVERLOAD, '/invoices', () => ({ ...NOISY, ...someLeave() })),
  payments: offer(30, '/orders/1/payment', () => ({ method: 'POST', ...someLeave() })),
  exports: offer(5, '/invoices/export', () => ({ readsSlowly: true, leaveAfterMs: Math.random() * 15_000 })),
  reports: offer(1, '/reports/sales?days=1', someLeave),
  reads: offer(50, '/orders/1', () => ({ headers: { 'x-tenant': randomUUID() } })),
  search: offer(50, '/search?q=tea'),
  answers: offer(40, '/assistant', () => ({
    ...onPro(`tenant-${randomInt(5000)}`),
    leaveAfterMs: Math.random() < 0.1 ? randomInt(1, 200) : undefined,
  })),
  blocked: offer(2, '/assistant', () => onPro('blocked')),
  shipments: offer(5, '/orders/1/shipment', () => ({ method: 'POST' })),
  metrics: offer(0.2, '/metrics'),
  fleet: arrivals(0.2, SECONDS, () =>
    ask(new URL('/fleet', shop.adminUrl), { headers: { authorization: `Bearer ${token}` } }),
  ),
  critical: offer(2, '/ops/billing'),
  health: arrivals(2, SECONDS, askHealth),
};
await Promise.all([
  spread(30, sampleHeap),
  spread(1, restartRedis),
  spread(Math.ceil(SECONDS / 60), async () => {
    await resizeOrders(100);
    await sleep(2000);
    await resizeOrders(150);
  }),
]);
const outcomes = {};
for (const [name, done] of Object.entries(traffic))
  console.log(`  ${name}: ${JSON.stringify((outcomes[name] = await done))}`);

// Work whose client has left may still run for as long as the hanging dependency takes.
await sleep(12_000);
const { compartments } = (await (await fetch(`${shop.url}/health`)).json()).info.bulkheads;
const busy = Object.keys(compartments).filter(
  (name) => compartments[name].active + compartments[name].queued > 0,
);
closeConnections();
const stopping = performance.now();
const exit = await Promise.race([shop.stop('SIGTERM'), sleep(15_000).then(() => shop.stop())]);
const stopMs = performance.now() - stopping;
await redis.stop();
const { peaks, passed, calls } = await tellWitness({});

const share = (served, rate) => served / SECONDS / rate;
const shares = [share(outcomes.orders[201], orderRate), share(outcomes.invoices[200], invoiceRate)];
const [early, late] = [median(heaps.slice(3, 10)), median(heaps.slice(-7))];
const onlyOk = (name) => Object.keys(outcomes[name]).join() === '200';
const total = (counts) => Object.values(counts).reduce((sum, count) => sum + count, 0);
const sent = (counts) => (total(counts) - (counts['not sent'] ?? 0)) / SECONDS;
const overload = Math.min(sent(outcomes.orders) / orderRate, sent(outcomes.invoices) / invoiceRate);
const checks = [
  [overload >= 0.95 * OVERLOAD, `the clients really sent ${overload.toFixed(1)} times capacity`],
  [passed.length === 0, `no limit was passed; peaks ${JSON.stringify(peaks)} ${passed.join(', ')}`],
  [
    shares.every((value) => value >= 0.9),
    `orders and invoices were served at ${shares.map((value) => `${(value * 100).toFixed(1)}%`).join(' and ')} of capacity`,
  ],
  [
    ['reads', 'search', 'critical', 'shipments', 'metrics', 'fleet'].every(onlyOk),
    'every read, search, critical call, shipment, scrape and look at the fleet succeeded',
  ],
  // The bucket is full at the start and after the restart, and the outage has a small one of its own.
  [
    calls['POST /v1'] <= 30 * (SECONDS + 2) + 10 && calls['POST /v1'] >= 0.9 * 30 * SECONDS,
    `the model's provider got ${(calls['POST /v1'] / SECONDS).toFixed(1)} calls a second, of 30`,
  ],
  [
    Object.keys(outcomes.blocked).join() === '429',
    'the blocked tenant stayed blocked through the Redis restart',
  ],
  [late <= early * 1.1, `the heap is flat: ${early.toFixed(1)} MB early, ${late.toFixed(1)} MB late`],
  [onlyOk('health'), `health always answered; p99 ${percentile(healthMs, 0.99).toFixed(0)} ms`],
  [compartments.payment.cluster.store === 'up', 'the cluster limit is back after the Redis restart'],
  [busy.length === 0, `every compartment is empty ${busy.join(', ')}`],
  [exit[1] === 'SIGTERM', `SIGTERM ended the process, in ${stopMs.toFixed(0)} ms`],
];
for (const [holds, claim] of checks) console.log(`${holds ? 'pass' : 'FAIL'}  ${claim}`);
process.exit(checks.every(([holds]) => holds) ? 0 : 1);
