// Several registries share quotas through one store: each call pays once, a call that never ran pays nothing, and an
// override made in one is obeyed by all.
import { Bucket } from './bucket.mjs';
import { Clients, closeAll } from './clients.mjs';
import { settle } from './clock.mjs';
import { forest, letEveryTenantRun, quota } from './options.mjs';
import { TokenStore } from './token-store.mjs';

const STEPS = 300;
const ROUNDING = 1e-6;
/** The longest that a waiter is kept for the answers of a slow store, for each compartment that asks it. */
const SILENCE_MS = 1000;
/** After a refund, a process may go by its own estimate for this long. */
const ESTIMATE_MS = 1000;
/** Timers count whole milliseconds. */
const TIMER_MS = 3;

const slowQuota = (random) => (random.chance(0.3) ? { tokens: 16, per: 1024 } : quota(random));

function clusterOptions(random) {
  const quotas = random.pick([['quota'], ['quotaPerPartition'], ['quota', 'quotaPerPartition']]);
  const slots = random.chance(0.3) && { maxConcurrentCalls: random.between(2, 6) };
  return {
    ...slots,
    ...Object.fromEntries(quotas.map((option) => [option, slowQuota(random)])),
    onUnavailable: random.chance(0.4) ? 'reject' : { ...slots, quota: quota(random) },
  };
}

/** One text, and a message to every member when it changes. */
function fleetStoreOn(clock) {
  const members = new Set();
  let stored = { revision: '', text: '' };
  const write = async (text, { revision }) => {
    if (revision !== stored.revision) return false;
    stored = { revision: String(Number(revision) + 1), text };
    for (const member of members) member.onChange();
    return true;
  };
  const read = async () => ({ ...stored, time: clock.now });
  return {
    join: (member) => (
      members.add(member),
      { read, write, ask: async () => [], close: () => members.delete(member) }
    ),
  };
}

class Trial {
  calls = [];

  constructor(run) {
    Object.assign(this, run);
    const { random, library } = run;
    const features = random.pick([[], [], ['partitions', 'quota', 'circuitBreaker', 'maxCallDuration']]);
    const compartments = forest(random, { features, spare: 1 });
    for (const options of Object.values(compartments)) {
      if (random.chance(options.parent ? 0.3 : 0.9)) options.cluster = clusterOptions(random);
    }
    letEveryTenantRun(compartments);
    const count = random.between(1, 3);
    this.hasLocalLimits = features.length > 0;
    this.mayFail = random.chance(0.5);
    this.store = new TokenStore(run);
    this.trace?.(JSON.stringify({ count, delays: this.store.delays, compartments }));
    const fleetStore = fleetStoreOn(run.clock);
    this.processes = Array.from({ length: count }, () => {
      const registry = new library.BulkheadRegistry({ compartments, leaseStore: this.store, fleetStore });
      return new Clients(run, registry, compartments);
    });
  }

  get isStorePrompt() {
    return !this.store.hasFailed && this.store.delays.length === 1;
  }

  async play() {
    const { random, clock, store, processes } = this;
    const longestMs = random.pick([10, 40, 400]);
    await settle();
    for (let step = 0; step < STEPS && !this.hasFailed(); step++) {
      const clients = random.pick(processes);
      const level = random.pick(clients.levels);
      const roll = random.next() * 100;
      if (roll < 60) void this.call(clients, level);
      else if (roll < 92) await this.advance(clock.now + random.between(1, longestMs));
      else if (roll < 96) clients.abort(random.pick(clients.waiting));
      else if (roll < 97) clients.raiseLimit(level, random.between(0, 2));
      else if (roll < 98) await this.override(clients, level);
      else if (this.mayFail) this.setHealth(random.pick(['up', 'up', 'failing', 'silent']));
      await settle();
    }
    this.setHealth('up');
    for (const clients of processes) await clients.drain();
    // A call that has left keeps its slots until the store has answered.
    await this.advance(clock.now + 2 * SILENCE_MS);
    for (const clients of processes) clients.checkCounts();
    for (const call of this.calls) this.checkPaid(call);
    this.require(store.leases.size === 0, 'a lease is left');
    return STEPS;
  }

  async advance(time) {
    while (!this.hasFailed() && this.clock.fireNext(time)) await settle();
  }

  setHealth(health) {
    this.trace?.(`store ${health}`);
    this.store.health = health;
  }

