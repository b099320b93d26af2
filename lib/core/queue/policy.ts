import { isBacklog, type Call } from '../model/call.js';
import type { Settings } from '../config/settings.js';
import { now } from '../util/clock.js';
import type { List, Linked } from '../util/list.js';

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

/** Each tenant's waiters start as `queueOrder` says. */
export function policyFor(
  { maxWaitDuration, queueOrder }: Settings,
  queue: { readonly lastEmptyAt: number },
): QueuePolicy {
  return {
    next:
      queueOrder === 'fifo'
        ? (waiters) => waiters.first!
        : (waiters) => newestIfStanding(waiters, queue.lastEmptyAt),
    maxWaitMs: ({ minWaitMs }) => Math.max(maxWaitDuration, minWaitMs),
  };
}
