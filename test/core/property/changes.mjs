import { clusterOptions, OPTIONAL, VALUES } from './options.mjs';

const CHANGEABLE = Object.keys(VALUES);

/** Changes options at random, in the library and in the model. */
export class Changes {
  constructor(run, referee) {
    Object.assign(this, run, { referee, registry: referee.registry, store: referee.store });
  }

  resize(level) {
    const maxConcurrentCalls = this.random.between(0, 7);
    this.trace?.(`resize ${level.name} ${maxConcurrentCalls}`);
    this.change(level, { ...level.options, maxConcurrentCalls });
    this.registry.get(level.name).resize({ maxConcurrentCalls });
  }

  pause(level) {
    const ms = this.random.pick([0, 20, 20, 300]);
    this.trace?.(`pause ${level.name} ${ms}`);
    const compartment = this.registry.get(level.name);
    for (const target of [level, compartment]) {
      if (ms === 0) target.resume();
      else target.pause(ms);
    }
  }

  configure(level) {
    const { random } = this;
    const before = level.options;
    const changes = {};
    for (let count = random.between(1, 2); count > 0; count--) {
      const key = random.pick(CHANGEABLE);
      // Which plan a tenant starts on would depend on which of its waiters is counted first.
      if (key === 'partitions' && this.usesPlans && !before.partitions?.plans) continue;
      // A call that is asking the store has taken the limits of that moment, which the model does not know.
      if (OPTIONAL.includes(key) && this.store.unanswered > 0 && before[key] === undefined) continue;
      const removes = OPTIONAL.includes(key) && this.store.unanswered === 0 && random.chance(0.5);
      changes[key] = removes ? null : VALUES[key](random);
    }
    if (before.cluster && random.chance(0.5))
      changes.cluster = clusterOptions(random, before.cluster.onUnavailable === 'reject');
    const after = { ...before };
    for (const [key, value] of Object.entries(changes))
      after[key] = typeof value === 'object' ? (value ?? undefined) && { ...before[key], ...value } : value;
    this.trace?.(`configure ${level.name} ${JSON.stringify(changes)}`);
    // An open circuit turns half-open only when it is looked at, which must be under the old wait.
    this.referee.statusOf(level);
    const compartment = this.registry.get(level.name);
    if (!isValid(level, after)) return;
    this.change(level, after);
    compartment.configure(changes);
    if (this.referee.waiters.length > 0) this.seen.add('configured-with-waiters');
  }

  change(level, options) {
    level.configure(options);
    for (const above of level.path) above.adaptiveLimit = above.max;
    this.referee.changedWhileAsking ||= this.store.unanswered > 0;
  }
}

/** Whether every reservation in the compartment and in its parent fits its limit. */
function isValid(level, options) {
  const of = (other) => (other === level ? options : other.options);
  const holdsReservations = (owner) =>
    owner.children.reduce((sum, child) => sum + of(child).reservedCalls, of(owner).reservedForCritical) <=
    of(owner).maxConcurrentCalls;
  const parent = level.path[1];
  return (
    Math.max(options.reservedCalls, options.adaptive?.minConcurrentCalls ?? 0) <=
      options.maxConcurrentCalls &&
    holdsReservations(level) &&
    (parent ? holdsReservations(parent) : options.reservedCalls === 0)
  );
}
