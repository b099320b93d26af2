import { Breaker } from './breaker.mjs';
import { Bucket } from './bucket.mjs';

/** The model of one tenant in one compartment. */
class Tenant {
  /** Slots of the calls that started while the compartment had `partitions`. */
  active = 0;
  plan = undefined;
  limits = undefined;
  breaker = undefined;
  #bucket = undefined;

  constructor(key, options, clock) {
    this.key = key;
    this.clock = clock;
    this.configure(options);
  }

  configure(options) {
    const { plans, overrides, circuitBreaker } = options;
    const limits = (this.limits = { ...options, ...plans?.[this.plan], ...overrides?.[this.key] });
    if (limits.quota) (this.#bucket ??= new Bucket(limits.quota, this.clock)).configure(limits.quota);
    if (circuitBreaker && circuitBreaker !== this.breaker?.options) this.breaker?.configure(circuitBreaker);
    this.breaker = circuitBreaker && (this.breaker ?? new Breaker(circuitBreaker, this.clock));
  }

  /** What it has spent stays spent while it is on a plan with no quota. */
  get bucket() {
    return this.limits.quota && this.#bucket;
  }
}

/** The model of `partitions`. It forgets no tenant, and the library must not either, with so few. */
export class Tenants {
  all = new Map();

  constructor(options, clock) {
    this.options = options;
    this.clock = clock;
  }

  configure(options) {
    this.options = options;
    for (const tenant of this.all.values()) tenant.configure(options);
  }

  get(key) {
    return this.all.get(key) ?? this.all.set(key, new Tenant(key, this.options, this.clock)).get(key);
  }

  /** Says whether it is a new one. */
  setPlan(key, plan) {
    if (plan === undefined || this.options.plans === undefined || plan === this.get(key).plan) return false;
    this.get(key).plan = plan;
    this.get(key).configure(this.options);
    return true;
  }

  get haveQuotas() {
    const { quota, plans, overrides } = this.options;
    return Boolean(quota ?? plans?.pro.quota ?? overrides?.a?.quota ?? overrides?.b?.quota);
  }
}
