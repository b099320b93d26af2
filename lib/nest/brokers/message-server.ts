import { setImmediate as nextTurn } from 'node:timers/promises';
import { logOf, runInContext } from '../../core/extension.js';
import type { BulkheadRegistry } from '../../core/registry.js';
import { Conditions } from '../../core/util/conditions.js';
import { hookServer, type ServerHooks } from '../internals/rpc-server.js';
import type { Broker } from './broker.js';
import { Delivery, type Phase, type Receiver } from './delivery.js';
import { EventJob } from './event-job.js';
import { observeResult } from './observe-result.js';

const deliveries = new WeakMap<object, Delivery>();

/** The message for which Nest made this context. */
export const deliveryOf = (context: unknown): Delivery | undefined => deliveries.get(context as object);

/** One microservice: it runs each event as a job, and finishes what it has taken before it closes. */
export class MessageServer implements ServerHooks, Receiver {
  phase: Phase = 'open';
  private readonly open = new Set<Delivery>();
  private unsentReplies = 0;
  private lastWorkMs = 0;
  private readonly conditions = new Conditions();

  constructor(
    server: object,
    private readonly broker: Broker,
    private readonly registry: BulkheadRegistry,
  ) {
    hookServer(server, this);
  }

  handle(handler: () => unknown, context: unknown, isEvent: boolean, isFirst: boolean): unknown {
    if (!hasCompartments(this.registry)) return handler();
    const delivery = (isFirst ? undefined : deliveryOf(context)) ?? this.receive(context);
    if (!isEvent) return handleRequest(handler, delivery);
    const job = new EventJob(delivery, logOf(this.registry));
    delivery.jobs.push(job);
    const result = observeResult(handler, {
      run: (work) => job.run(work),
      settle: (outcome) => job.settle(outcome),
      // Nest ends it when a TCP connection closes, which our wait or our shutdown has made more likely.
      mustFinish: () => job.hasWaited || this.phase !== 'open',
    });
    return isFirst ? delivery.toTransport(result) : result;
  }

  onReply(sent: PromiseLike<unknown>): void {
    const done = (): void => {
      this.unsentReplies--;
      this.conditions.check();
    };
    this.unsentReplies++;
    sent.then(done, done);
  }

  onDone(delivery: Delivery): void {
    if (this.open.delete(delivery)) this.lastWorkMs = delivery.workMs || this.lastWorkMs;
    this.conditions.check();
  }

  /** Resolves when every message has ended or is left to its broker, and the acks and replies are sent. */
  async stop(): Promise<void> {
    if (!hasCompartments(this.registry)) return;
    const { broker, open } = this;
    this.enter('stopping');
    const late = setTimeout(() => this.enter('late'), this.msUntilLate).unref();
    const requestsEnded = (): Promise<void> => this.ended([...open].filter(({ jobs }) => jobs.length === 0));
    // A connection that is down takes no messages either.
    await broker.stop?.(requestsEnded).catch(() => {});
    await nextTurn();
    // A transport that cannot be stopped may never be idle, so only its present messages are waited for.
    do await this.ended([...open]);
    while (broker.stop && open.size > 0);
    clearTimeout(late);
    await broker.flush?.().catch(() => {});
  }

  /** What is then left of `shutdownTimeout` is for the work that runs: half of it, or twice what such work takes. */
  private get msUntilLate(): number {
    const { remainingMs } = this.registry.shutdown;
    const workMs = [...this.open].reduce(
      (most, delivery) => Math.max(most, delivery.workMs),
      this.lastWorkMs,
    );
    return Math.max(0, Math.min(remainingMs / 2, remainingMs - 2 * workMs));
  }

  private receive(context: unknown): Delivery {
    const delivery = this.broker.deliveryOf?.(context, this) ?? new Delivery(this);
    if (typeof context === 'object' && context !== null) deliveries.set(context, delivery);
    this.open.add(delivery);
    return delivery;
  }

  private enter(phase: Phase): void {
    this.phase = phase;
    for (const delivery of this.open) delivery.review();
  }

  /** Resolves when these have ended and their replies are with the client. */
  private async ended(awaited: Delivery[]): Promise<void> {
    await this.conditions.untilGone(awaited, (delivery) => this.open.has(delivery));
    // Nest sends a stream's replies one after the other.
    do {
      await this.conditions.until(() => this.unsentReplies === 0);
      await nextTurn();
    } while (this.unsentReplies > 0);
  }
}

/** Without one, the application's messages are left alone. */
export const hasCompartments = (registry: BulkheadRegistry): boolean => registry.tree.nodes.size > 0;

function handleRequest(handler: () => unknown, delivery: Delivery): Promise<unknown> {
  delivery.onRequestStart();
  return observeResult(handler, {
    // A transport within the process would otherwise carry its sender's job along.
    run: (work) => runInContext(undefined, work),
    settle: () => delivery.onRequestEnd(),
    mustFinish: () => false,
  });
}
