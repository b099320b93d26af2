// What nest/ and the features may use of admission. They also import the public classes, model/, config/ and util/.
import type { EventEmitter } from 'node:events';
import type { ServerResponse } from 'node:http';
import type { ActivePermit } from './admission/active-permit.js';
import { submit, take } from './admission/admit.js';
import { buildCall, type CallOrigin } from './admission/build-call.js';
import {
  refusalOfAnyRequest,
  refusalOfPlainRequest,
  refuseUnreadRequest,
} from './admission/certain-refusal.js';
import type { Compartment } from './compartment.js';
import { BulkheadConfigError } from './model/config-error.js';
import type { BulkheadFullException, RejectionReason } from './model/exceptions.js';
import { LIMIT_KINDS } from './limits/kinds.js';
import type { BulkheadRegistry } from './registry.js';
import type { Settings } from './config/settings.js';
import type { Observer } from './stats/observers.js';
import { describeValue } from './util/describe-value.js';
import type { RateLimitedLog } from './util/log.js';

export type { ActivePermit, CallOrigin, Observer };
export { buildCall, submit, take };
export {
  contextOf,
  currentContext,
  EMPTY_CONTEXT,
  extendContext,
  runInContext,
  type CallContext,
  type CallGroup,
  type EnclosingCall,
  type NestedCall,
} from './admission/call-context.js';
export { currentJob, FieldGroup, Job, type JobSource } from './admission/groups.js';
export { Deadline } from './admission/deadline.js';
export { followInContext } from './admission/follow-in-context.js';
export { noteCancel, refuseIfLate } from './admission/waiter.js';
export { compartmentOfTimeout } from './admission/timeout-signals.js';

/**
 * Why a request would be refused now, or is paced and would wait too long. It takes no slot, but ask only once for
 * each request. With `isClassified` it answers only if no tenant, priority or cost could change that.
 */
export function certainRefusal({ node }: Compartment, isClassified: boolean): RejectionReason | undefined {
  return (isClassified ? refusalOfAnyRequest(node) : refusalOfPlainRequest(node))?.reason;
}

/** Counts a request that is refused before its guards ran, but not as saturation. Its answer names no compartment. */
export function refuseUnread({ node }: Compartment, reason: RejectionReason): BulkheadFullException {
  return refuseUnreadRequest(node, reason);
}

/** With `eventLoop`, notices when connections queue, and charges each request's parsing, pipes and reply to its route. */
export function watchServer({ tree }: BulkheadRegistry, server: EventEmitter): void {
  const { loop } = tree.context;
  if (loop === undefined) return;
  server.on('connection', () => loop.acceptQueue.noteConnection());
  server.prependListener('request', (_request, response: ServerResponse) => loop.beginRequest(response));
}

/** For a call that has just started: whether it was let past a limit, to undo a cycle. */
export function isOverLimit({ node, call }: ActivePermit): boolean {
  return node.lineage.some(
    ({ limits: { depth, slots } }) =>
      depth >= call.sharedLevels && slots.enforces && slots.active > slots.limit,
  );
}

/** Throws unless `value` is a compartment, from either copy of the library. */
export function checkCompartment(value: Compartment, neededBy: string): void {
  if (value?.node !== undefined) return;
  throw new BulkheadConfigError(
    `${neededBy} needs a compartment, such as registry.get(name), but got ${describeValue(value)}.`,
  );
}

/** Listens to a registry, or to the one that a compartment belongs to. Returns the function that stops. */
export function observe({ tree }: BulkheadRegistry | Compartment, observer: Observer): () => void {
  return tree.context.observers.add(observer);
}

/** The registry's log, which reports its last counts when the registry closes. */
export function logOf({ tree }: BulkheadRegistry | Compartment): RateLimitedLog {
  return tree.context.log;
}

/** One compartment of a hierarchy. It is the same object each time, and always shows what is in force. */
export interface Level {
  readonly name: string;
  readonly settings: Settings;
  readonly parent: Level | undefined;
}

/** The compartment, then each ancestor. */
export function lineageOf({ node }: Compartment): readonly Level[] {
  return node.lineage;
}

/** What its calls can be refused as, apart from `closed` and `too-large`. */
export function possibleReasonsOf({ node }: Compartment): RejectionReason[] {
  const ofLimits = node.lineage.flatMap(({ settings, limits }) =>
    LIMIT_KINDS.filter((kind) => kind.appliesTo(settings, limits.host)).flatMap((kind) => [
      ...kind.reasons,
      ...(kind.reasonsWith?.(settings) ?? []),
    ]),
  );
  return [
    ...new Set<RejectionReason>(['full', ...(node.parent ? (['parent-full'] as const) : []), ...ofLimits]),
  ];
}

/** Keeps its advice within the size of the connection pool that its calls use. */
export function notePoolSize({ node }: Compartment, size: number): void {
  node.traffic.poolSize = size;
}

/** False if it exists only because `endpoints['*']` found a route. */
export function isDeclared({ tree, name }: Compartment): boolean {
  return tree.definitionOf(name).isDiscovered !== true;
}

/** Whether the user gave its `maxConcurrentCalls`, anywhere. */
export function hasOwnLimit({ tree, name }: Compartment): boolean {
  const { options, changes } = tree.definitionOf(name);
  const given = {
    maxConcurrentCalls: options.maxConcurrentCalls ?? tree.defaults.maxConcurrentCalls,
    ...changes,
    ...tree.overlay?.optionsOf(name),
  };
  return given.maxConcurrentCalls != null;
}
