import * as v from 'valibot';
import { duration, nonEmptyText, numeric, wholeNumber } from '../core/config/schema.js';
import { relaxed } from './property.js';

type SettingName = { [Name in SectionName]: keyof (typeof RULES)[Name] }[SectionName];
type TextSetting = 'baseConfig' | 'slidingWindowType';
type ClassSetting = (typeof CLASS_SETTINGS)[number];

/** The settings of a config or an instance. Durations are in milliseconds. */
export type Settings = {
  [Name in SettingName]?: Name extends TextSetting ? string : Name extends ClassSetting ? string[] : number;
};

/** The settings that name Java classes, for which `isFailure` stands in. */
export const CLASS_SETTINGS = [
  'recordExceptions',
  'recordFailurePredicate',
  'ignoreExceptions',
  'ignoreExceptionPredicate',
] as const;

/** What to do with a setting. An empty rule passes over it. */
export interface Rule {
  /** Reads the value into `Settings`. */
  schema?: v.GenericSchema<unknown, unknown>;
  /** It may be a list, which `schema` gets with commas between the items. */
  isList?: boolean;
  /** Why the setting cannot be honoured. */
  unsupported?: string;
  /** The values that ask for what a compartment does anyway. */
  unless?: RegExp;
  /** For a name from an earlier resilience4j, the settings that took its place. */
  replacedBy?: string[];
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

/** Settings that have no bearing on which calls run. */
const passOver = (...names: string[]): object => Object.fromEntries(names.map((name) => [name, {}]));
const former = (min: number, ...replacedBy: string[]): Rule => ({ schema: wholeNumber(min), replacedBy });

const COMMON = {
  baseConfig: { schema: nonEmptyText },
  ...passOver('eventConsumerBufferSize', 'writableStackTraceEnabled', 'registerHealthIndicator'),
};
const FAILS_HEALTH: Rule = {
  unsupported: 'Name the compartments that may fail a health check in the option critical of isHealthy.',
  unless: /^false$/i,
};
const PERCENTAGE: Rule = {
  schema: numeric((value) => value > 0 && value <= 100, 'must be a percentage above 0, up to 100'),
};
const JAVA_CLASSES: Rule = {
  isList: true,
  schema: v.pipe(
    v.string(),
    v.transform((list) => list.split(/[\s,]+/).filter(Boolean)),
    v.check(
      (names) => names.every((name) => /^(?:[\p{ID_Start}_]\p{ID_Continue}*(?:[.$](?!$)|$))+$/u.test(name)),
      'must name Java classes, such as java.io.IOException',
    ),
  ),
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
    maxConcurrentCall: former(0, 'maxConcurrentCalls'),
    maxWaitTime: former(0, 'maxWaitDuration'),
    // Waiters always start in order, which either value allows.
    ...passOver('fairCallHandlingEnabled'),
  },
  'thread-pool-bulkhead': {
    ...COMMON,
    maxThreadPoolSize: { schema: wholeNumber(1) },
    coreThreadPoolSize: { schema: wholeNumber(1) },
    queueCapacity: { schema: wholeNumber(0) },
    ...passOver('keepAliveDuration', 'keepAliveTime', 'contextPropagators'),
  },
  circuitbreaker: {
    ...COMMON,
    failureRateThreshold: PERCENTAGE,
    slowCallRateThreshold: PERCENTAGE,
    slowCallDurationThreshold: { schema: springDuration(1) },
    slidingWindowType: {
      schema: v.pipe(
        v.string(),
        v.transform(relaxed),
        v.picklist(['countbased', 'timebased'], 'must be COUNT_BASED or TIME_BASED'),
      ),
    },
    slidingWindowSize: { schema: wholeNumber(1) },
    minimumNumberOfCalls: { schema: wholeNumber(1) },
    waitDurationInOpenState: { schema: springDuration(1) },
    permittedNumberOfCallsInHalfOpenState: { schema: wholeNumber(1) },
    ringBufferSizeInClosedState: former(1, 'slidingWindowSize', 'minimumNumberOfCalls'),
    ringBufferSizeInHalfOpenState: former(1, 'permittedNumberOfCallsInHalfOpenState'),
    waitInterval: former(1, 'waitDurationInOpenState'),
    recordExceptions: JAVA_CLASSES,
    ignoreExceptions: JAVA_CLASSES,
    recordFailurePredicate: JAVA_CLASSES,
    recordResultPredicate: {
      unsupported: 'It names a Java class. Have the work throw for a result that is a failure.',
    },
    ignoreExceptionPredicate: JAVA_CLASSES,
    enableExponentialBackoff: VARYING_WAIT,
    enableRandomizedWait: VARYING_WAIT,
    maxWaitDurationInHalfOpenState: {
      unsupported: 'The breaker waits for its trial calls. Bound them with maxCallDuration.',
      unless: /^(pt)?0+[a-z]*$/i,
    },
    initialState: { unsupported: 'The breaker starts CLOSED.', unless: /^closed$/i },
    allowHealthIndicatorToFail: FAILS_HEALTH,
    // The factors of a backoff count only with one of the two switches above.
    ...passOver('exponentialBackoffMultiplier', 'exponentialMaxWaitDurationInOpenState'),
    ...passOver('randomizedWaitFactor', 'ignoreClassBindingExceptions'),
    // With or without a timer, the first call after the wait is a trial.
    ...passOver('automaticTransitionFromOpenToHalfOpenEnabled'),
  },
  ratelimiter: {
    ...COMMON,
    limitForPeriod: { schema: wholeNumber(1) },
    limitRefreshPeriod: { schema: springDuration(1e-6) },
    timeoutDuration: { schema: springDuration(0) },
    limitRefreshPeriodInMillis: former(1, 'limitRefreshPeriod'),
    timeoutInMillis: former(0, 'timeoutDuration'),
    allowHealthIndicatorToFail: FAILS_HEALTH,
    ...passOver('subscribeForEvents'),
  },
  timelimiter: {
    ...COMMON,
    timeoutDuration: { schema: springDuration(1) },
    ...passOver('cancelRunningFuture'),
  },
} satisfies Record<string, Record<string, Rule>>;

export type SectionName = keyof typeof RULES;
