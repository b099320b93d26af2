// Tenants and children that always wait get starts, or slot time, in proportion to their shares.
import { settle } from './clock.mjs';

const SHARES = [0.5, 1, 2, 5];
const ROUNDS = 3;
const CALLS_PER_ROUND = 150;

/** The children of a compartment, or its tenants. */
class Contest {
  /** Each with its `share`, and what it has had for that in this round: `starts` and `ms`. */
  flows = new Map();

  constructor(name) {
    this.name = name;
  }

  begin(isByTime, shareOf) {
    this.isByTime = isByTime;
    for (const [key, flow] of this.flows) Object.assign(flow, { share: shareOf(key), starts: 0, ms: 0 });
  }

  join(key, callMs) {
    const longestMs = Math.max(callMs, this.flows.get(key)?.longestMs ?? 0);
    this.flows.set(key, { share: 1, starts: 0, ms: 0, longestMs });
  }

  count(key, ms) {
    const flow = this.flows.get(key);
    flow.starts += 1 / flow.share;
    flow.ms += ms / flow.share;
  }

  /** Describes two flows that are further apart than a turn of each explains, or by time a call in each slot. */
  findUnfair(slots) {
    const flows = [...this.flows];
    const longestMs = Math.max(...flows.map(([, flow]) => flow.longestMs));
    for (const [key, flow] of flows) {
      for (const [otherKey, other] of flows) {
        const turns = 1 / flow.share + 1 / other.share;
        const lead = this.isByTime
          ? (flow.ms - other.ms) / (2 * slots * longestMs)
          : flow.starts - other.starts;
        if (lead > turns + 1e-9) return `${key} is ${lead} turns ahead of ${otherKey} in ${this.name}`;
      }
    }
    return undefined;
  }
}

function drawOptions(random, children) {
  const some = (key, values) => ({ [key]: random.chance(0.6) ? random.pick(values) : undefined });
  const level = () => ({
    ...some('fairness', ['turns', 'time']),
    ...some('share', SHARES),
    partitions: {
      share: random.chance(0.2) ? random.pick(SHARES) : undefined,
      plans: { pro: some('share', SHARES) },
      overrides: { b: some('share', SHARES) },
    },
  });
  return Object.fromEntries(['top', ...children].map((name) => [name, level()]));
}

/** Tenants `b` and `c` are on the plan. */
const planOf = (tenant) => (tenant === 'a' ? undefined : 'pro');

const shareIn = ({ partitions: { share, plans, overrides } }, tenant) =>
  overrides[tenant]?.share ?? plans[planOf(tenant)]?.share ?? share;

export async function shares({ library, random, clock, require, seen, trace, hasFailed }) {
  const slots = random.between(1, 3);
  const children = ['x', 'y', 'z'].slice(0, random.between(1, 3));
  const child = { parent: 'top', maxWaitDuration: '1h' };
  const compartments = {
    top: { maxConcurrentCalls: slots },
    ...Object.fromEntries(children.map((name) => [name, child])),
  };
  const registry = new library.BulkheadRegistry({ compartments });
  const contests = new Map(['top', ...children].map((name) => [name, new Contest(name)]));
  const top = contests.get('top');
  let starts = 0;
  let isOver = false;

  const configure = () => {
    const options = drawOptions(random, children);
    trace?.(JSON.stringify({ slots, options }));
    const withNulls = (object) =>
      Object.fromEntries(Object.entries(object).map(([key, value]) => [key, value ?? null]));
    for (const [name, its] of Object.entries(options))
      registry.get(name).configure(withNulls({ ...its, partitions: withNulls(its.partitions) }));
    return options;
  };
  const beginRound = (options) => {
    top.begin(options.top.fairness === 'time', (name) => options[name].share ?? 1);
    for (const name of children)
      contests
        .get(name)
        .begin(
          (options[name].fairness ?? options.top.fairness) === 'time',
          (tenant) => shareIn(options[name], tenant) ?? shareIn(options.top, tenant) ?? 1,
        );
  };
  const call = (name, tenant, ms) => {
    const onStart = (permit) => {
      trace?.(`  ${tenant} starts in ${name} for ${ms}`);
      starts++;
      top.count(name, ms);
      contests.get(name).count(tenant, ms);
      clock.after(ms, () => permit.release());
      call(name, tenant, ms);
    };
    if (!isOver)
      void registry
        .get(name)
        .acquire({ partition: tenant, plan: planOf(tenant) })
        .then(onStart);
  };
  const play = async (calls, isJudged) => {
    for (const end = starts + calls; starts < end && !hasFailed();) {
      require(clock.fireNext(clock.now + 1000), 'no call is running');
      await settle();
      for (const contest of isJudged ? contests.values() : []) {
        const fault = contest.findUnfair(slots);
        require(fault === undefined, fault);
      }
    }
  };

  let options = configure();
  for (const name of children) {
    for (const tenant of ['a', 'b', 'c'].slice(random.between(0, 2))) {
      const ms = random.pick([2, 5, 20]);
      top.join(name, ms);
      contests.get(name).join(tenant, ms);
      for (let count = 0; count <= slots; count++) call(name, tenant, ms);
    }
  }
  await settle();
  for (let round = 0; round < ROUNDS; round++) {
    // The first calls took free slots, and a change leaves turns that were given under the old shares.
    await play(30, false);
    beginRound(options);
    await play(CALLS_PER_ROUND, true);
    for (const { flows, isByTime } of contests.values())
      if (new Set([...flows.values()].map(({ share }) => share)).size > 1)
        seen.add(isByTime ? 'shared-time' : 'shared-turns');
    options = configure();
  }
  isOver = true;
  // Each call arrives and ends.
  return starts * 2;
}
