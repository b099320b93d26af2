// `maxRemembered`: idle tenants are forgotten only past it, those that owe nothing first, and then the longest idle.

const TENANTS = ['a', 'b', 'c', 'd', 'e', 'f', 'g'];
const STEPS = 300;
const TOKENS = 6;
const BROKEN = new TypeError('broken');
// The clock stands still, so nothing refills, and the first failure keeps a circuit open.
const BREAKER = { minimumNumberOfCalls: 1, failureRateThreshold: 1, slidingWindowSize: 1 };

const owes = ({ spent, isOpen }) => spent > 0 || isOpen;

export async function remembered({ library, random, require, seen, trace, hasFailed }) {
  const circuitBreaker = random.chance(0.5) && BREAKER;
  let maxRemembered = random.between(0, 5);
  const partitions = {
    quota: { tokens: TOKENS, per: '1h' },
    plans: { pro: {} },
    circuitBreaker,
    maxRemembered,
  };
  trace?.(JSON.stringify(partitions));
  const compartments = { c: { maxConcurrentCalls: STEPS, partitions } };
  const compartment = new library.BulkheadRegistry({ compartments }).get('c');
  /** The longest idle first. */
  const known = new Map();
  const running = [];

  const forgetExcess = () => {
    const idle = [...known.values()].filter(({ active }) => active === 0);
    idle.sort((a, b) => owes(a) - owes(b));
    for (const tenant of idle.slice(0, Math.max(0, idle.length - maxRemembered))) {
      known.delete(tenant.key);
      seen.add(owes(tenant) ? 'forgot-a-debt' : 'forgot-a-plan');
    }
  };
  const note = (tenant) => {
    known.delete(tenant.key);
    if (tenant.active > 0 || owes(tenant) || tenant.plan || circuitBreaker) known.set(tenant.key, tenant);
    forgetExcess();
  };
  const tenantOf = (key, plan) => known.get(key) ?? { key, plan, active: 0, spent: 0, isOpen: false };

  const call = (key, plan, cost) => {
    trace?.(`call of ${key} on ${plan} for ${cost}`);
    if (plan) note(Object.assign(tenantOf(key), { plan }));
    const tenant = tenantOf(key, plan);
    const fits = !tenant.isOpen && tenant.spent + cost <= TOKENS;
    const permit = compartment.tryAcquire({ partition: key, plan, cost });
    require(fits === (permit !== undefined), `a call of ${key} was ${permit ? 'admitted' : 'refused'}`);
    if (permit) {
      tenant.active++;
      tenant.spent += cost;
      running.push({ tenant, permit });
    }
    note(tenant);
  };
  const end = (fails) => {
    const [{ tenant, permit }] = running.splice(random.between(0, running.length - 1), 1);
    trace?.(`end of ${tenant.key}${fails ? ', which fails' : ''}`);
    if (fails) permit.fail(BROKEN);
    permit.release();
    tenant.active--;
    tenant.isOpen ||= fails && circuitBreaker !== false;
    note(tenant);
  };

  for (let step = 0; step < STEPS && !hasFailed(); step++) {
    if (random.chance(0.01)) {
      maxRemembered = random.between(0, 5);
      trace?.(`maxRemembered ${maxRemembered}`);
      compartment.configure({ partitions: { maxRemembered } });
      forgetExcess();
    } else if (running.length > 0 && random.chance(0.6)) end(random.chance(0.15));
    else call(random.pick(TENANTS), random.pick(['pro', undefined, undefined]), random.pick([0, 0, 1, 3]));
    for (const key of TENANTS) {
      const { plan, spent, isOpen } = tenantOf(key);
      const its = compartment.partitionStatus(key);
      if (its.plan !== plan || its.quotaAvailable !== TOKENS - spent || (its.circuit === 'open') !== isOpen)
        require(false, `${key} is ${JSON.stringify(its)}, not ${JSON.stringify(tenantOf(key))}`);
    }
  }
  return STEPS;
}
