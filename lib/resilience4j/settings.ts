import * as v from 'valibot';
import { duration, nonEmptyText, numeric, wholeNumber } from '../core/schema.js';

/** The settings of a config or an instance that shape our options. Durations are in milliseconds. */
export interface Settings {
  baseConfig?: string;
  maxConcurrentCalls?: number;
  maxWaitDuration?: number;
  maxThreadPoolSize?: number;
  coreThreadPoolSize?: number;
  queueCapacity?: number;
  failureRateThreshold?: number;
  slidingWindowType?: string;
  slidingWindowSize?: number;
  minimumNumberOfCalls?: number;
  waitDurationInOpenState?: number;
  permittedNumberOfCallsInHalfOpenState?: number;
}

/** What to do with a setting. An empty rule passes over one that has no bearing on which calls run. */
export interface Rule {
  /** Reads the value into `Settings`. */
  schema?: v.GenericSchema<unknown, unknown>;
  /** Why the setting cannot be honoured. */
  unsupported?: string;
  /** The values that ask for what a compartment does anyway. */
  unless?: RegExp;
}

/** Spring also has the units `ns` and `us`, and allows a plus sign. */
function springDuration(minMs: number): v.GenericSchema<unknown, number> {
  const inOurUnits = (input: unknown): unknown => {
    const text = String(input).replace(/^\+/, '');
    const [, amount, unit] = /^(\d+)(ns|us)$/.exec(text.toLowerCase()) ?? [];
    return unit ? Number(amount) / (unit === 'ns' ? 1e6 : 1e3) : text;
  };
  return v.pipe(v.unknown(), v.transform(inOurUnits), duration(minMs));
}

const NO_BEARING: Rule = {};
const COMMON: Record<string, Rule> = {
  baseConfig: { schema: nonEmptyText },
  eventConsumerBufferSize: NO_BEARING,
  writableStackTraceEnabled: NO_BEARING,
};
const SLOW_CALLS: Rule = {
  unsupported: 'The breaker counts failures only. Set maxCallDuration to make a slow call fail.',
};
const JAVA_CLASS: Rule = {
  unsupported: 'It names Java classes. Say what counts as a failure with isFailure.',
};
const VARYING_WAIT: Rule = {
  unsupported: 'The breaker always stays open for waitDurationInOpenState.',
  unless: /^false$/i,
};

/** The sections under `resilience4j` that are read, each with every setting that it has. */
export const RULES = {
  bulkhead: {
    ...COMMON,
    maxConcurrentCalls: { schema: wholeNumber(0) },
    maxWaitDuration: { schema: springDuration(0) },
    // Waiters always start in order, which either value allows.
    fairCallHandlingEnabled: NO_BEARING,
  },
  'thread-pool-bulkhead': {
    ...COMMON,
    maxThreadPoolSize: { schema: wholeNumber(1) },
    coreThreadPoolSize: { schema: wholeNumber(1) },
    queueCapacity: { schema: wholeNumber(0) },
    keepAliveDuration: NO_BEARING,
    // A call keeps its own async context without help.
    contextPropagators: NO_BEARING,
  },
  circuitbreaker: {
    ...COMMON,
    failureRateThreshold: {
      schema: numeric((value) => value > 0 && value <= 100, 'must be a percentage above 0, up to 100'),
    },
    slidingWindowType: {
      schema: nonEmptyText,
      unsupported: 'The window is COUNT_BASED: it holds the last slidingWindowSize calls.',
      unless: /^count[-_]?based$/i,
    },
    slidingWindowSize: { schema: wholeNumber(1) },
    minimumNumberOfCalls: { schema: wholeNumber(1) },
    waitDurationInOpenState: { schema: springDuration(1) },
    permittedNumberOfCallsInHalfOpenState: { schema: wholeNumber(1) },
    slowCallRateThreshold: SLOW_CALLS,
    slowCallDurationThreshold: SLOW_CALLS,
    recordExceptions: JAVA_CLASS,
    ignoreExceptions: JAVA_CLASS,
    recordFailurePredicate: JAVA_CLASS,
    recordResultPredicate: JAVA_CLASS,
    ignoreExceptionPredicate: JAVA_CLASS,
    enableExponentialBackoff: VARYING_WAIT,
    enableRandomizedWait: VARYING_WAIT,
    maxWaitDurationInHalfOpenState: {
      unsupported: 'The breaker waits for its trial calls. Bound them with maxCallDuration.',
      unless: /^(pt)?0+[a-z]*$/i,
    },
    initialState: { unsupported: 'The breaker starts CLOSED.', unless: /^closed$/i },
    allowHealthIndicatorToFail: {
      unsupported: 'Name the compartments that may fail a health check in the option critical of isHealthy.',
      unless: /^false$/i,
    },
    // These three count only with one of the two switches above.
    exponentialBackoffMultiplier: NO_BEARING,
    exponentialMaxWaitDurationInOpenState: NO_BEARING,
    randomizedWaitFactor: NO_BEARING,
    // With or without a timer, the first call after the wait is a trial.
    automaticTransitionFromOpenToHalfOpenEnabled: NO_BEARING,
    registerHealthIndicator: NO_BEARING,
    ignoreClassBindingExceptions: NO_BEARING,
  },
} satisfies Record<string, Record<string, Rule>>;

export type SectionName = keyof typeof RULES;
