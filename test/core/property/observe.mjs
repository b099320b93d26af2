// Observe mode counts as `wouldReject` exactly what enforcing refuses, given the same calls.
import { settle } from './clock.mjs';
import { forest, PLANS, PRIORITIES, TENANTS } from './options.mjs';

/** Stretches every duration, so that two things seldom happen in one millisecond. */
const SCALE = 1000;
const CALLS = 60;
const BROKEN = new TypeError('broken');

/** Gives the statuses, or undefined if two timers fell together, since the modes may fire those in another order. */
async function play({ library, clock }, compartments, mode, calls) {
  clock.reset();
  const entries = Object.entries(compartments).map(([name, options]) => [name, { ...options, mode }]);
  const registry = new library.BulkheadRegistry({ compartments: Object.fromEntries(entries) });
  for (const { at, name, ms, fails, options } of calls) {
    const work = async () => {
      await clock.sleep(ms);
      if (fails) throw BROKEN;
    };
    clock.after(at, () =>
      registry
        .get(name)
        .execute(work, options)
        .catch(() => {}),
    );
  }
  let hasTie = false;
  for (let before = -1; clock.fireNext(1e9); before = clock.now) {
    hasTie ||= clock.now === before;
    await settle();
  }
  return hasTie ? undefined : Object.values(registry.status());
}

export async function observe(run) {
  const { random, require } = run;
  const compartments = forest(random, { features: ['partitions', 'quota', 'circuitBreaker', 'isFailure'] });
  for (const options of Object.values(compartments)) {
    options.maxWaitDuration *= SCALE;
    const { plans, overrides } = options.partitions ?? {};
    for (const { quota, circuitBreaker } of [options, options.partitions, plans?.pro, overrides?.b].filter(
      Boolean,
    )) {
      if (quota) quota.per *= SCALE;
      if (!circuitBreaker) continue;
      circuitBreaker.waitDurationInOpenState *= SCALE;
      circuitBreaker.slowCallDurationThreshold *= SCALE;
      if (circuitBreaker.slidingWindowType === 'time') circuitBreaker.slidingWindowSize *= 100;
    }
  }
  const calls = Array.from({ length: CALLS }, () => ({
    at: random.between(1, 400 * SCALE),
    name: random.pick(Object.keys(compartments)),
    ms: random.between(1, 60 * SCALE),
    fails: random.chance(0.3),
    options: {
      partition: random.pick(TENANTS),
      plan: random.pick(PLANS),
      priority: random.pick(PRIORITIES),
      weight: random.pick([1, 1, 1, 2, 3]),
      cost: random.pick([0, 1, 1, 3, 5]),
    },
  }));
  run.trace?.(JSON.stringify({ compartments, calls }));
  const enforced = await play(run, compartments, 'enforce', calls);
  const observed = await play(run, compartments, 'observe', calls);
  for (const [index, { totals, wouldReject }] of enforced && observed ? observed.entries() : []) {
    const { rejected } = enforced[index].totals;
    require(totals.rejected === 0, `c${index} refused a call in observe mode`);
    require(wouldReject === rejected, `c${index} would reject ${wouldReject} calls, but rejects ${rejected}`);
    if (rejected > 0) run.seen.add('would-reject');
  }
  // Each call arrives and ends, in both modes.
  return CALLS * 4;
}
