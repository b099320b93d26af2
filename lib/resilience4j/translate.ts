import { availableParallelism } from 'node:os';
import type { CompartmentOptions } from '../core/model/options.js';
import { LONGEST_TIMER_MS } from '../core/util/timer.js';
import type { OnUnsupported, Sections } from './read-sections.js';
import type { Entry } from './section.js';

/** Options for `BulkheadModule.forRoot` or `new BulkheadRegistry`. Durations are in milliseconds. */
export interface Resilience4jResult {
  /** From `resilience4j.bulkhead.configs.default`. */
  defaults: CompartmentOptions;
  /** One for each instance, by its name, with all that it inherits. */
  compartments: Record<string, CompartmentOptions>;
}

/** The most that resilience4j's own limit can be. */
const NO_LIMIT = 2 ** 31 - 1;

export function translate(sections: Sections, onUnsupported: OnUnsupported): Resilience4jResult {
  const { bulkhead, 'thread-pool-bulkhead': threadPool, circuitbreaker, ratelimiter, timelimiter } = sections;
  const compartments = new Map<string, CompartmentOptions>();

  for (const [name, entry] of bulkhead.resolveInstances()) compartments.set(name, fromBulkhead(entry));

  for (const [name, entry] of threadPool.resolveInstances()) {
    if (!compartments.has(name)) compartments.set(name, fromThreadPool(name, entry, onUnsupported));
    else
      onUnsupported(
        `resilience4j.thread-pool-bulkhead.instances.${name}`,
        'resilience4j.bulkhead has an instance of the same name, and a name is one compartment. Rename one.',
      );
  }

  const defaultEntry = bulkhead.resolveDefault();
  const defaults = defaultEntry ? fromBulkhead(defaultEntry) : {};
  function add(name: string, options: CompartmentOptions): void {
    // With no bulkhead nothing limits concurrency, so our default of 25 slots must not apply.
    const limits = compartments.get(name) ?? (defaultEntry ? {} : { maxConcurrentCalls: NO_LIMIT });
    compartments.set(name, { ...limits, ...options });
  }

  for (const [name, { settings, keys }] of ratelimiter.resolveInstances()) {
    const { limitForPeriod = 50, limitRefreshPeriod = 0.0005, timeoutDuration = 5000 } = settings;
    const bulkheadOptions = compartments.get(name) ?? (defaultEntry && defaults);
    if (!bulkheadOptions) add(name, { maxWaitDuration: timeoutDuration });
    else if (keys.timeoutDuration && timeoutDuration !== (bulkheadOptions.maxWaitDuration ?? 0))
      onUnsupported(keys.timeoutDuration, `A call waits once, for as long as the bulkhead ${name} allows.`);
    // A quota's period is at least 1 ms.
    const tokens = limitForPeriod / Math.min(1, limitRefreshPeriod);
    add(name, { quota: { tokens, per: Math.max(1, limitRefreshPeriod) } });
  }
  for (const [name, { settings }] of timelimiter.resolveInstances())
    add(name, { maxCallDuration: settings.timeoutDuration ?? 1000 });
  for (const [name, entry] of circuitbreaker.resolveInstances())
    add(name, { circuitBreaker: fromCircuitBreaker(entry) });

  for (const { name, configs, instances } of [threadPool, circuitbreaker, ratelimiter, timelimiter])
    if (configs.has('default') && instances.size === 0)
      onUnsupported(
        `resilience4j.${name}.configs.default`,
        'It applies to names that only the Java code knows. List them under instances.',
      );

  return { defaults, compartments: Object.fromEntries(compartments) };
}

/** Both libraries have the same two names and the same defaults, so what the file leaves out can stay out. */
function fromBulkhead({ settings }: Entry): CompartmentOptions {
  return Object.fromEntries(Object.entries(settings).filter(([name]) => name !== 'baseConfig'));
}

function fromThreadPool(name: string, { settings, keys }: Entry, report: OnUnsupported): CompartmentOptions {
  const { maxThreadPoolSize = availableParallelism(), queueCapacity = 100 } = settings;
  const { coreThreadPoolSize = Math.max(1, availableParallelism() - 1) } = settings;
  const written = keys.coreThreadPoolSize ?? keys.maxThreadPoolSize;
  // Java adds threads beyond the core only once the queue is full, which with no queue is at once.
  const growsAtOnce = queueCapacity === 0 && coreThreadPoolSize <= maxThreadPoolSize;
  if (written && coreThreadPoolSize !== maxThreadPoolSize && !growsAtOnce)
    report(
      written,
      `${name} would run ${maxThreadPoolSize} calls before it queues any, not ${coreThreadPoolSize}. Give coreThreadPoolSize and maxThreadPoolSize one value.`,
    );
  return {
    maxConcurrentCalls: maxThreadPoolSize,
    maxQueuedCalls: queueCapacity,
    // A thread pool's queue has no time limit.
    maxWaitDuration: queueCapacity === 0 ? 0 : LONGEST_TIMER_MS,
  };
}

/** Every default here is resilience4j's, written out because most of ours differ. */
function fromCircuitBreaker({ settings }: Entry): CompartmentOptions['circuitBreaker'] {
  const {
    failureRateThreshold = 50,
    slidingWindowSize = 100,
    minimumNumberOfCalls = 100,
    waitDurationInOpenState = 60_000,
    permittedNumberOfCallsInHalfOpenState = 10,
  } = settings;
  const { slowCallRateThreshold, slowCallDurationThreshold } = settings;
  const isByTime = settings.slidingWindowType === 'timebased';
  return {
    failureRateThreshold,
    ...((slowCallRateThreshold ?? slowCallDurationThreshold) !== undefined && {
      slowCallRateThreshold: slowCallRateThreshold ?? 100,
      slowCallDurationThreshold: slowCallDurationThreshold ?? 60_000,
    }),
    ...(isByTime && { slidingWindowType: 'time' }),
    slidingWindowSize,
    minimumNumberOfCalls: isByTime ? minimumNumberOfCalls : Math.min(minimumNumberOfCalls, slidingWindowSize),
    waitDurationInOpenState,
    permittedNumberOfCallsInHalfOpenState,
  };
}
