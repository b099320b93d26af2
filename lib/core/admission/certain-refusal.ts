// Refusing a request before its body is read, and so before guards or `classify` have run.
import type { Block } from '../limits/limit.js';
import { EVENT_LOOP_BUSY, Pacer } from '../limits/pacer.js';
import { CRITICAL } from '../model/call.js';
import {
  rejectionWithoutStack,
  type BulkheadFullException,
  type RejectionReason,
} from '../model/exceptions.js';
import { PLAIN_CALL } from './build-call.js';
import type { NestedCall } from './call-context.js';
import { CLOSED, type CompartmentNode } from './node.js';

const REQUEST: NestedCall = { ...PLAIN_CALL, isRequest: true };
/** No request has a better chance. */
const BEST_REQUEST: NestedCall = { ...REQUEST, priorityIndex: CRITICAL, cost: 0 };

export function refusalOfPlainRequest(node: CompartmentNode): Block | undefined {
  const { queue, limits } = node;
  queue.catchUp();
  // With no flow, pacing lets it through here, and is asked below.
  const block = node.blockOf(REQUEST);
  const refusal = block && queue.waiters.refusalOf(REQUEST, block);
  const pacer = limits.own.find((limit) => limit instanceof Pacer);
  if (refusal !== undefined || pacer === undefined) return refusal;
  const waitMs = node.settings.maxQueuedCalls > 0 ? queue.policy.maxWaitMs(REQUEST) : 0;
  return pacer.expectsInTime(REQUEST, queue.waiters.bounded, waitMs) ? undefined : EVENT_LOOP_BUSY;
}

export function refusalOfAnyRequest(node: CompartmentNode): Block | undefined {
  if (node.isClosedTo(BEST_REQUEST)) return CLOSED;
  const canWait = node.settings.maxWaitDuration > 0 && node.settings.maxQueuedCalls > 0;
  return node.limits.checks
    .map(({ limit }) => (limit.perTenant ? undefined : limit.check(BEST_REQUEST)))
    .find((block) => block !== undefined && (block.refuses === true || !canWait));
}

export function refuseUnreadRequest(node: CompartmentNode, reason: RejectionReason): BulkheadFullException {
  const { name: compartment, limits } = node;
  const block = limits.blockOf(REQUEST);
  const retryAfterMs = limits.retryAfterMs(REQUEST, block?.reason === reason ? block : { reason });
  node.noteArrival(REQUEST);
  node.traffic.noteArrival(node.timeOfCall());
  node.counters.rejected(REQUEST, reason, 0);
  return rejectionWithoutStack({ compartment, reason, retryAfterMs, hidesCompartment: true });
}
