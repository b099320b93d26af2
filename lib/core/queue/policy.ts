import { isBacklog, type Call } from '../model/call.js';
import type { Settings } from '../config/settings.js';
import { now } from '../util/clock.js';
import { List, type Linked } from '../util/list.js';

/** Whoever takes turns in a queue: a tenant, or a child compartment. */
export interface Rotation<Flow> {
  /** Whose turn it is. */
  readonly first: Flow | undefined;
  has(flow: Flow): boolean;
  /** Behind the others, or with `keepsTurn` ahead of them. */
  add(flow: Flow, keepsTurn: boolean): void;
  /** Does nothing if the flow is not in the rotation. */
  remove(flow: Flow): void;
  /** One of the flow's calls is starting. */
  charge(flow: Flow, call: Call): void;
}

interface Arrival {
  readonly call: Call;
  readonly arrivedAt: number;
}

const STANDING_MS = 100;

/** The order and the deadlines of one compartment's waiters, within one priority. */
export interface QueuePolicy {
  /** Which of one tenant's waiters starts next. They are in the order of arrival. */
  next<Waiter extends Linked<Waiter> & Arrival>(waiters: List<Waiter>): Waiter;
  /** How long a call that has a deadline may wait. */
  maxWaitMs(call: Call): number;
  rotation<Flow extends Linked<Flow>>(): Rotation<Flow>;
}

class RoundRobin<Flow extends Linked<Flow>> extends List<Flow> implements Rotation<Flow> {
  add(flow: Flow, keepsTurn: boolean): void {
    this.insertBefore(keepsTurn ? this.first : undefined, flow);
  }

  charge(flow: Flow): void {
    if (this.last === flow) return;
    this.remove(flow);
    this.push(flow);
  }
}

/** `'adaptive'`: in a queue that stands, the oldest waiter is about to give up, and the newest can still be served fast. */
function newestIfStanding<Waiter extends Linked<Waiter> & Arrival>(
  waiters: List<Waiter>,
  lastEmptyAt: number,
): Waiter {
  const oldest = waiters.first!;
  const newest = waiters.last!;
  if (oldest === newest || keepsOrder(oldest) || keepsOrder(newest)) return oldest;
  const time = now();
  // When nothing more arrives, the rest of a burst goes in the order of its deadlines.
  const isFresh = time - newest.arrivedAt < (time - oldest.arrivedAt) / 2;
  return isFresh && time - lastEmptyAt >= STANDING_MS ? newest : oldest;
}

const keepsOrder = ({ call }: Arrival): boolean => call.keepsOrder || isBacklog(call);

/** Flows take turns, and each one's waiters start as `queueOrder` says. */
export function policyFor(
  { maxWaitDuration, queueOrder }: Settings,
  queue: { readonly lastEmptyAt: number },
): QueuePolicy {
  return {
    next:
      queueOrder === 'fifo'
        ? (waiters) => waiters.first!
        : (waiters) => newestIfStanding(waiters, queue.lastEmptyAt),
    maxWaitMs: () => maxWaitDuration,
    rotation: () => new RoundRobin(),
  };
}
