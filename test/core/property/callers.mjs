import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';
import { Subject } from 'rxjs';
import { Call, Identity } from './model.mjs';
import { PLANS, PRIORITIES, TENANTS } from './options.mjs';

const BROKEN = new Error('broken');
const WRONG_TYPE = new TypeError('broken');
const ERRORS = [
  () => BROKEN,
  () => WRONG_TYPE,
  () => ({ status: 404 }),
  (random) => ({ status: 429, headers: { 'retry-after': random.pick([0.125, 0.25]) } }),
];
const RANKS = [0, 1, 2, undefined, undefined];
const CANCEL = new Error('cancelled');

/** Holds a function that gives the call. Work and events find their call through it, which tests rule 6. */
const current = new AsyncLocalStorage();

class Request extends Call {
  expected = undefined;
  victim = undefined;
  reason = undefined;
  displacedAt = undefined;
  hasWaited = false;
  isOnFirstAsk = false;
  isOnLastAsk = false;
  isAborted = false;
  controller = undefined;
  /** The `map` that it is an item of. */
  stream = undefined;
  permit = undefined;
  /** The async context of its work. */
  scope = undefined;
  /** Ends its work, with an error or without. */
  finish = undefined;
  timesOutAt = Infinity;
  hasTimedOut = false;
  isAnnounced = false;
  reversedStartsBefore = 0;
}

async function* slowly(items) {
  yield* items;
}

const optionsOf = ({ tenant, plan, dueAt, rank, weight, cost, inherit }) => ({
  partition: tenant,
  plan,
  deadline: dueAt,
  priority: PRIORITIES[rank],
  weight,
  cost,
  inherit,
});

/** Makes random calls through each method of a compartment, and tells the referee what becomes of them. */
export class Callers {
  calls = 0;
  /** Promises that the library has given and not settled. */
  unsettled = 0;
  needsRealTurn = false;
  /** For each compartment, the `map` of an Observable that takes its items. */
  feeds = new Map();

  constructor(run, referee, shape) {
    const { random, library } = run;
    const { registry, levels, store } = referee;
    Object.assign(this, run, { referee, registry, levels, store });
    this.tenants = shape === 'wide' || run.sharesQuota ? ['a', 'a', 'a', 'a', ...TENANTS] : TENANTS;
    this.dueChance = random.pick([0, 0, 0.2]);
    this.weights = random.pick([[1], [1, 1, 1, 2, 3]]);
    library.observe(registry, { onSlowPathCall: (event) => this.onEvent(event) });
  }

  draft(dueChance = this.dueChance) {
    const { random } = this;
    return {
      tenant: random.pick(this.tenants),
      plan: this.usesPlans ? random.pick(PLANS) : undefined,
      dueAt: random.chance(dueChance) ? this.clock.now + random.pick([0, 15, 100, 600]) : undefined,
      rank: this.sharesQuota && random.chance(0.9) ? 1 : random.pick(RANKS),
      weight: random.pick(this.weights),
      cost: random.pick([0, 1, 1, 1, 3, 5]),
      inherit: random.chance(0.1) ? random.chance(0.5) : undefined,
    };
  }

  submit() {
    const { random, referee } = this;
    const level = random.pick(this.levels);
    const draft = this.draft();
    const around = random.chance(0.25) ? random.pick(referee.running) : undefined;
    const outer = around?.scope && around;
    const identity = random.chance(0.05) ? new Identity(this.draft(0.5)) : undefined;
    const call = new Request(this.calls++, level, draft, identity ?? outer);
    const options = optionsOf(draft);
    let method = random.pick(['execute', 'execute', 'execute', 'execute', 'acquire', 'tryAcquire']);
    if (method === 'tryAcquire' && level.path.some((above) => above.options.cluster)) method = 'acquire';
    if (method === 'tryAcquire') call.deadline = call.arrivedAt;
    // A new plan may start the tenant's waiters first, and the model could not tell what room they leave.
    const onlyChangesPlan = call.changesPlan && referee.waiters.some(({ tenant }) => tenant === call.tenant);
    if (method === 'execute' && !onlyChangesPlan && random.chance(0.08)) method = 'emit';
    else if (onlyChangesPlan || random.chance(0.15))
      options.signal = (call.controller = new AbortController()).signal;
    if (onlyChangesPlan || (call.controller && random.chance(0.05))) this.abort(call);
    if (onlyChangesPlan) this.seen.add('new-plan-for-waiters');
    referee.changedWhileAsking ||= call.changesPlan && this.store.unanswered > 0;
    if (outer && draft.tenant === undefined && call.tenant !== undefined) this.seen.add('inherited');
    this.trace?.(`${method} ${call.id} on ${level.name} ${JSON.stringify(options)} in ${outer?.id}`);
    if (identity) this.trace?.(`  as ${JSON.stringify(identity.options)}`);
    if (method === 'emit') call.stream = this.feedOf(level);
    call.isOnFirstAsk = level.root.isClustered;
    referee.arrives(call, true);
    const { asked } = this.store;
    const make = () =>
      current.run(
        () => call,
        () => this[method](this.registry.get(level.name), call, options),
      );
    const makeAs = identity ? () => this.runAs(identity, make) : make;
    if (outer) outer.scope.runInAsyncScope(makeAs);
    else makeAs();
    // While a store is down it is not asked, and the next one up is asked a moment later.
    call.isOnFirstAsk &&= this.store.asked > asked || level.path.some(({ isStoreDown }) => isStoreDown);
    return call;
  }

