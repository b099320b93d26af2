// The way of a call: it takes every limit and starts, or it waits, or it is refused.
import { noteHeldCall } from '../event-loop/bursts.js';
import type { Block } from '../limits/limit.js';
import { isBacklog } from '../model/call.js';
import type { BulkheadFullException } from '../model/exceptions.js';
import type { Cancellation } from '../util/cancellation.js';
import { rejectSoon } from '../util/promises.js';
import { ActivePermit } from './active-permit.js';
import { PLAIN_CALL } from './build-call.js';
import type { NestedCall } from './call-context.js';
import { DEADLINE_EXCEEDED, isLate } from './deadline.js';
import type { CompartmentNode } from './node.js';
import { run, type Start } from './run.js';
import { noteCancel, Waiter } from './waiter.js';

/**
 * With room, it returns what `start` returns; otherwise a promise of that. With `releasesItself`, the permit is
 * released when the result of `start` settles.
 */
export function submit<T>(
  node: CompartmentNode,
  call: NestedCall,
  start: Start<T>,
  releasesItself: boolean,
): T | Promise<Awaited<T>> {
  if (!fitsFastPath(node, call)) return submitByAllRules(node, call, start, releasesItself);
  const permit = ActivePermit.takeSlot(node, call);
  return releasesItself ? run(permit, start) : start(permit);
}

function submitByAllRules<T>(
  node: CompartmentNode,
  call: NestedCall,
  start: Start<T>,
  releasesItself: boolean,
): T | Promise<Awaited<T>> {
  const taken = takeByAllRules(node, call, start, releasesItself);
  if (!(taken instanceof ActivePermit)) return asPromise(taken);
  return releasesItself ? run(taken, start) : start(taken);
}

/** A refusal that needed no wait, or a promise of what `start` returns once the call has waited. */
type NotTaken<T> = BulkheadFullException | Promise<Awaited<T>>;

export function asPromise<T>(answer: NotTaken<T>): Promise<Awaited<T>> {
  return answer instanceof Promise ? answer : rejectSoon(answer);
}

/** Gives the permit if there is room. Only a call that has to wait goes on with `start`. */
export function take<T>(
  node: CompartmentNode,
  call: NestedCall,
  start: Start<T>,
  releasesItself: boolean,
): ActivePermit | NotTaken<T> {
  return fitsFastPath(node, call)
    ? ActivePermit.takeSlot(node, call)
    : takeByAllRules(node, call, start, releasesItself);
}

/** The commonest call only counts a slot. What is rare stays in other functions, so that V8 can inline this way. */
function fitsFastPath(node: CompartmentNode, call: NestedCall): boolean {
  return (
    node.canUseFastPath && node.slots.unreserved >= call.weight && (call === PLAIN_CALL || isSimple(call))
  );
}

function isSimple({ enclosing, group, cancellation, deadline }: NestedCall): boolean {
  return enclosing === undefined && group === undefined && !cancellation?.aborted && !deadline?.aborted;
}

function takeByAllRules<T>(
  node: CompartmentNode,
  given: NestedCall,
  start: Start<T>,
  releasesItself: boolean,
): ActivePermit | NotTaken<T> {
  // The work of a waiter that is due may release the slot that this call shares.
  given.enclosing?.retain();
  try {
    const call = node.noteArrival(given);
    const cancellation = call.cancellation?.aborted ? call.cancellation : call.group?.cancellation;
    if (isCancelled(node, call, cancellation))
      return rejectSoon(noteCancel(node, call, cancellation!.reason));
    const attempt = tryTake(node, call);
    if (!(attempt instanceof ActivePermit) || node.limits.uses.remote)
      return waitOrRefuse(node, call, attempt, start, releasesItself);
    attempt.begin();
    return attempt;
  } finally {
    given.enclosing?.unref();
  }
}

/** For a call that never waits, and needs no error. It is counted all the same. */
export function takeIfFree(node: CompartmentNode, given: NestedCall): ActivePermit | undefined {
  given.enclosing?.retain();
  const call = node.noteArrival(given);
  const attempt = isCancelled(node, call, call.cancellation) ? undefined : tryTake(node, call);
  if (attempt instanceof ActivePermit) attempt.begin();
  else if (attempt === undefined) node.counters.cancelled(call);
  else noteRefusedAtOnce(node, call, attempt);
  given.enclosing?.unref();
  return attempt instanceof ActivePermit ? attempt : undefined;
}

/** A passed deadline comes first, since the signal may be that of a permit with the same deadline. */
function isCancelled(node: CompartmentNode, call: NestedCall, by: Cancellation | undefined): boolean {
  return by !== undefined && by.aborted && !isLate(node, call);
}

/** Takes everything that the call needs in one step, or says what blocks it. No work of a waiter runs meanwhile. */
export function tryTake(node: CompartmentNode, call: NestedCall): ActivePermit | Block {
  if (isLate(node, call)) return DEADLINE_EXCEEDED;
  const { queue, context } = node;
  const time = node.timeOfCall();
  const isWaitedFor = queue.isWaitedFor;
  for (const { limits, traffic } of node.lineage) {
    if (limits.depth < call.sharedLevels) break;
    traffic.noteArrival(time);
    if (isWaitedFor && !isBacklog(call)) limits.requestShare.noteRequest(call);
  }
  const block = node.blockOf(call);
  if (block !== undefined) return block;
  // The waiter that held others back may now be blocked by a limit of its own, and so be skipped.
  if (isWaitedFor) context.scheduler.dispatch(queue);
  return ActivePermit.take(node, call, time);
}

/** The rest of a call that cannot simply start: `attempt` is what `tryTake` gave. */
export function waitOrRefuse<T>(
  node: CompartmentNode,
  given: NestedCall,
  attempt: ActivePermit | Block,
  start: Start<T>,
  releasesItself: boolean,
): NotTaken<T> {
  const minWaitMs =
    node.cpu === undefined || attempt instanceof ActivePermit
      ? 0
      : noteHeldCall(node.cpu, given, attempt.reason);
  const call = minWaitMs > 0 ? { ...given, minWaitMs } : given;
  // Asked first, so that a flood on a full queue does not build a waiter for each refusal.
  const refusal = attempt instanceof ActivePermit ? undefined : refusalOf(node, call, attempt);
  if (refusal === undefined) {
    return new Promise<Awaited<T>>((resolve) => {
      const waiter = new Waiter(node, call, start, releasesItself, resolve as () => void);
      node.context.scheduler.run(() => waiter.arrive(attempt));
    });
  }
  const error = node.rejection(call, refusal, 0);
  noteRefusedAtOnce(node, call, refusal);
  return error;
}

function refusalOf(node: CompartmentNode, call: NestedCall, block: Block): Block | undefined {
  return block === DEADLINE_EXCEEDED ? block : node.queue.waiters.refusalOf(call, block);
}

function noteRefusedAtOnce(node: CompartmentNode, call: NestedCall, block: Block): void {
  node.noteRefusal(call, block);
  if (block !== DEADLINE_EXCEEDED) node.claimRoom(call, false);
  node.counters.rejected(call, block.reason, 0);
}
