// Usage: decisions.mjs <library> <Redis port>. Prints decisions a second, on a quota with room, on one that it mostly
// spends, and on one that is spent.
import { Redis } from 'ioredis';

const [library, port] = process.argv.slice(2);
const client = new Redis({ host: '127.0.0.1', port: Number(port) });
await client.flushall();
const work = async () => {};

/** Each gives a function that makes one call, and says whether it was admitted. */
const libraries = {
  async 'nestjs-bulkhead'(name, tokens) {
    const { BulkheadRegistry } = await import('nestjs-bulkhead');
    const { RedisLeaseStore } = await import('nestjs-bulkhead/redis');
    const compartment = new BulkheadRegistry({ leaseStore: new RedisLeaseStore(client) }).create(name, {
      maxConcurrentCalls: 100,
      cluster: { quota: { tokens, per: '1h' }, onUnavailable: 'reject' },
    });
    return () =>
      compartment.execute(work).then(
        () => true,
        (error) => (error.reason === 'quota-exhausted' ? false : Promise.reject(error)),
      );
  },
  async 'rate-limiter-flexible'(name, points) {
    const { RateLimiterRedis } = await import('rate-limiter-flexible');
    const limiter = new RateLimiterRedis({ storeClient: client, points, duration: 3600 });
    return () =>
      limiter
        .consume(name)
        .then(work)
        .then(
          () => true,
          (error) => (error instanceof Error ? Promise.reject(error) : false),
        );
  },
};

async function decisionsPerSecond(call, expected, callers, total) {
  let decisions = 0;
  const start = performance.now();
  const caller = async () => {
    while (decisions++ < total)
      if ((await call()) !== expected) throw new Error(`${library} decided wrongly.`);
  };
  await Promise.all(Array.from({ length: callers }, caller));
  return (total * 1000) / (performance.now() - start);
}

const figures = {};
for (const [name, tokens] of Object.entries({ admitted: 1e9, 'admitted of 100,000': 1e5, refused: 1 })) {
  const call = await libraries[library](name, tokens);
  const measure = (callers, total) => decisionsPerSecond(call, name !== 'refused', callers, total);
  await call();
  // Until the compiler has settled, which takes a number of calls however busy the machine is.
  await measure(50, 30_000);
  await measure(1, 2000);
  figures[`${name}, 1 caller`] = await measure(1, 2000);
  figures[`${name}, 50 callers`] = await measure(50, 30_000);
}
console.log(JSON.stringify(figures));
process.exit(0);
