import { settle } from './clock.mjs';
import { PRIORITIES, TENANTS } from './options.mjs';
import { remove } from './remove.mjs';

/** Longer than any quota, open circuit, pace or outage can keep every call from starting and ending. */
const HANG_MS = 30_000;
const CANCEL = new Error('cancelled');
const BROKEN = new TypeError('broken');

/**
 * Makes calls on one registry, for the properties whose model cannot tell when a call must start. It checks what holds
 * all the same: the slots as the work counts them, that no job is lost, and that every call is answered and counted.
 */
export class Clients {
  /** Those that have been made, and have neither started nor been refused. */
  waiting = [];
  running = [];
  lastProgressAt = 0;
  #unanswered = 0;
  #levels = {};

  constructor(run, registry, compartments) {
    Object.assign(this, run, { registry });
    for (const [name, options] of Object.entries(compartments)) {
      const level = { name, options, calls: 0, started: 0 };
      level.path = [level, ...(this.#levels[options.parent]?.path ?? [])];
      this.#levels[name] = level;
    }
  }

  get levels() {
    return Object.values(this.#levels);
  }

  /** `kind` is 'call', 'request' or 'job'. */
  draft(id, level, kind) {
    const { random, clock } = this;
    const controller = random.chance(0.1) ? new AbortController() : undefined;
    const options = {
      partition: random.pick(TENANTS),
      priority: PRIORITIES[random.pick([0, 1, 1, 1, 1, 2])],
      // A job that is too heavy is cut to fit, and then holds fewer slots than it asked for.
      weight: kind === 'job' ? 1 : random.pick([1, 1, 1, 2]),
      signal: controller?.signal,
      deadline: kind !== 'job' && random.chance(0.1) ? clock.now + random.pick([15, 100, 600]) : undefined,
      inherit: false,
    };
    return { id, level, kind, options, controller, arrivedAt: clock.now, fails: random.chance(0.1) };
  }

  /** Resolves when the caller has its answer. A refusal's reason is then in `call.reason`. */
  async make(call, work) {
    const { id, level, kind, options } = call;
    call.maxWaitMs = kind === 'job' ? Infinity : level.options.maxWaitDuration;
    this.trace?.(`${kind} ${id} on ${level.name} ${JSON.stringify(options)}`);
    if (this.#unanswered++ === 0) this.lastProgressAt = this.clock.now;
    level.calls++;
    this.waiting.push(call);
    try {
      call.start = (permit) => this.#run(call, permit, work);
      await this.#submit(call);
      this.require(call.startedAt !== undefined, `call ${id} resolved and never ran`);
    } catch (error) {
      if (call.startedAt === undefined) this.#refused(call, error);
      else
        this.require(
          error === BROKEN || error.code === 'BULKHEAD_TIMEOUT',
          `call ${id} got ${String(error)}`,
        );
    }
    this.#unanswered--;
  }

  abort(call) {
    if (call?.controller === undefined) return;
    this.trace?.(`abort ${call.id}`);
    call.controller.abort(CANCEL);
  }

  raiseLimit(level, slots) {
    const maxConcurrentCalls = level.options.maxConcurrentCalls + slots;
    this.trace?.(`resize ${level.name} ${maxConcurrentCalls}`);
    level.options = { ...level.options, maxConcurrentCalls };
    this.registry.get(level.name).resize({ maxConcurrentCalls });
  }

  /** Moves the clock until every call is over. */
  async drain() {
    const { clock, require } = this;
    this.lastProgressAt = clock.now;
    while (this.#unanswered + this.running.length > 0 && !this.hasFailed()) {
      require(clock.fireNext(this.lastProgressAt + HANG_MS), `call ${this.waiting[0]?.id} hangs`);
      await settle();
    }
  }

  checkCounts() {
    const { require } = this;
    for (const { name, calls, started } of this.levels) {
      const { active, queued, totals } = this.registry.get(name).status();
      require(active + queued === 0, `${name} is not empty`);
      require(totals.admitted === started, `${name} counts ${totals.admitted} starts, not ${started}`);
      require(totals.admitted + totals.rejected + totals.cancelled === calls, `${name} miscounts its calls`);
    }
  }

  #submit({ level, kind, options, start: work }) {
    const { Job, buildCall, submit, runInContext } = this.library;
    const compartment = this.registry.get(level.name);
    const { node } = compartment;
    // Fake timers run in the context of whoever moves the clock.
    return runInContext(undefined, () => {
      if (kind === 'call') return compartment.execute(work, options);
      if (kind === 'request') return submit(node, buildCall(node, options, { isRequest: true }), work, true);
      const job = new Job();
      return job.run(() => compartment.execute(work, options)).finally(() => job.end());
    });
  }

  async #run(call, permit, work) {
    const { id, level, options } = call;
    const { clock, require } = this;
    this.trace?.(`  ${id} starts`);
    require(this.waiting.includes(call), `call ${id} started twice, or after its refusal`);
    require(!options.signal?.aborted, `call ${id} started after its cancel`);
    require(clock.now < (options.deadline ?? Infinity), `call ${id} started when it was too late`);
    remove(this.waiting, call);
    this.running.push(call);
    call.startedAt = this.lastProgressAt = clock.now;
    level.started++;
    for (const above of level.path) {
      const inside = this.running.filter((other) => other.level.path.includes(above));
      const slots = inside.reduce((sum, other) => sum + other.options.weight, 0);
      require(slots <= above.options.maxConcurrentCalls, `call ${id} overfilled ${above.name}`);
    }
    await work(permit);
    this.trace?.(`  ${id} ends`);
    remove(this.running, call);
    this.lastProgressAt = clock.now;
    if (call.fails) throw BROKEN;
  }

  #refused(call, error) {
    const reason = (call.reason = error === CANCEL ? 'cancelled' : error.reason);
    this.trace?.(`  ${call.id} leaves: ${reason}`);
    remove(this.waiting, call);
    this.lastProgressAt = this.clock.now;
    this.seen.add(reason);
    const mayLeave = reason === 'cancelled' ? call.options.signal?.aborted : call.kind !== 'job';
    this.require(reason !== undefined && mayLeave, `${call.kind} ${call.id} got ${error}`);
  }
}

/** Closes the registries, which must leave no timer. */
export async function closeAll({ clock, require }, registries) {
  let open = registries.length;
  for (const registry of registries) void registry.close().then(() => open--);
  const end = clock.now + HANG_MS;
  do await settle();
  while (clock.fireNext(end));
  require(open === 0, 'close never ended');
  require(clock.timers.length === 0, 'a timer is left');
}