  /** Its deadline counts for as long as its work lasts, which may be shorter than the call's wait. */
  runAs(identity, make) {
    this.seen.add('ran-as');
    void this.registry.runAs(identity.options, async () => {
      make();
      await this.clock.sleep(this.random.pick([5, 300]));
      identity.end(this.clock.now);
    });
  }

  execute(compartment, call, options) {
    // The model could not tell in which state of a breaker the waiters that start together with it were admitted.
    const mayEndAtOnce = () =>
      call.expected?.join() === 'starts' ||
      !this.levels.some(({ breaker, partitions }) => breaker ?? partitions?.circuitBreaker);
    const isQuick = this.random.chance(0.2);
    const work = (permit) => {
      const endsAtOnce = isQuick && mayEndAtOnce();
      const promise = this.work(call, permit, endsAtOnce);
      if (current.getStore()() !== call)
        this.require(false, `call ${call.id} runs in another's async context`);
      if (endsAtOnce) this.referee.ends(call, 'success');
      return promise;
    };
    this.follow(call, compartment.execute(work, options), () => {});
  }

  acquire(compartment, call, options) {
    this.follow(call, compartment.acquire(options), (permit) => this.hold(call, permit));
  }

  tryAcquire(compartment, call, options) {
    const permit = compartment.tryAcquire(options);
    if (permit !== undefined) this.hold(call, permit);
    this.seen.add(permit ? 'tried' : 'tried-in-vain');
  }

  map(level) {
    const enforcing = level.path.filter(({ enforces }) => enforces).length;
    // Unless all levels enforce, `map` holds items back itself, and the model could not tell when one arrives.
    if (enforcing > 0 && enforcing < level.path.length) return;
    const stream = { hasEnded: false };
    let draft;
    let call;
    const arrive = () => {
      if (call !== undefined) return call;
      call = Object.assign(new Request(this.calls++, level, draft), { deadline: Infinity, stream });
      call.isOnFirstAsk = level.root.isClustered;
      this.trace?.(`item ${call.id} on ${level.name} ${JSON.stringify(optionsOf(draft))}`);
      this.referee.arrives(call, false);
      return call;
    };
    const classify = () => {
      [draft, call] = [{ ...this.draft(), plan: undefined }, undefined];
      if (enforcing > 0) arrive();
      return optionsOf(draft);
    };
    const work = (_, permit) => this.work(arrive(), permit, false);
    const onRejected = () => void (this.needsRealTurn = true);
    const read = async () => {
      const list = Array.from({ length: this.random.between(1, 6) });
      const items = this.random.chance(0.3) ? slowly(list) : list;
      for await (const _ of this.registry.get(level.name).map(items, work, { classify, onRejected }))
        this.seen.add('mapped');
    };
    this.unsettled++;
    void current
      .run(arrive, read)
      .catch((error) => this.require(stream.hasEnded || error.reason === 'closed', `map threw ${error}`))
      .finally(() => this.unsettled--);
  }

  emit(_compartment, call, options) {
    this.unsettled++;
    call.stream.open.add(call);
    call.stream.source.next({ call, options });
  }

