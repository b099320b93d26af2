// `npm run demo:fleet`: one tenant spends the model quota of three replicas, and is throttled on all in one step.
import { randomUUID } from 'node:crypto';
import { createInterface } from 'node:readline/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { startStandIns } from '../../dist/sample-app/upstream/stand-ins.js';
import { available, installHint } from '../../test/support/servers/programs.mjs';
import { startRedis } from '../../test/support/servers/redis.mjs';
import { startShop } from './shop.mjs';

const MEASURE_SECONDS = 3;
const NOISY = { compartment: 'model', partition: 'noisy' };

if (!available('redis')) {
  console.error(`This demo needs redis-server. Install it with: ${installHint('redis')}`);
  process.exit(1);
}

let counts = {};
const count = (key) => (counts[key] = (counts[key] ?? 0) + 1);

console.log('Starting Redis and three replicas of the sample app.');
const redis = await startRedis();
const dependencies = await startStandIns(50, () => count('provider'));
const token = randomUUID();
const env = { REDIS_URL: redis.url, ADMIN_TOKEN: token, DEPENDENCIES: JSON.stringify(dependencies) };
const replicas = await Promise.all([1, 2, 3].map(() => startShop(env)));
console.log(`The admin page is at ${replicas[0].adminUrl}, and its token is ${token}`);

/** Asks the replicas in turn, whether or not earlier calls have been answered. */
function offer(tenant, perSecond) {
  let sent = 0;
  const ask = async () => {
    const { url } = replicas[sent++ % replicas.length];
    const response = await fetch(`${url}/assistant`, { headers: { 'x-tenant': tenant, 'x-plan': 'pro' } });
    await response.text();
    return response.ok ? 'served' : 'refused';
  };
  const send = async () => count(`${tenant} ${await ask().catch(() => 'failed')}`);
  setInterval(() => void send(), 1000 / perSecond);
}

async function admin(path, body) {
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
  const post = body && { method: 'POST', body: JSON.stringify(body) };
  const response = await fetch(new URL(path, replicas[0].adminUrl), { headers, ...post });
  if (!response.ok) throw new Error(`${path} answered ${response.status}: ${await response.text()}`);
  return response.json();
}

async function measure() {
  // Until the quota's first burst is spent, and a change has reached every replica.
  await sleep(1500);
  counts = {};
  await sleep(MEASURE_SECONDS * 1000);
  for (const tenant of ['quiet', 'noisy']) {
    const [served, refused, failed] = ['served', 'refused', 'failed'].map(
      (as) => counts[`${tenant} ${as}`] ?? 0,
    );
    console.log(
      `   ${tenant}: ${served} served, ${refused} refused${failed > 0 ? `, ${failed} failed` : ''}`,
    );
  }
  const rate = Math.round((counts.provider ?? 0) / MEASURE_SECONDS);
  console.log(`   The provider counted ${rate} calls a second, of the 30 that it allows.`);
}

/** At a terminal it waits, so that there is time to look at the admin page. */
async function step(title) {
  if (process.stdin.isTTY) {
    const terminal = createInterface(process.stdin, process.stdout);
    await terminal.on('SIGINT', () => void stop(130)).question('\nPress Enter to go on.');
    terminal.close();
  }
  console.log(`\n${title}`);
}

async function stop(code) {
  await Promise.all([redis, ...replicas].map((server) => server.stop()));
  process.exit(code);
}
process.on('SIGINT', () => void stop(130)).on('SIGTERM', () => void stop(143));

await step('1. A calm day: one tenant asks the assistant 10 times a second.');
offer('quiet', 10);
await measure();

await step("2. Another tenant's script asks 100 times a second. The quota holds, but that tenant spends it.");
offer('noisy', 100);
await measure();
const { processes, compartments } = await admin('/fleet');
const [heaviest] = compartments.model.topPartitions;
console.log(
  `   Over ${processes.length} replicas, the heaviest tenant is '${heaviest.partition}', with ${heaviest.calls} calls.`,
);

await step("3. One request to one replica throttles 'noisy' to 3 calls a second on each, for an hour.");
const options = { quota: { tokens: 3, per: '1s' } };
await admin('/override', { ...NOISY, options, ttl: '1h', note: 'a script is looping' });
await measure();

await step('4. A replica is replaced. The new one has the override before its first request.');
const old = replicas[2];
replicas[2] = await startShop(env);
await old.stop('SIGTERM');
await measure();

await step('5. The override is undone, and the script still runs.');
await admin('/clear', NOISY);
await measure();

await step("What the first replica logged, with a digest in place of the tenant's key:");
for (const line of replicas[0].log) if (/override/i.test(line)) console.log(`   ${line}`);
await stop(0);