  async override({ registry }, { name, options: { cluster } }) {
    if (cluster?.quota === undefined) return;
    const changes = { quota: slowQuota(this.random) };
    this.trace?.(`override ${name} ${JSON.stringify(changes)}`);
    this.store.refundedAt = this.clock.now;
    for (const { levels } of this.processes) {
      const level = levels.find((other) => other.name === name);
      level.options = { ...level.options, cluster: { ...cluster, ...changes } };
    }
    this.store.expected.delete(name);
    await registry.fleet.override(name, { cluster: changes });
    await settle();
    this.store.expected.set(name, changes.quota);
    this.seen.add('overridden');
  }

  async call(clients, level) {
    const { random, clock } = this;
    const call = clients.draft(this.calls.length, level, random.pick(['call', 'call', 'request', 'job']));
    call.cost = call.options.cost = random.pick([1, 1, 1, 3, 5]) - call.id / 2 ** 16;
    call.clustered = level.path.filter(({ options }) => options.cluster);
    call.isAlone = clients.waiting.length === 0;
    for (const other of clients.waiting) other.isAlone = false;
    this.calls.push(call);
    const answered = clients.make(call, (permit) => this.work(call, permit));
    if (call.maxWaitMs < Infinity) this.checkAnsweredInTime(call, clients);
    await answered;
    if (call.startedAt > call.arrivedAt) this.seen.add('waited');
    if (/quota-exhausted/.test(call.reason)) this.checkQuotaWasShort(call, clock.now);
  }

  async work(call, permit) {
    const { random, store } = this;
    call.paidAt = call.clustered.filter(({ name }) => store.paid(name, call.options.cost) > 0);
    for (const level of call.clustered) if (!call.paidAt.includes(level)) this.checkOutage(call, level);
    await this.clock.sleep(random.pick([1, 5, 30, 200]));
    if (call.paidAt.length < call.clustered.length || random.chance(0.8)) return;
    call.cost = random.between(0, 7);
    this.trace?.(`  ${call.id} costs ${call.cost}`);
    permit.setCost(call.cost);
    this.seen.add('set-cost');
  }

  checkOutage({ id, cost }, level) {
    const { onUnavailable } = level.options.cluster;
    const mayRun = this.store.hasFailed && onUnavailable !== 'reject';
    this.require(mayRun, `call ${id} started without paying ${level.name}`);
    this.seen.add('ran-without-store');
    // Beside another cluster limit it may spend these tokens long before it starts.
    const isShared = this.processes[0].levels.some(
      ({ name, path, options }) =>
        name !== level.name && options.cluster && path.at(-1).name === level.path.at(-1).name,
    );
    if (!mayRun || isShared) return;
    level.outage ??= new Bucket(onUnavailable.quota, this.clock);
    this.require(
      level.outage.msUntil(cost) < ROUNDING,
      `call ${id} overspent onUnavailable of ${level.name}`,
    );
    level.outage.spend(cost);
  }

  checkAnsweredInTime(call, { waiting }) {
    const check = () => this.require(!waiting.includes(call), `call ${call.id} is overdue`);
    const levels = call.clustered.length;
    this.clock.after(call.maxWaitMs + TIMER_MS, () => {
      // Each level that turns out to be down has the call start again, and ask the others once more.
      if (!this.isStorePrompt) this.clock.after((SILENCE_MS * levels * (levels + 1)) / 2, check);
      else check();
    });
  }

  checkQuotaWasShort({ id, isAlone, clustered, options, cost }, time) {
    const { store } = this;
    if (!isAlone || this.hasLocalLimits || !this.isStorePrompt) return;
    // A parent's refusal is followed by its child's refund, in the same moment.
    if (time - store.refundedAt <= ESTIMATE_MS) return;
    const buckets = clustered.flatMap((level) =>
      store.bucketsOf(level.name, options.partition, level.options.cluster),
    );
    const wasShort = ([, bucket]) => bucket.msUntil(cost) > -TIMER_MS;
    this.require(buckets.some(wasShort), `call ${id} was refused while its quotas had room`);
    this.seen.add('refused-alone');
  }

  checkPaid({ id, clustered, paidAt = [], options, cost }) {
    for (const level of clustered) {
      const paid = this.store.paid(level.name, options.cost);
      const due = paidAt.includes(level) ? cost : 0;
      this.require(Math.abs(paid - due) < ROUNDING, `call ${id} paid ${paid} to ${level.name}, not ${due}`);
    }
  }
}

export async function replicas(run) {
  const trial = new Trial(run);
  const steps = await trial.play();
  await closeAll(
    run,
    trial.processes.map(({ registry }) => registry),
  );
  return steps;
}
