import { isInBurst } from '../event-loop/bursts.js';
import { now } from '../util/clock.js';
import { Conditions } from '../util/conditions.js';
import type { CompartmentTree } from './compartment-tree.js';
import { CLOSED, type CompartmentNode } from './node.js';

/** The steps of one registry's shutdown. `shutdownTimeout` bounds them all together, counted from the first. */
export class Shutdown {
  private timeUp: Promise<void> | undefined;
  private timer: NodeJS.Timeout | undefined;
  private deadline = Infinity;
  private isTimeUp = false;
  private pending = 0;
  private closing: Promise<void> | undefined;
  private readonly awaited = new Conditions();

  constructor(
    private readonly tree: CompartmentTree,
    private readonly timeoutMs: number,
  ) {}

  /** Resolves when `shutdownTimeout` has passed. Reading it starts the time. It keeps no process alive by itself. */
  get timedOut(): Promise<void> {
    return (this.timeUp ??= new Promise((resolve) => {
      this.deadline = now() + this.timeoutMs;
      this.timer = setTimeout(() => ((this.isTimeUp = true), resolve()), this.timeoutMs).unref();
    }));
  }

  /** What is left of `shutdownTimeout`. Reading it starts the time. */
  get remainingMs(): number {
    void this.timedOut;
    return Math.max(0, this.deadline - now());
  }

  get hasCalls(): boolean {
    return this.nodes.some(
      ({ running, queue }) => running.oldestStart < Infinity || queue.waiters.all().length > 0,
    );
  }

  /** Waits for `step`, but not past the timeout. */
  async within(step: Promise<unknown>): Promise<void> {
    const { timedOut } = this;
    if (this.pending++ === 0 && !this.isTimeUp) this.timer!.ref();
    try {
      await Promise.race([step, timedOut]);
    } finally {
      if (--this.pending === 0) this.timer!.unref();
    }
  }

  /** Requests that wait or arrive are refused as `closed`. Other calls go on, since running requests need them. */
  refuseRequests(): void {
    const { context } = this.tree;
    if (context.phase === 'open') context.enter('draining');
    for (const node of this.nodes) node.refuseWaiters(CLOSED, (call) => call.isRequest && !isInBurst(call));
  }

  /**
   * Call it after `refuseRequests`. Resolves when the calls that now run or wait have ended, and then those that they
   * left running. Waiting for all calls instead would never end beside a loop that only a later hook stops.
   */
  async drain(): Promise<void> {
    await this.within(this.presentCallsEnded().then(() => this.presentCallsEnded()));
  }

  close(): Promise<void> {
    return (this.closing ??= this.closeOnce());
  }

  private get nodes(): CompartmentNode[] {
    return [...this.tree.nodes.values()];
  }

  private async presentCallsEnded(): Promise<void> {
    const { nodes } = this;
    const waiters = nodes.flatMap(({ queue }) => queue.waiters.all().map((waiter) => ({ queue, waiter })));
    await this.conditions.untilGone(waiters, ({ queue, waiter }) => queue.waiters.has(waiter));
    const time = now();
    await this.conditions.until(() => nodes.every(({ running }) => running.oldestStart > time));
  }

  private async closeOnce(): Promise<void> {
    const { nodes, tree } = this;
    const { context } = tree;
    context.enter('closed');
    // Copied calls that still wait would keep the process alive.
    const shadows = [...tree.shadows.values()].map(({ node }) => node);
    context.scheduler.run(() =>
      [...nodes, ...shadows].forEach((node) => node.refuseWaiters(CLOSED, () => true)),
    );
    await this.within(this.conditions.until(() => nodes.every(({ limits }) => limits.slots.active === 0)));

    const limits = nodes.flatMap((node) => node.limits.own);
    await this.within(Promise.all(limits.map(async (limit) => limit.close?.())));
    const closeStore = async (): Promise<void> => context.leaseStore?.close?.();
    await this.within(
      closeStore().catch((error: unknown) =>
        context.log.write('error', 'The lease store did not close.', error),
      ),
    );
    if (this.pending === 0 && !this.isTimeUp) this.stopTimer();
    context.observers.close();
    context.log.flush();
  }

  /** A step that comes later starts the time again, or nothing would bound it. */
  private stopTimer(): void {
    clearTimeout(this.timer);
    this.timeUp = undefined;
  }

  /** The scheduler calls back only from the first use on, so that it costs nothing before shutdown. */
  private get conditions(): Conditions {
    this.tree.context.scheduler.onIdle ??= () => this.awaited.check();
    return this.awaited;
  }
}
