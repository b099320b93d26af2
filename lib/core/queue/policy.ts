import type { Call } from '../model/call.js';
import type { Settings } from '../config/settings.js';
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

/** The order and the deadlines of one compartment's waiters, within one priority. */
export interface QueuePolicy {
  /** Which of one tenant's waiters starts next. They are in the order of arrival. */
  next<Waiter extends Linked<Waiter>>(waiters: List<Waiter>): Waiter;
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

/** Flows take turns, and each one's waiters start in the order of arrival. */
export function policyFor({ maxWaitDuration }: Settings): QueuePolicy {
  return {
    next: (waiters) => waiters.first!,
    maxWaitMs: () => maxWaitDuration,
    rotation: () => new RoundRobin(),
  };
}
