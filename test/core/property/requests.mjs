// The first property: random calls, endings, cancels and changes keep every rule of admission.
import { Callers } from './callers.mjs';
import { Changes } from './changes.mjs';
import { realTurn, settle } from './clock.mjs';
import { levelsOf } from './model.mjs';
import { clusterOptions, forest, shareTenantQuota, wideTree, withDefaults } from './options.mjs';
import { Referee } from './referee.mjs';
import { FakeStore } from './store.mjs';

class Trial {
  constructor(run, shape) {
    const { random, clock, library } = run;
    run.usesPlans = random.chance(0.3);
    run.enabled = !random.chance(0.06);
    Object.assign(this, run);
    const compartments = shape === 'wide' ? wideTree(random) : forest(random);
    const observes = shape === 'local' && random.chance(0.15) ? random.pick([0.4, 1]) : 0;
    const reentrant = random.pick([0, 0, 0.4]);
    for (const options of Object.values(compartments)) {
      if (random.chance(observes)) options.mode = 'observe';
      options.reentrant = random.chance(reentrant);
      if (shape === 'cluster' && random.chance(options.parent ? 0.3 : 0.8))
        options.cluster = clusterOptions(random);
    }
    // Otherwise a tenant's quota is seldom all that its calls in several children wait for.
    run.sharesQuota = shape === 'local' && random.chance(0.1);
    if (run.sharesQuota) shareTenantQuota(compartments);
    const { enabled } = run;
    const shutdownTimeout = (this.shutdownTimeout = random.pick([10_000, 20_000]));
    const given = random.chance(0.2) ? withDefaults(random, compartments) : { compartments };
    this.trace?.(JSON.stringify({ enabled, shutdownTimeout, ...given }));
    this.shape = shape;
    this.failureRate = random.pick([0.05, 0.3, 0.95]);
    this.store = new FakeStore(run);
    this.registry = new library.BulkheadRegistry({
      ...given,
      enabled,
      shutdownTimeout,
      leaseStore: this.store,
    });
    this.levels = levelsOf(compartments, enabled, clock);
    this.referee = new Referee(run, this.registry, this.levels, this.store);
    this.callers = new Callers(run, this.referee, shape);
    this.changes = new Changes(run, this.referee);
    // A subscriber turns the fast path off.
    if (random.chance(0.2)) this.registry.events.subscribe(() => {});
  }

  async play(steps) {
    const { random, referee, clock, callers, changes } = this;
    const closesAt = random.chance(0.15) ? steps - 30 : -1;
    let step = 0;
    for (; step < steps && !this.hasFailed() && !referee.hasClosed; step++) {
      const roll = random.next() * 100;
      let call;
      if (step === closesAt) this.close();
      else if (roll < 48) call = callers.submit();
      else if (roll < 80) callers.end(random.pick(referee.running), random.chance(this.failureRate));
      else if (roll < 91) await this.advance(random.pick([1, 10, 10, 40, 150]));
      else if (roll < 94) callers.abort(random.pick(random.chance(0.7) ? referee.waiters : referee.running));
      else if (roll < 96) callers.setCost(random.pick(referee.running));
      else if (roll < 96.6) changes.resize(random.pick(this.levels));
      else if (roll < 97.6) changes.configure(random.pick(this.levels));
      else if (roll < 98.2) callers.map(random.pick(this.levels));
      else if (roll < 98.6) changes.pause(random.pick(this.levels));
      else if (this.shape === 'cluster') this.disturbStore();
      else if (roll < 99.2) changes.override(random.pick(this.levels));
      else call = callers.submit();
      await settle();
      if (callers.needsRealTurn) await this.takeRealTurns();
      if (call !== undefined) referee.checkArrival(call);
      referee.checkAtRest();
      if (random.chance(0.1)) referee.checkStatus(random.pick(this.levels));
      for (const { id, timesOutAt, hasTimedOut } of referee.running)
        if (clock.now >= timesOutAt && !hasTimedOut) this.require(false, `call ${id} did not time out`);
    }
    if (!this.hasFailed()) await this.drain();
    return step;
  }

  async drain() {
    const { referee, store, clock, require } = this;
    store.health = 'up';
    store.elsewhere = 0;
    for (let round = 0; referee.running.length + referee.waiters.length > 0 && !this.hasFailed(); round++) {
      if (referee.running.length > 0) this.callers.end(referee.running[0], false);
      // An item of `map` has no deadline, and its compartment may be paused.
      else if (!referee.isClosed && referee.waiters.every(({ deadline }) => deadline === Infinity))
        this.close();
      else await this.advance(500);
      await settle();
      await this.takeRealTurns();
      referee.checkAtRest();
      require(round < 1000, 'calls never end');
    }
    await this.advance(10_000_000);
    for (const level of this.levels) referee.checkStatus(level);
    for (const { partitions = [] } of Object.values(this.registry.status({ partitions: true })))
      require(partitions.length === 0, 'an idle tenant is remembered');
    require(this.callers.unsettled === 0, 'a promise never settled');
    require(store.leases.size === 0, 'a lease is left');
    require(store.places.size === 0, "a place in the store's line is left");
    require(clock.timers.length === 0, 'a timer is left');
  }

  async takeRealTurns() {
    while (this.callers.needsRealTurn) {
      this.callers.needsRealTurn = false;
      await realTurn();
      await settle();
    }
  }

  async advance(ms) {
    const { clock, referee } = this;
    const time = clock.now + ms;
    this.trace?.(`wait ${ms}`);
    while (!this.hasFailed() && clock.fireNext(time)) {
      await settle();
      if (this.callers.needsRealTurn) await this.takeRealTurns();
      if (clock.timers.at(-1)?.dueAt !== clock.now) referee.checkAtRest();
    }
  }

  disturbStore() {
    const { random, store } = this;
    store.health = random.pick(['up', 'up', 'up', 'up', 'failing', 'silent']);
    store.elsewhere = random.pick([0, 0, 1, 6]);
    this.trace?.(`store ${store.health}, ${store.elsewhere} elsewhere`);
    store.wake();
  }

  close() {
    this.trace?.('close');
    this.referee.isClosed = true;
    this.callers.unsettled++;
    const closedAt = this.clock.now;
    void this.registry.close().then(() => {
      this.callers.unsettled--;
      this.referee.hasClosed = true;
      this.require(
        this.referee.running.length === 0 || this.clock.now >= closedAt + this.shutdownTimeout,
        'close did not wait',
      );
    });
  }
}

const STEPS = 500;

/** `shape` is 'local', 'wide' or 'cluster'. */
export const requests = (shape) => (run) => new Trial(run, shape).play(STEPS);
