// `provider.mjs alone|noisy` prints the refusals and the p99 of a quiet tenant, over HTTP.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { Pool } from 'undici';
import { offer } from '../adaptive/client.mjs';
import { percentile } from '../harness.mjs';

const [SLOTS, SERVICE_MS, SECONDS] = [20, 200, 4];
const CAPACITY = (SLOTS * 1000) / SERVICE_MS;

const server = fork(new URL('provider-server.mjs', import.meta.url), [SLOTS, SERVICE_MS]);
const [port] = await once(server, 'message');

function clientOf(tenant) {
  const pool = new Pool(`http://127.0.0.1:${port}`, { connections: 200 });
  return async () => {
    const { statusCode, body } = await pool.request({ path: '/', method: 'GET', headers: { tenant } });
    await body.dump();
    return statusCode;
  };
}

const [quiet, noisy] = [clientOf('quiet'), clientOf('noisy')];
// Warms up the way of a refusal too.
for (let batch = 0; batch < 2; batch++) await Promise.all(Array.from({ length: 1000 }, noisy));

const calls = [];
const timed = (due) => quiet().then((status) => ({ status, ms: performance.now() - due }));
await Promise.all([
  offer(0.15 * CAPACITY, SECONDS, (due) => calls.push(timed(due))),
  process.argv[2] === 'noisy' && offer(20 * CAPACITY, SECONDS, noisy),
]);
const results = await Promise.all(calls);
const refused = results.filter(({ status }) => status !== 200).length;
const latencies = results.map(({ ms }) => ms);
console.log(JSON.stringify({ refused, calls: results.length, p99: percentile(latencies, 0.99) }));
process.exit(0);
