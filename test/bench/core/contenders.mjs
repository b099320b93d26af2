// Each gives `(work, index) => promise` for a limit and a queue length, and loads only its own library.
import { AsyncLocalStorage } from 'node:async_hooks';

const PRIORITIES = ['critical', 'normal', 'low'];

async function compartment(limit, queue, options = {}, others = {}) {
  const { BulkheadRegistry } = await import('nestjs-bulkhead');
  const work = {
    maxConcurrentCalls: limit,
    maxQueuedCalls: queue,
    maxWaitDuration: queue && '10m',
    ...options,
  };
  return new BulkheadRegistry({ compartments: { ...others, work } }).get('work');
}

async function withTenants(limit, queue, keys) {
  const guard = await compartment(limit, queue, { partitions: { maxConcurrentCalls: limit } });
  return (work, index) => guard.execute(work, { partition: keys[index] });
}

export const contenders = {
  async ours(limit, queue) {
    const guard = await compartment(limit, queue);
    return (work) => guard.execute(work);
  },
  /** No feature is in use, but any option takes a compartment off the fast path. */
  async 'general path'(limit, queue) {
    const guard = await compartment(limit, queue, { reservedForCritical: 1 });
    return (work) => guard.execute(work);
  },
  /** The least that any call with a tenant can cost, since the calls inside it must inherit that. */
  async 'general path in a context'(limit, queue) {
    const guarded = await contenders['general path'](limit, queue);
    const storage = new AsyncLocalStorage();
    return (work, index) => guarded(() => storage.run({ index }, work));
  },
  async 'all on'(limit, queue) {
    const options = { parent: 'server', partitions: { maxConcurrentCalls: limit }, circuitBreaker: true };
    const guard = await compartment(limit, queue, options, { server: { maxConcurrentCalls: 2 * limit } });
    const keys = Array.from({ length: 100 }, (_, index) => `tenant-${index}`);
    return (work, index) =>
      guard.execute(work, { partition: keys[index % 100], priority: PRIORITIES[index % 3] });
  },
  /** A plain compartment, in a process where another one has used every feature. */
  async 'beside all on'(limit, queue) {
    const other = await contenders['all on'](limit, 100);
    for (let batch = 0; batch < 500; batch++)
      await Promise.all(Array.from({ length: 100 }, (_, index) => other(async () => {}, index)));
    return contenders.ours(limit, queue);
  },
  'one tenant': (limit, queue) => withTenants(limit, queue, Array(queue).fill('tenant')),
  'many tenants': (limit, queue) =>
    withTenants(
      limit,
      queue,
      Array.from({ length: queue }, (_, index) => `tenant-${index}`),
    ),
  async cockatiel(limit, queue) {
    const policy = (await import('cockatiel')).bulkhead(limit, queue);
    return (work) => policy.execute(work);
  },
  async 'p-limit'(limit) {
    const limited = (await import('p-limit')).default(limit);
    return (work) => limited(work);
  },
  async 'async-sema'(limit) {
    const semaphore = new (await import('async-sema')).Sema(limit);
    return async (work) => {
      await semaphore.acquire();
      try {
        return await work();
      } finally {
        semaphore.release();
      }
    };
  },
  async opossum(limit) {
    const { default: CircuitBreaker } = await import('opossum');
    // The threshold keeps its circuit closed, so that its capacity is what refuses.
    const options = { capacity: limit, timeout: false, volumeThreshold: Infinity };
    const breaker = new CircuitBreaker((work) => work(), options);
    return (work) => breaker.fire(work);
  },
};
