// Decisions a second on a quota in Redis, against rate-limiter-flexible on the same server.
import { available, startRedis } from '../support/servers/index.mjs';
import { interleave, median, ratio, report, sample } from './harness.mjs';

const [OURS, PEER] = ['nestjs-bulkhead', 'rate-limiter-flexible'];
const script = new URL('cluster/decisions.mjs', import.meta.url);

export async function run() {
  if (!available('redis')) return console.log('  Skipped: redis-server is not installed.');
  const redis = await startRedis();
  try {
    const results = await interleave([OURS, PEER], (name) => sample(script, name, redis.port));
    for (const label of Object.keys(results[OURS][0])) {
      const [ours, theirs] = [OURS, PEER].map((name) => results[name].map((result) => result[label]));
      const rates = `${median(ours).toFixed(0)} against ${median(theirs).toFixed(0)} a second`;
      report(`${label}: ${rates}`, ratio(ours, theirs), { atLeast: 1 });
    }
  } finally {
    await redis.stop();
  }
}
