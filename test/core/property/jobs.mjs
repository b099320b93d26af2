// The second property: jobs all run, once, within the limits, and leave room for requests.
import { settle } from './clock.mjs';
import { Call, largestWeight, levelsOf, obstacleOf } from './model.mjs';
import { forest, letEveryTenantRun, PRIORITIES, TENANTS } from './options.mjs';

/** Longer than any quota, open circuit or claim of a request can hold a job back. */
const HANG_MS = 20_000;
const BROKEN = new TypeError('broken');

class Trial {
  calls = 0;
  steps = 0;
  unfinished = 0;
  lastProgressAt = 0;

  constructor(run, compartments) {
    Object.assign(this, run);
    letEveryTenantRun(compartments);
    this.trace?.(JSON.stringify(compartments));
    this.registry = new run.library.BulkheadRegistry({ compartments });
    this.levels = levelsOf(compartments, true, run.clock);
  }

  get hasLoggedCycle() {
    return this.log.some((line) => line.includes('in the cycle'));
  }

  /** Starts `work` after `ms`, and has `finish` wait for it. */
  later(ms, work) {
    this.unfinished++;
    this.clock.after(ms, () => void work().finally(() => this.unfinished--));
  }

  async job(plan) {
    const job = new this.library.Job();
    await job.run(() => this.call(plan, undefined, true));
    job.end();
  }

  /** Makes the call and those inside it, and says whether it ran. */
  async call(plan, outer, isJob) {
    const { level, tenant, rank, weight, cost } = plan;
    const call = new Call(this.calls++, level, plan, outer, isJob);
    if (isJob && weight > largestWeight(call)) {
      call.weight = largestWeight(call);
      this.seen.add('cut-to-fit');
    }
    const options = { partition: tenant, priority: PRIORITIES[rank], weight, cost };
    this.trace?.(
      `${isJob ? 'job' : 'request'} ${call.id} on ${level.name} ${JSON.stringify(options)} in ${outer?.id}`,
    );
    this.steps++;
    try {
      const ended = this.registry.get(level.name).execute(() => this.work(call, plan), options);
      call.hasWaited = true;
      await ended;
    } catch (error) {
      if (error !== BROKEN && (isJob || !error.reason))
        this.require(false, `call ${call.id} got ${String(error)}`);
    }
    if (isJob && call.startedAt === undefined) this.require(false, `job ${call.id} never ran`);
    return call.startedAt !== undefined;
  }

  async work(call, { ms, inner = [], isParallel, fails }) {
    this.start(call);
    // Even with no time, so that the waiters which got their slots together start before any call inside them.
    await (ms > 0 ? this.clock.sleep(ms) : Promise.resolve());
    if (isParallel) await Promise.all(inner.map((plan) => this.call(plan, call, true)));
    else for (const plan of inner) await this.call(plan, call, true);
    this.trace?.(`  ${call.id} ends${fails ? ' and fails' : ''}`);
    this.steps++;
    call.end('ignored');
    if (fails) throw BROKEN;
  }

  start(call) {
    const { id, isJob, around, arrivedAt, level, hasWaited } = call;
    const obstacle = obstacleOf(call);
    this.trace?.(`  ${id} starts`);
    if (call.state !== 'waiting') this.require(false, `call ${id} ran twice`);
    if (obstacle !== undefined) {
      this.seen.add('over-limit-in-cycle');
      this.require(
        around.length > 0 && hasWaited && this.hasLoggedCycle,
        `call ${id} started in spite of ${obstacle}`,
      );
    }
    if (isJob) this.lastProgressAt = this.clock.now;
    if (isJob && hasWaited) this.seen.add(around.length > 0 ? 'inner-waited' : 'job-waited');
    if (isJob && this.clock.now > arrivedAt + level.options.maxWaitDuration) this.seen.add('waited-past-max');
    if (call.enclosing) this.seen.add(call.path.length > 0 ? 'shared-a-parent' : 'shared-a-slot');
    call.start();
  }

