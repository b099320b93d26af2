// With `eventLoop`, on a simulated thread: pacing loses no job, passes no limit, and holds back only what burns CPU.
import { simulateThread } from '../event-loop/simulated-thread.mjs';
import { Clients, closeAll } from './clients.mjs';
import { settle } from './clock.mjs';
import { forest, letEveryTenantRun } from './options.mjs';

const CALLS = 500;
/** Timers that are overdue together fire in no certain order, so a deadline gets this many more turns. */
const LATE_TURNS = 3;

class Trial {
  constructor(run) {
    Object.assign(this, run);
    const { random, library } = run;
    const compartments = forest(random, { spare: 1, rootChance: 0.6 });
    for (const options of Object.values(compartments)) {
      // Or the slots alone would keep the loop idle.
      if (random.chance(0.7)) options.maxConcurrentCalls *= 20;
    }
    letEveryTenantRun(compartments);
    compartments.inner = { maxConcurrentCalls: 50, maxWaitDuration: random.pick([0, 200]) };
    const eventLoop = random.chance(0.5) || { maxDelay: random.pick([10, 50]) };
    this.trace?.(JSON.stringify({ eventLoop, compartments }));
    this.registry = new library.BulkheadRegistry({ eventLoop, compartments });
    this.clients = new Clients(run, this.registry, compartments);
    this.levels = this.clients.levels;
    this.inner = this.levels.pop();
    for (const level of this.clients.levels) {
      level.cpuMs = random.pick([0, 5, 20, 40]);
      level.kinds = random.pick([['call'], ['request'], ['call', 'request', 'job']]);
      level.callsInner = level !== this.inner && random.chance(0.2);
    }
    this.calls = 0;
  }

  async play() {
    const { random, clock, clients } = this;
    const gapMs = random.pick([3, 8, 20]);
    const favourite = random.pick(this.levels);
    let at = 0;
    for (let count = 0; count < CALLS; count++) {
      at += random.chance(0.003) ? 1500 : random.between(0, 2 * gapMs);
      clock.after(at, () => this.act(random.chance(0.7) ? favourite : random.pick(this.levels)));
    }
    while (!this.hasFailed() && clock.fireNext(at)) await settle();
    if (!this.hasFailed()) await clients.drain();
    clients.checkCounts();
    return this.calls;
  }

  act(level) {
    const { random, clients } = this;
    if (random.chance(0.05)) clients.abort(random.pick(clients.waiting));
    if (random.chance(0.005)) clients.raiseLimit(level, random.between(0, 3));
    if (random.chance(0.005)) this.configure(level);
    void this.call(level, random.pick(level.kinds));
  }

  configure(level) {
    const { random } = this;
    const changes = { share: random.pick([1, 3]), queueOrder: random.pick(['fifo', 'adaptive']) };
    this.trace?.(`configure ${level.name} ${JSON.stringify(changes)}`);
    this.registry.get(level.name).configure(changes);
  }

  async call(level, kind) {
    const call = this.clients.draft(this.calls++, level, kind);
    const answered = this.clients.make(call, () => this.work(level));
    const isPaced = this.isPaced(level) || (level.callsInner && this.isPaced(this.inner));
    if (isPaced) this.seen.add(`paced-${kind}`);
    const waitMs = isPaced ? this.longestPacedWait(call) : call.maxWaitMs;
    const endsAt = Math.min(this.clock.now + waitMs, call.options.deadline ?? Infinity);
    if (endsAt < Infinity)
      this.clock.after(endsAt - this.clock.now, () => this.checkAnswered(call, LATE_TURNS));
    await answered;
    if (call.startedAt > call.arrivedAt + call.maxWaitMs + 500) this.seen.add('served-in-a-burst');
    if (call.reason !== 'event-loop-busy') return;
    this.require(call.options.priority !== 'critical', `critical call ${call.id} was paced`);
    this.require(level.cpuMs > 0, `call ${call.id} was paced, though its compartment uses no CPU`);
  }

  async work({ cpuMs, callsInner }) {
    const { random, clock } = this;
    if (random.chance(0.3)) await (random.chance(0.5) ? clock.sleep(random.pick([1, 30])) : undefined);
    clock.now += cpuMs;
    if (callsInner) await this.call(this.inner, 'call');
  }

  /** How long a burst may wait is the library's estimate. Calls that are no requests may be a job's workers, which wait on. */
  longestPacedWait({ level, kind, start }) {
    const waiter = this.registry
      .get(level.name)
      .node.queue.waiters.all()
      .find((other) => other.start === start);
    if (waiter === undefined) return 0;
    const mayWaitOn = kind === 'job' || (kind === 'call' && waiter.call.minWaitMs > 0);
    return mayWaitOn ? Infinity : waiter.maxWaitMs;
  }

  isPaced({ name }) {
    return this.registry.get(name).status().cpu?.paced === true;
  }

  checkAnswered(call, turns) {
    if (!this.clients.waiting.includes(call)) return;
    if (turns > 0) this.clock.after(2, () => this.checkAnswered(call, turns - 1));
    else this.require(false, `call ${call.id} is overdue`);
  }
}

export async function pacing(run) {
  const restore = simulateThread(run.library.thread, run.clock);
  let trial;
  try {
    trial = new Trial(run);
    return await trial.play();
  } finally {
    // Also after a fault, since all registries of a thread share one monitor.
    await closeAll(run, trial ? [trial.registry] : []);
    restore();
  }
}
