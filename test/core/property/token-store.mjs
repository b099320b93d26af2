import { Bucket } from './bucket.mjs';
import { FakeStore } from './store.mjs';

const REASONS = { quotaPerPartition: 'partition-quota-exhausted', quota: 'quota-exhausted' };
const ROUNDING = 1e-9;

/** A `FakeStore` that also keeps quotas, and knows what each call has paid. It tells calls apart by their cost. */
export class TokenStore extends FakeStore {
  keepsQuotas = true;
  /** When a quota last grew by more than its refill. */
  refundedAt = -Infinity;
  #buckets = new Map();
  #paid = new Map();

  /** The `cluster.quota` that each compartment must ask with, once it has been overridden. */
  expected = new Map();

  acquire(request) {
    const quota = this.expected.get(request.compartment);
    const given = request.tokens?.quota;
    if (quota && given && (given.tokens !== quota.tokens || given.per !== quota.per))
      this.require(false, `${request.compartment} asks with a quota that was overridden`);
    return super.acquire(request);
  }

  paid(compartment, cost) {
    return this.#paid.get(`${compartment} ${cost}`) ?? 0;
  }

  /** Those of `quotas` that are set, as pairs of the option's name and its bucket. */
  bucketsOf(compartment, partition, quotas) {
    return Object.keys(REASONS).flatMap((option) => {
      if (quotas[option] === undefined) return [];
      const key = option === 'quota' ? compartment : `${compartment} ${partition}`;
      const bucket = this.#buckets.get(key) ?? new Bucket(quotas[option], this.clock);
      bucket.configure(quotas[option]);
      this.#buckets.set(key, bucket);
      return [[option, bucket]];
    });
  }

  answer(request, isLate) {
    const { compartment, partition, tokens, limit, partitionLimit, alreadyRunning } = request;
    if (tokens === undefined) return super.answer(request, isLate);
    const { cost } = tokens;
    const buckets = this.bucketsOf(compartment, partition, tokens);
    const tokensLeft = () => Object.fromEntries(buckets.map(([option, bucket]) => [option, bucket.tokens]));
    const [short] = buckets.find(([, bucket]) => bucket.msUntil(cost) > ROUNDING) ?? [];
    if (short && !alreadyRunning) return { granted: false, reason: REASONS[short], tokensLeft: tokensLeft() };
    const hasSlots = limit < Infinity || partitionLimit !== undefined;
    const release = async () => this.require(false, 'a lease with no slots was released');
    const result = hasSlots ? super.answer(request, isLate) : { granted: true, release };
    const addCost = async (amount) => {
      for (const [, bucket] of buckets) bucket.spend(amount);
      this.#paid.set(`${compartment} ${cost}`, this.paid(compartment, cost) + amount);
      if (amount < 0) this.refundedAt = this.clock.now;
    };
    if (result.granted) void addCost(cost);
    return { ...result, addCost, tokensLeft: tokensLeft() };
  }
}