  async finish() {
    const { clock, require } = this;
    while (this.unfinished > 0 && !this.hasFailed()) {
      require(clock.fireNext(this.lastProgressAt + HANG_MS), 'jobs hang');
      await settle();
    }
    if (this.hasFailed()) return this.steps;
    for (const [name, { active, queued, circuit }] of Object.entries(this.registry.status())) {
      require(active + queued === 0, `${name} is not empty`);
      if (circuit !== undefined && circuit !== 'closed') this.seen.add('circuit-opened');
    }
    const end = clock.now + HANG_MS;
    while (clock.fireNext(end));
    require(clock.timers.length === 0, 'a timer is left');
    return this.steps;
  }
}

/** A call and those inside it. With `isOrdered`, an inner call is never on an earlier compartment. */
function planOf(random, levels, isOrdered, depth) {
  const index = random.between(0, levels.length - 1);
  const inner = () => planOf(random, isOrdered ? levels.slice(index) : levels, isOrdered, depth - 1);
  return {
    level: levels[index],
    tenant: random.pick(TENANTS),
    rank: random.pick([0, 1, 2, undefined, undefined]),
    weight: random.pick([1, 1, 1, 2, 3, 9]),
    cost: random.pick([0, 1, 1, 3, 20]),
    ms: random.pick([0, 1, 5, 30]),
    fails: random.chance(0.2),
    isParallel: random.chance(0.3),
    inner: Array.from({ length: depth > 0 ? random.between(0, 2) : 0 }, inner),
  };
}

/** Nested jobs beside requests. */
export const nestedJobs = (isOrdered) => async (run) => {
  const { random } = run;
  const features = ['partitions', 'quota', 'circuitBreaker', 'isFailure', 'adaptive'];
  const trial = new Trial(run, forest(random, { features, spare: 1, rootChance: 0.4 }));
  for (let count = random.between(2, 40); count > 0; count--) {
    const isJob = random.chance(0.7);
    const plan = planOf(random, trial.levels, isOrdered, isJob ? 2 : 0);
    trial.later(random.between(0, 100), () => (isJob ? trial.job(plan) : trial.call(plan, undefined, false)));
  }
  const steps = await trial.finish();
  if (isOrdered)
    run.require(!trial.hasLoggedCycle, 'a cycle was logged, though compartments are taken in one order');
  return steps;
};

/** Light requests, one at a time, beside a backlog that lasts. Neither may starve the other. */
export async function backlog(run) {
  const { random, clock, require } = run;
  const compartments = forest(random, { features: ['partitions', 'quota'], spare: 1, rootChance: 0 });
  // An open circuit refuses requests by right.
  for (const { partitions } of Object.values(compartments)) delete partitions?.circuitBreaker;
  const trial = new Trial(run, compartments);
  const planOn = (level, ms) => ({ level, tenant: 'a', weight: 1, cost: 1, ms });
  const job = { ...planOn(random.pick(trial.levels), random.pick([20, 45])), weight: random.pick([1, 1, 2]) };
  const request = planOn(random.pick(trial.levels), 3);
  const REQUESTS = 30;
  let [made, admitted, jobsRun] = [0, 0, 0];
  // Each job is followed by another, so that 20 are always there.
  for (let count = 0; count < 20; count++)
    trial.later(0, async () => {
      for (; made < REQUESTS; jobsRun++) await trial.job(job);
    });
  trial.later(50, async () => {
    const before = jobsRun;
    for (; made < REQUESTS; made++) {
      if (await trial.call(request, undefined, false)) admitted++;
      await clock.sleep(random.between(70, 130));
    }
    require(admitted >= REQUESTS / 3, `only ${admitted} of ${REQUESTS} requests ran beside the backlog`);
    require(jobsRun > before, 'no job ran beside the requests');
    run.seen.add(admitted < REQUESTS ? 'request-claimed-room' : 'all-requests-ran');
  });
  return trial.finish();
}
