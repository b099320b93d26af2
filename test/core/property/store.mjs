/** A waiter asks again this soon, even if the store never says that there is room. */
const RETRY_MS = 1000;
const MOST_ASKS_AT_ONCE = 1000;

/** A lease store that is slow, refuses for other processes' sake, loses wake-ups, fails and hangs. */
export class FakeStore {
  /** 'up', 'failing' or 'silent'. */
  health = 'up';
  hasFailed = false;
  asked = 0;
  unanswered = 0;
  leases = new Set();
  /** The latest refusal at each limit, until it is withdrawn. */
  places = new Map();
  /** Slots that other processes hold of each compartment. */
  elsewhere = 0;

  #burst = { at: -1, asks: 0 };

  constructor({ random, clock, require, trace }) {
    Object.assign(this, { random, clock, require, trace });
    this.delays = random.pick([[0], [0, 0, 1, 5], [0, 1, 5, 30, 500]]);
  }

  async acquire(request) {
    const { health } = this;
    const delay = health === 'silent' ? 1500 : this.random.pick(this.delays);
    if (this.#burst.at !== this.clock.now) this.#burst = { at: this.clock.now, asks: 0 };
    if (++this.#burst.asks > MOST_ASKS_AT_ONCE) {
      this.require(false, 'the store is asked in an endless loop');
      return new Promise(() => {});
    }
    this.asked++;
    this.unanswered++;
    this.hasFailed ||= health !== 'up';
    if (delay > 0) await this.clock.sleep(delay);
    this.unanswered--;
    if (health === 'failing') throw new Error('The store is down.');
    const result = this.answer(request, health === 'silent');
    const { compartment, partition, weight } = request;
    this.trace?.(`  store: ${weight} of ${compartment} for ${partition} ${result.reason ?? 'granted'}`);
    return result;
  }

  async ping() {
    if (this.health !== 'up') throw new Error('The store is down.');
  }

  /** Of all tenants, or of the one in `of`. */
  leased(compartment, of) {
    let slots = 0;
    for (const lease of this.leases)
      if (lease.compartment === compartment && (!of || lease.partition === of.partition))
        slots += lease.weight;
    return slots;
  }

  /** A refusal still tells waiters not to ask. */
  get holdsBack() {
    for (const { until } of this.places.values()) if (this.clock.now < until) return true;
    return false;
  }

  /** Of one compartment, or of all. Some wake-ups are lost. */
  wake(compartment) {
    for (const place of this.places.values()) {
      if (compartment !== undefined && place.compartment !== compartment) continue;
      if (this.clock.now >= place.until || this.random.chance(0.2)) continue;
      place.until = 0;
      place.onRoom();
    }
  }

  answer(request, isLate) {
    const { compartment, partition, weight, limit, partitionLimit = Infinity, onRoom } = request;
    const isTenantFull = this.leased(compartment, request) + weight > partitionLimit;
    const isFull = this.leased(compartment) + this.elsewhere + weight > limit;
    if (request.alreadyRunning || !(isFull || isTenantFull)) {
      const lease = { compartment, partition, weight };
      this.leases.add(lease);
      const release = async () => {
        this.require(this.leases.delete(lease), 'a lease was released twice');
        this.clock.after(1, () => this.wake(compartment));
      };
      return { granted: true, release };
    }
    const key = isTenantFull ? `${compartment} ${partition}` : compartment;
    const place = { compartment, onRoom, until: this.clock.now + RETRY_MS };
    if (onRoom !== undefined && !isLate) this.places.set(key, place);
    const withdraw = async () => {
      if (this.places.get(key) === place) this.places.delete(key);
    };
    return { granted: false, reason: isTenantFull ? 'partition-full' : 'cluster-full', withdraw };
  }
}
