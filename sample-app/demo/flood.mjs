import { setTimeout as sleep } from 'node:timers/promises';
import autocannon from 'autocannon';

/** Time for the flood to take hold before the bystanders arrive. */
const HEAD_START_MS = 1500;

const FALLBACK = /"status":"(busy|pending)"/;

function outcomeOf(status, body) {
  if (FALLBACK.test(body)) return 'fallback';
  if (body.includes('BULKHEAD_FULL')) return 'refused';
  return status < 300 ? 'served' : 'failed';
}

async function load(url, { method = 'GET', path, body, tenant, connections, pipelining = 1 }, seconds) {
  const counts = { served: 0, fallback: 0, refused: 0, failed: 0 };
  const latencies = [];
  const headers = {
    ...(body && { 'content-type': 'application/json' }),
    ...(tenant && { 'x-tenant': tenant }),
  };
  const onResponse = (status, text) => counts[outcomeOf(status, text)]++;
  const requests = [{ method, path, headers, body: body && JSON.stringify(body), onResponse }];
  const run = autocannon({
    url,
    connections,
    pipelining,
    duration: seconds,
    timeout: 60,
    sampleInt: 100,
    requests,
  });
  run.on('response', (_client, _status, _bytes, milliseconds) => latencies.push(milliseconds));
  counts.failed += (await run).errors;
  latencies.sort((a, b) => a - b);
  const percentile = (share) => latencies[Math.ceil(share * latencies.length) - 1];
  return { ...counts, p50: percentile(0.5), p99: percentile(0.99) };
}

/** Runs one story against a shop, and measures the flood and its bystanders. */
export function runStory(url, { flood, bystanders, seconds }) {
  const late = async (traffic) => {
    await sleep(HEAD_START_MS);
    return load(url, traffic, seconds - HEAD_START_MS / 1000);
  };
  return Promise.all([load(url, flood, seconds), ...bystanders.map(late)]);
}
