// Three processes keep a limit of 6 full through a Sentinel failover. Concurrency is counted from inside the work.
import { fork } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { available } from '../support/servers/index.mjs';
import { startRedisSentinel } from '../support/servers/redis-sentinel.mjs';

const SCRIPT = new URL('cluster/failover-process.mjs', import.meta.url);
const PROCESSES = 3;
const WORK = { limit: 6, workMs: 50 };
const TARGET_MS = 3000;
const now = () => Number(process.hrtime.bigint()) / 1e6;

const planned = (sentinel) => sentinel.failOver();
const SCENARIOS = {
  planned: [planned],
  'planned, failoverDetector': [planned, { failoverDetector: true }],
  killed: [({ primary }) => primary.kill()],
  frozen: [({ primary }) => process.kill(primary.pid, 'SIGSTOP')],
};

/** The argument chooses scenarios by the start of their name. */
export async function run([only = '']) {
  if (!available('redis')) return console.log('  Skipped: redis-server is not installed.');
  console.log(
    '  Times are from the last reconnect to the end of the first second at 90% of the earlier calls.',
  );
  for (const library of ['ioredis', 'ioredis5']) {
    for (const [name, [accident, options]] of Object.entries(SCENARIOS)) {
      if (!name.startsWith(only)) continue;
      const { before, after, backMs, reconnectMs, peak, peakAfter, aborted } = await measure(
        library,
        accident,
        options,
      );
      console.log(
        `  ${`${library}, ${name}`.padEnd(36)} ${before.toFixed(0)} -> ${after.toFixed(0)} calls/s, ` +
          `reconnected in ${reconnectMs.toFixed(0)} ms, back in ${backMs} ms: ${backMs <= TARGET_MS ? 'met' : 'MISSED'}; ` +
          `peak ${peak}, then ${peakAfter}; ${aborted} aborted`,
      );
    }
  }
}

async function measure(library, accident, options) {
  const sentinel = await startRedisSentinel();
  const settings = JSON.stringify({ library, options: { ...sentinel.options, ...options }, ...WORK });
  const calls = [];
  const readyAt = Array.from({ length: PROCESSES }, () => Infinity);
  const children = readyAt.map((_, i) =>
    fork(SCRIPT, [settings]).on('message', (message) =>
      message.readyAt ? (readyAt[i] = message.readyAt) : calls.push(message),
    ),
  );
  async function untilReadySince(time) {
    while (readyAt.some((at) => at < time || at === Infinity)) {
      if (now() - time > 60_000) throw new Error('A client did not connect within a minute.');
      await sleep(50);
    }
    return Math.max(...readyAt);
  }
  const rate = (to, ms) => (calls.filter(({ end }) => end > to - ms && end <= to).length * 1000) / ms;
  const runningAt = (time) => calls.filter(({ start, end }) => start <= time && time < end).length;
  const peakSince = (time) =>
    Math.max(...calls.filter(({ start }) => start > time).map(({ start }) => runningAt(start)));

  try {
    await untilReadySince(now());
    await sleep(3000);
    const accidentAt = now();
    await accident(sentinel);
    const reconnectedAt = await untilReadySince(accidentAt);
    await sleep(5200);
    const before = rate(accidentAt, 2000);
    const moments = Array.from({ length: 41 }, (_, i) => 1000 + 100 * i);
    return {
      before,
      after: rate(reconnectedAt + 5000, 2000),
      reconnectMs: reconnectedAt - accidentAt,
      backMs: moments.find((ms) => rate(reconnectedAt + ms, 1000) >= 0.9 * before) ?? Infinity,
      peak: peakSince(0),
      peakAfter: peakSince(reconnectedAt + 1000),
      aborted: calls.filter((call) => call.aborted).length,
    };
  } finally {
    for (const child of children) child.kill();
    await sentinel.stop();
  }
}