  /** Each item comes out once, as a result or as a refusal, until a timeout or the registry's close ends the stream. */
  feedOf(level) {
    if (this.feeds.get(level)?.hasEnded === false) return this.feeds.get(level);
    const stream = { hasEnded: false, source: new Subject(), open: new Set() };
    const onOutcome = (call, isRight) => {
      if (!stream.open.delete(call) || !isRight) this.require(false, `item ${call.id} came out wrongly`);
      this.unsettled--;
      this.seen.add('streamed');
    };
    const work = ({ call }, permit) => this.work(call, permit, false).then(() => call);
    const results = this.registry.get(level.name).map(stream.source, work, {
      classify: ({ options }) => options,
      onRejected: ({ call }, { reason }) => {
        stream.hasEnded ||= reason === 'closed';
        if (stream.open.has(call)) onOutcome(call, reason === call.reason);
      },
    });
    results.subscribe({
      next: (call) => onOutcome(call, call.outcome === 'success'),
      error: (error) => {
        this.require(stream.hasEnded, `map threw ${error}`);
        this.unsettled -= stream.open.size;
        stream.open.clear();
      },
    });
    this.feeds.set(level, stream);
    return stream;
  }

  /** Checks that the caller is told what happened to its call. */
  follow(call, promise, onResult) {
    this.unsettled++;
    promise.then(
      (result) => {
        this.unsettled--;
        onResult(result);
        if (call.startedAt === undefined) this.require(false, `call ${call.id} resolved and never ran`);
      },
      (error) => {
        this.unsettled--;
        const told = error === CANCEL && call.reason ? 'cancelled' : (error.reason ?? error.code ?? error);
        const happened =
          call.reason ??
          (call.hasTimedOut ? 'BULKHEAD_TIMEOUT' : call.outcome === 'ignored' ? CANCEL : call.outcome);
        if (told !== happened) this.require(false, `call ${call.id} was told ${told}, not ${happened}`);
      },
    );
  }

  work(call, permit, endsAtOnce) {
    this.start(call);
    call.permit = permit;
    if (endsAtOnce) return undefined;
    call.scope = new AsyncResource('Work');
    return new Promise((resolve, reject) => (call.finish = (error) => (error ? reject(error) : resolve())));
  }

  hold(call, permit) {
    if (call.state === 'waiting') this.start(call);
    call.permit = permit;
    call.finish = (error) => {
      if (error) permit.fail(error);
      permit.release();
      permit.release();
    };
    this.seen.add('acquired');
  }

  start(call) {
    const { enforces, options } = call.level;
    if (call.isAnnounced) return void (call.isAnnounced = false);
    this.trace?.(`  ${call.id} starts`);
    this.referee.starts(call);
    if (enforces) call.timesOutAt = this.clock.now + (options.maxCallDuration ?? Infinity);
  }

  /** Promises tell of these too, but later, and not in the order in which they happened. */
  onEvent({ type, reason, partition, priority }) {
    if (type === 'would-reject' || type === 'failed-after-timeout') return;
    if (type === 'timed-out') return this.onTimeout();
    const call = current.getStore()();
    if (partition !== call.tenant || priority !== PRIORITIES[call.rank])
      this.require(false, `call ${call.id} is of ${partition}, with priority ${priority}`);
    if (type === 'admitted') {
      this.start(call);
      call.isAnnounced = true;
      return;
    }
    this.trace?.(`  ${call.id} leaves: ${reason ?? type}`);
    this.referee.leaves(call, reason ?? type);
  }

  /** Timers of one moment fire in the order in which the calls started. */
  onTimeout() {
    const call = this.referee.running.find(
      ({ timesOutAt, hasTimedOut }) => timesOutAt === this.clock.now && !hasTimedOut,
    );
    if (call === undefined) return this.require(false, 'a call timed out at the wrong time');
    this.trace?.(`  ${call.id} times out`);
    call.hasTimedOut = true;
    if (call.stream) call.stream.hasEnded = true;
    call.judge(BROKEN);
    this.seen.add('timed-out');
  }

  end(call, fails) {
    if (call === undefined) return;
    const error = call.isAborted
      ? CANCEL
      : fails && !call.stream
        ? this.random.pick(ERRORS)(this.random)
        : undefined;
    this.trace?.(`end ${call.id} ${JSON.stringify(error) ?? ''}`);
    this.referee.ends(call, call.isAborted ? 'ignored' : (error ?? 'success'));
    call.finish(error);
  }

  abort(call) {
    if (call?.controller === undefined) return;
    this.trace?.(`abort ${call.id}`);
    const signal = call.permit?.signal;
    call.isAborted = true;
    call.controller.abort(CANCEL);
    if (signal?.aborted === false) this.require(false, `the permit of call ${call.id} did not abort`);
  }

  setCost(call) {
    if (call === undefined) return;
    const cost = this.random.between(0, 7);
    this.trace?.(`setCost ${call.id} ${cost}`);
    call.setCost(cost);
    call.permit.setCost(cost);
  }
}
