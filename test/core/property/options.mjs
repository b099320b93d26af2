// Random options for compartments and calls. The numbers are small, so that limits are met all the time.

export const PRIORITIES = ['critical', 'normal', 'low'];
export const PLANS = ['pro', 'pro', 'unknown', ...Array.from({ length: 12 })];
export const TENANTS = ['a', 'a', 'b', 'c', undefined];

const onlyTypeErrors = (error) => error instanceof TypeError;

// Powers of two, so that both sides count tokens without rounding.
export const quota = (random) => ({ tokens: random.pick([4, 16]), per: random.pick([64, 256]) });

const circuitBreaker = (random) => ({
  failureRateThreshold: random.pick([30, 50, 100]),
  ...(random.chance(0.3) && { slowCallRateThreshold: random.pick([50, 100]) }),
  slowCallDurationThreshold: random.pick([10, 60]),
  minimumNumberOfCalls: random.between(1, 5),
  ...(random.chance(0.3)
    ? { slidingWindowType: 'time', slidingWindowSize: random.between(1, 2) }
    : { slidingWindowType: 'count', slidingWindowSize: random.between(2, 4) }),
  waitDurationInOpenState: random.pick([10, 100]),
  permittedNumberOfCallsInHalfOpenState: random.between(1, 3),
});

export const tenantLimits = (random, fewestSlots) => ({
  ...(random.chance(0.8) && { maxConcurrentCalls: random.between(fewestSlots, 4) }),
  ...(random.chance(0.3) && { maxQueuedCalls: random.between(0, 3) }),
  ...(random.chance(0.3) && { share: random.pick([0.5, 3]) }),
  ...(random.chance(0.15) && { quota: quota(random) }),
});

/** For each option that `configure` can change, a random value. */
export const VALUES = {
  maxConcurrentCalls: (random) => random.between(1, 7),
  maxWaitDuration: (random) => random.pick([0, 40, 200, 1000, 2500]),
  maxQueuedCalls: (random) => random.pick([0, 2, 4, 20, 20]),
  queueOrder: (random) => random.pick(['fifo', 'fifo', 'adaptive']),
  maxCallDuration: (random) => random.pick([30, 300]),
  reservedCalls: (random) => random.pick([0, 0, 1, 2]),
  reservedForCritical: (random) => random.pick([0, 0, 0, 1]),
  share: (random) => random.pick([1, 1, 3]),
  fairness: (random) => random.pick(['turns', 'time']),
  partitions: (random) => ({
    maxConcurrentCalls: random.between(1, 4),
    ...(random.chance(0.4) && { maxQueuedCalls: random.pick([0, 1, 3, 20]) }),
    ...(random.chance(0.2) && { share: 2 }),
    ...(random.chance(0.25) && { quota: quota(random) }),
    ...(random.chance(0.25) && { circuitBreaker: circuitBreaker(random) }),
    // As many as there are tenants, so none may be forgotten. The property `remembered` has fewer.
    ...(random.chance(0.3) && { maxRemembered: new Set(TENANTS).size }),
    plans: { pro: tenantLimits(random, 1) },
    overrides: { b: tenantLimits(random, 0) },
  }),
  quota,
  circuitBreaker,
  obeyRetryAfter: (random) => ({
    max: random.pick([50, 1000]),
    ...(random.chance(0.5) && { scope: random.pick(['compartment', 'partition']) }),
  }),
  isFailure: () => onlyTypeErrors,
  adaptive: (random) => ({ minConcurrentCalls: random.pick([1, 1, 2]) }),
  inherit: (random) => random.chance(0.5),
};

/** The options that a compartment may be without. */
export const OPTIONAL = [
  'maxCallDuration',
  'partitions',
  'quota',
  'circuitBreaker',
  'isFailure',
  'adaptive',
  'obeyRetryAfter',
];

/** The options that `false` turns off. */
const SWITCHES = ['circuitBreaker', 'adaptive', 'obeyRetryAfter'];

export function clusterOptions(random, rejects = random.chance(0.5)) {
  return {
    maxConcurrentCalls: random.between(1, 6),
    ...(random.chance(0.5) && { maxConcurrentCallsPerPartition: random.between(1, 3) }),
    onUnavailable: rejects ? 'reject' : { maxConcurrentCalls: random.between(0, 3) },
  };
}

