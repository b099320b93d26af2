import { levelsOf, WHOLE } from './model.mjs';
import { clusterOptions, OPTIONAL, tenantLimits, VALUES } from './options.mjs';

const CHANGEABLE = Object.keys(VALUES);
const OVERRIDABLE = [
  'maxConcurrentCalls',
  'maxWaitDuration',
  'maxQueuedCalls',
  'queueOrder',
  'share',
  'fairness',
  'quota',
];

/** Changes options at random, in the library and in the model. */
export class Changes {
  constructor(run, referee) {
    Object.assign(this, run, { referee, registry: referee.registry, store: referee.store });
  }

  resize(level) {
    const maxConcurrentCalls = this.random.between(0, 7);
    this.trace?.(`resize ${level.name} ${maxConcurrentCalls}`);
    this.change(level, { ...level.configured, maxConcurrentCalls });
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
    const before = level.configured;
    const changes = {};
    for (let count = random.between(1, 2); count > 0; count--) {
      const key = random.pick(CHANGEABLE);
      // Which plan a tenant starts on would depend on which of its waiters is counted first.
      if (key === 'partitions' && this.usesPlans && !before.partitions?.plans) continue;
      // A call that is asking the store has taken the limits of that moment, which the model does not know.
      if (OPTIONAL.includes(key) && this.store.unanswered > 0 && before[key] === undefined) continue;
      const removes = OPTIONAL.includes(key) && this.store.unanswered === 0 && random.chance(0.5);
      changes[key] = removes ? null : VALUES[key](random);
      if (key === 'partitions' && !removes && this.store.unanswered === 0 && random.chance(0.4))
        changes[key][random.pick(['quota', 'circuitBreaker', 'maxQueuedCalls'])] = null;
    }
    if (before.cluster && random.chance(0.5))
      changes.cluster = clusterOptions(random, before.cluster.onUnavailable === 'reject');
    const after = merge(before, changes);
    this.trace?.(`configure ${level.name} ${JSON.stringify(changes)}`);
    // An open circuit turns half-open only when it is looked at, which must be under the old wait.
    this.referee.statusOf(level);
    const compartment = this.registry.get(level.name);
    if (!isValid(level, after, 'configured')) return;
    this.change(level, after);
    compartment.configure(changes);
    if (this.referee.waiters.length > 0) this.seen.add('configured-with-waiters');
  }

  /** Sets or clears an override of the fleet, for the compartment or for one tenant. */
  override(level) {
    const { random, clock, referee } = this;
    // The model knows neither what a store is being asked, nor the plan by which a call's size would be judged.
    if (level.root.isClustered || this.usesPlans || referee.isClosed) return;
    const { fleet } = this.registry;
    const partition = random.pick([undefined, undefined, 'a', 'b']);
    const key = partition ?? WHOLE;
    const earlier = level.overrides.get(key);
    if (earlier && random.chance(0.5)) {
      this.trace?.(`clear ${level.name} ${partition}`);
      level.overrides.delete(key);
      this.change(level, level.configured);
      return void fleet
        .clear(level.name, { partition })
        .then((wasLive) => this.require(wasLive, 'nothing was cleared'));
    }
    const options = partition ? tenantLimits(random, 0) : {};
    for (const name of partition ? [] : [random.pick(OVERRIDABLE), random.pick(OVERRIDABLE)])
      options[name] = VALUES[name](random);
    if (!partition && !isValid(level, merge(level.configured, options), 'options')) return;
    if (random.chance(0.15)) options.maxConcurrentCalls = 0;
    const ttl = random.pick([undefined, 15, 100, 400]);
    this.trace?.(`override ${level.name} ${partition} ${JSON.stringify(options)} for ${ttl}`);
    level.overrides.set(key, { options, expiresAt: clock.now + (ttl ?? Infinity) });
    this.change(level, level.configured);
    if (ttl) clock.after(ttl, () => this.expireOverrides());
    if (referee.waiters.length > 0) this.seen.add('overridden-with-waiters');
    void fleet.override(level.name, options, { partition, ttl });
  }

  expireOverrides() {
    const { clock, referee } = this;
    if (referee.hasClosed) return;
    for (const level of referee.levels) {
      const due = [...level.overrides].filter(([, { expiresAt }]) => expiresAt <= clock.now);
      if (due.length === 0) continue;
      for (const [key] of due) level.overrides.delete(key);
      this.trace?.(`  an override of ${level.name} expires`);
      this.change(level, level.configured);
      this.seen.add('override-expired');
    }
    // The library's timer is next, unless others fall together with it. A read then lets it follow before those fire.
    if (clock.timers.at(-2)?.dueAt === clock.now) void this.registry.fleet.ready();
  }

  change(level, configured) {
    level.configured = configured;
    level.configure(withOverrides(level));
    const family = this.referee.levels.filter(({ root }) => root === level.root);
    const copies = family.some(({ overrides }) => overrides.size > 0)
      ? levelsOf(
          Object.fromEntries(family.map((its) => [its.name, its.configured])),
          this.enabled,
          this.clock,
        )
      : [];
    for (const [index, member] of family.entries()) member.withoutOverrides = copies[index];
    for (const above of level.path) above.adaptiveLimit = above.max;
    this.referee.changedWhileAsking ||= this.store.unanswered > 0;
  }
}

/** One level down. `null` removes a key. */
function merge(before, changes) {
  const after = { ...before };
  for (const [key, value] of Object.entries(changes)) {
    after[key] = typeof value === 'object' ? (value ?? undefined) && { ...before[key], ...value } : value;
    if (typeof value === 'object') for (const inner in value) after[key][inner] ??= undefined;
  }
  return after;
}

function withOverrides({ configured, overrides }) {
  if (overrides.size === 0) return configured;
  const options = merge(configured, overrides.get(WHOLE)?.options ?? {});
  for (const [tenant, { options: limits }] of overrides) {
    if (tenant === WHOLE) continue;
    const { partitions = { maxConcurrentCalls: Infinity }, obeyRetryAfter } = options;
    const its = { ...partitions.overrides?.[tenant], ...limits };
    options.partitions = { ...partitions, overrides: { ...partitions.overrides, [tenant]: its } };
    if (obeyRetryAfter && !configured.partitions)
      options.obeyRetryAfter = { scope: 'compartment', ...obeyRetryAfter };
  }
  return options;
}

/** Whether every reservation in the compartment and in its parent fits its limit. `view` names the others' options. */
function isValid(level, options, view) {
  const of = (other) => (other === level ? options : other[view]);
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
