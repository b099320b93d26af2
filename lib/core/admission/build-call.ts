import { either, SignalCancellation, type Cancellation } from '../util/cancellation.js';
import { checkCallOptions, toPartitionKey } from '../config/call-options.js';
import { NORMAL, PRIORITIES, type Waiting } from '../model/call.js';
import type { CallOptions } from '../model/options.js';
import { currentContext, type EnclosingCall, type Inherited, type NestedCall } from './call-context.js';
import { Deadline } from './deadline.js';
import type { CompartmentNode } from './node.js';
import { notePlan } from './plans.js';

/** What the library itself knows of a call, beside the user's options. */
export interface CallOrigin {
  cancellation?: Cancellation | undefined;
  isRequest?: boolean;
  /** It is the one item that `map` has pulled from its source. */
  isItem?: boolean;
  /** It is an item of a `map`, of either kind. */
  keepsOrder?: boolean;
  /** A refusal loses nothing, so it waits as a request does even inside an event. */
  hasFallback?: boolean;
  /** It shares no slot with the calls around it. */
  needsOwnSlot?: boolean;
  /** As the call option, which comes first. */
  inherit?: boolean | undefined;
  /** The permits of the decorators above this one on the same method. */
  stacked?: readonly EnclosingCall[];
}

const NO_CALLS: readonly EnclosingCall[] = [];

export const PLAIN_CALL: NestedCall = {
  partition: undefined,
  plan: undefined,
  priorityIndex: NORMAL,
  weight: 1,
  cost: 1,
  deadline: undefined,
  cancellation: undefined,
  waiting: 'bounded',
  isRequest: false,
  isInner: false,
  sharedLevels: 0,
  keepsOrder: false,
  cpuFlow: undefined,
  minWaitMs: 0,
  enclosing: undefined,
  holders: NO_CALLS,
  group: undefined,
};

/** Checks a call's options, and completes them from the call around it. */
export function buildCall(node: CompartmentNode, options?: CallOptions, origin?: CallOrigin): NestedCall {
  const isPlain = options == null && origin === undefined && currentContext() === undefined;
  return isPlain ? PLAIN_CALL : complete(node, options ?? {}, origin ?? {});
}

function complete(node: CompartmentNode, options: CallOptions, origin: CallOrigin): NestedCall {
  checkCallOptions(options);
  const { priority, weight = 1, cost = 1, signal } = options;
  const context = currentContext();
  const group = context?.group?.isOpen ? context.group : undefined;
  const inGroup = group?.waitingIn(node) ?? 'bounded';
  const isJob = inGroup === 'job';
  const isBounded = inGroup === 'bounded' || (isJob && origin.hasFallback === true);
  const waiting: Waiting = isBounded ? (origin.isItem ? 'item' : 'bounded') : inGroup;

  const around = context?.permits ?? NO_CALLS;
  const stacked = origin.stacked ?? NO_CALLS;
  const inherits = options.inherit ?? origin.inherit ?? node.settings.inherit;
  const outer = inherits ? (stacked.at(-1)?.call ?? context) : undefined;
  const inherited = isJob && outer !== undefined ? inheritInJob(node, outer) : outer;
  const partition = options.partition == null ? inherited?.partition : partitionOf(node, options, isJob);
  const plan = options.plan ?? (partition === inherited?.partition ? inherited?.plan : undefined);
  // First, since a new plan may start waiters, whose work may release the slots around this call.
  notePlan(node, { partition, plan });

  const isNested = around.length + stacked.length > 0;
  const shared = isNested && !origin.needsOwnSlot ? findShared(node, stacked, around) : undefined;
  const holders = isNested ? [...around, ...stacked].filter(isHeldByGroup) : NO_CALLS;
  const call: NestedCall = {
    partition,
    plan,
    priorityIndex:
      priority === undefined ? (inherited?.priorityIndex ?? NORMAL) : PRIORITIES.indexOf(priority),
    weight,
    cost,
    deadline: deadlineOf(node, options, inherited),
    cancellation:
      signal == null ? origin.cancellation : either(origin.cancellation, new SignalCancellation(signal)),
    waiting,
    isRequest: origin.isRequest === true,
    isInner: holders.length > 0 && (waiting === 'job' || waiting === 'field'),
    sharedLevels: shared?.levels ?? 0,
    keepsOrder: origin.keepsOrder === true,
    cpuFlow: undefined,
    minWaitMs: 0,
    enclosing: shared?.permit,
    holders,
    group,
  };
  // No fallback stands in for a call that is too large, so a job that has one must run too.
  return isJob && node.limits.canNeverFit(call)
    ? cutToFit(node, { ...call, waiting: 'job', isInner: holders.length > 0 })
    : call;
}

/** About three years. As a time since the epoch, less than this was meant as a duration or in seconds. */
const EARLIEST_DEADLINE = 1e11;

function deadlineOf(
  node: CompartmentNode,
  { deadline }: CallOptions,
  outer?: Inherited,
): Deadline | undefined {
  if (typeof deadline === 'number' && deadline < Math.min(EARLIEST_DEADLINE, Date.now())) {
    const message = `A call in '${node.name}' has a deadline long past. Give milliseconds since the epoch, such as Date.now() + 5000.`;
    node.context.log.write('warn', message);
  }
  return Deadline.of(deadline, outer?.deadline);
}

/** Reading the tenant may run the `classify` of the request that emitted the event, whose mistake must not lose it. */
function inheritInJob(node: CompartmentNode, outer: Inherited): Inherited | undefined {
  try {
    const { partition, plan, priorityIndex, deadline } = outer;
    return { partition, plan, priorityIndex, deadline };
  } catch (error) {
    const message = `An event or job in '${node.name}' cannot be classified, so it runs in the shared partition.`;
    node.context.log.write('warn', message, (error as Error).message);
    return undefined;
  }
}

/** A job that could never fit takes all that there is, so that it runs alone. */
export function cutToFit(node: CompartmentNode, call: NestedCall): NestedCall {
  if (!node.limits.canNeverFit(call)) return call;
  node.context.log.write(
    'warn',
    `An event or job is too large for '${node.name}', so it runs when it has it to itself.`,
  );
  return { ...call, weight: Math.min(call.weight, node.limits.maxWeight(call)) };
}

function partitionOf(node: CompartmentNode, { partition }: CallOptions, isJob: boolean): string | undefined {
  try {
    return toPartitionKey(partition);
  } catch (error) {
    if (!isJob) throw error;
    const message = `An event or job in '${node.name}' has an invalid tenant key, so it runs in the shared partition.`;
    node.context.log.write('warn', message, (error as Error).message);
    return undefined;
  }
}

const isHeldByGroup = ({ call, holdsSlots }: EnclosingCall): boolean =>
  holdsSlots && call.group !== undefined;

/**
 * The nearest compartment on the way up whose slot the call can share: any that a decorator above it or its group
 * holds, and a `reentrant` one that any call around it holds.
 */
function findShared(
  node: CompartmentNode,
  stacked: readonly EnclosingCall[],
  around: readonly EnclosingCall[],
): { permit: EnclosingCall; levels: number } | undefined {
  for (const level of node.lineage) {
    const { depth } = level.limits;
    const holdsLevel = ({ holdsSlots, node: its, call }: EnclosingCall): boolean =>
      holdsSlots && depth >= call.sharedLevels && its.lineage.includes(level);
    const permit =
      stacked.find(holdsLevel) ??
      around.find(
        (outer) => holdsLevel(outer) && (level.settings.reentrant || outer.call.group?.isOpen === true),
      );
    if (permit !== undefined) return { permit, levels: depth + 1 };
  }
  return undefined;
}