/** A compartment with each of `features` by the given chance. */
function compartment(random, features, chance) {
  const options = { mode: 'enforce', reentrant: false };
  for (const key in VALUES)
    if (!OPTIONAL.includes(key) || (features.includes(key) && random.chance(chance)))
      options[key] = VALUES[key](random);
  if (options.adaptive) options.maxConcurrentCalls = Math.max(2, options.maxConcurrentCalls);
  return options;
}

/** Names the compartments, and trims the reservations so that `spare` slots of each are left, where it has them. */
function link(list, parents, spare) {
  for (const options of list)
    options.reservedForCritical = Math.min(options.reservedForCritical, options.maxConcurrentCalls - spare);
  const free = list.map((options) => options.maxConcurrentCalls - options.reservedForCritical - spare);
  const entries = list.map((options, index) => {
    const parent = parents[index];
    if (parent === undefined) return [`c${index}`, { ...options, reservedCalls: 0 }];
    const reservedCalls = Math.min(options.reservedCalls, options.maxConcurrentCalls, free[parent]);
    free[parent] -= reservedCalls;
    return [`c${index}`, { ...options, parent: `c${parent}`, reservedCalls }];
  });
  return Object.fromEntries(entries);
}

/** The same compartments in other words: some options of one are in `defaults`, and the others keep theirs. */
export function withDefaults(random, compartments) {
  const all = Object.values(compartments);
  const defaults = {};
  for (const [key, value] of Object.entries(random.pick(all))) {
    const canBeKept = SWITCHES.includes(key) || all.every((options) => key in options);
    if (canBeKept && key !== 'parent' && random.chance(0.5)) defaults[key] = value;
  }
  const reword = (options) => {
    const own = Object.entries(options).filter(([key, value]) => value !== defaults[key]);
    const off = SWITCHES.filter((key) => key in defaults && !(key in options)).map((key) => [key, false]);
    return Object.fromEntries([...own, ...off]);
  };
  const entries = Object.entries(compartments).map(([name, options]) => [name, reword(options)]);
  return { defaults, compartments: Object.fromEntries(entries) };
}

/** Up to five compartments by name. Each is followed by all of its descendants. */
export function forest(random, { features = OPTIONAL, spare = 0, rootChance = 0.2 } = {}) {
  const chance = random.pick([0, 0.15, 0.35, 0.35]);
  const list = Array.from({ length: random.between(1, 5) }, () => compartment(random, features, chance));
  const path = [];
  const parents = list.map((_, index) => {
    path.length = index === 0 || random.chance(rootChance) ? 0 : random.between(1, path.length);
    path.push(index);
    return path.at(-2);
  });
  return link(list, parents, spare);
}

/** A limit of 0 is a pause, which holds jobs for as long as it lasts. */
export function letEveryTenantRun(compartments) {
  for (const { partitions } of Object.values(compartments))
    if (partitions) partitions.overrides.b.maxConcurrentCalls ||= 1;
}

/** Gives the compartments slots to spare, and the first a small quota for each tenant. */
export function shareTenantQuota(compartments) {
  for (const options of Object.values(compartments)) {
    Object.assign(options, { maxConcurrentCalls: 30, maxWaitDuration: 200 });
    delete options.partitions;
  }
  compartments.c0.partitions = { maxConcurrentCalls: 30, quota: { tokens: 8, per: 128 } };
}

/** A parent with `partitions` over many children, some of them through two compartments in between. */
export function wideTree(random) {
  const features = random.chance(0.5) ? [] : ['partitions', 'quota'];
  const list = Array.from({ length: random.between(8, 24) }, () => ({
    ...compartment(random, features, 0.2),
    maxConcurrentCalls: random.between(1, 3),
    maxWaitDuration: random.pick([1000, 2500]),
    maxQueuedCalls: 20,
  }));
  list[0].maxConcurrentCalls = random.between(3, 10);
  list[0].partitions = { maxConcurrentCalls: random.between(1, 5), maxQueuedCalls: 30 };
  const hasReservations = random.chance(0.3);
  if (!hasReservations) for (const options of list) options.reservedCalls = 0;
  const deepest = random.pick([0, 0, 2]);
  const parents = list.map((_, index) =>
    index === 0 ? undefined : index < 3 ? 0 : random.between(0, deepest),
  );
  return link(list, parents, 1);
}
