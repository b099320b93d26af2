import { AsyncLocalStorage } from 'node:async_hooks';
import type { Cancellation } from '../util/cancellation.js';
import { NORMAL, type Call, type Waiting } from '../model/call.js';
import type { Deadline } from './deadline.js';
import type { CompartmentNode } from './node.js';

/** A running call, as the calls inside it see it. */
export interface EnclosingCall {
  readonly node: CompartmentNode;
  readonly call: NestedCall;
  readonly holdsSlots: boolean;
  /** Keeps the slots taken, even past their release, until `unref`. */
  retain(): void;
  unref(): void;
}

/** Calls that belong together and wait in the backlog: those of one event or job, or of one request's fields. */
export interface CallGroup {
  /** Calls made after it has ended are ordinary ones. */
  readonly isOpen: boolean;
  /** What it has taken with `acquire`, which no context shows. */
  readonly acquired: Set<EnclosingCall>;
  /** Keeps its calls from starting. It does not concern those that run. */
  readonly cancellation?: Cancellation | undefined;
  waitingIn(node: CompartmentNode): Waiting;
  /** One of its calls has to wait, where a request could have waited `maxWaitMs`. */
  onWait?(maxWaitMs: number, isWaiting: () => boolean): void;
  /** One of its calls has taken its local limits. */
  onTake?(permit: EnclosingCall): void;
  /** One of its calls is about to run. */
  onStart?(node: CompartmentNode): void;
  /** One of its calls that ran has given its slots back. */
  onEnd?(hasFailed: boolean): void;
}

/** A call with its ties to the calls around it. */
export interface NestedCall extends Call {
  readonly deadline: Deadline | undefined;
  /** The call whose slots it shares. */
  readonly enclosing: EnclosingCall | undefined;
  /** The calls of its group that are waiting for it to end. */
  readonly holders: readonly EnclosingCall[];
  readonly group: CallGroup | undefined;
}

/** What a call takes from the call around it, unless it has its own. */
export type Inherited = Pick<NestedCall, 'partition' | 'plan' | 'priorityIndex' | 'deadline'>;

/** What a call passes down to the calls made inside it. */
export interface CallContext extends Inherited {
  /** The calls around this point whose slots may be shared, outermost first. */
  readonly permits: readonly EnclosingCall[];
  readonly group: CallGroup | undefined;
  /** A client is waiting for an answer. */
  readonly inRequest: boolean;
}

/** The context of work that no call is around. */
export const EMPTY_CONTEXT: CallContext = {
  partition: undefined,
  plan: undefined,
  priorityIndex: NORMAL,
  deadline: undefined,
  permits: [],
  group: undefined,
  inRequest: false,
};

// Entered only when there is something to pass down: on Node 20, its first use slows every await in the process.
const storage = new AsyncLocalStorage<CallContext | undefined>();
let isInUse = false;

export function currentContext(): CallContext | undefined {
  return isInUse ? storage.getStore() : undefined;
}

/** With `undefined`, the work runs as if no call were around it. */
export function runInContext<T>(context: CallContext | undefined, work: () => T): T {
  if (context === currentContext()) return work();
  isInUse = true;
  return storage.run(context, work);
}

/** The present context, changed to pass down what `call` has. It is the same object if that changes nothing. */
export function contextOf(call: Inherited, permits?: readonly EnclosingCall[]): CallContext | undefined {
  const { partition, plan, priorityIndex, deadline } = call;
  const present = currentContext();
  const outer = present ?? EMPTY_CONTEXT;
  // In this order, since reading the outer tenant may run `classify`, whose mistake must not fail an event.
  const isSame =
    permits === undefined &&
    partition === outer.partition &&
    plan === outer.plan &&
    priorityIndex === outer.priorityIndex &&
    deadline === outer.deadline;
  if (isSame) return present;
  const { group, inRequest } = outer;
  return { partition, plan, priorityIndex, deadline, permits: permits ?? outer.permits, group, inRequest };
}

/**
 * A context for events, which differs from `outer` in these. It has no deadline, since a request that runs out of time
 * must not lose its events. It reads the tenant only on demand, since that may run `classify`.
 */
export function extendContext(
  outer: CallContext,
  changes: Partial<Pick<CallContext, 'permits' | 'group' | 'inRequest'>>,
): CallContext {
  const { permits = outer.permits, group = outer.group, inRequest = outer.inRequest } = changes;
  // Not a chain, which would grow for ever under an event that emits itself.
  const source = outer instanceof ExtendedContext ? outer.source : outer;
  return new ExtendedContext(source, permits, group, inRequest);
}

class ExtendedContext implements CallContext {
  readonly deadline = undefined;

  constructor(
    readonly source: CallContext,
    readonly permits: readonly EnclosingCall[],
    readonly group: CallGroup | undefined,
    readonly inRequest: boolean,
  ) {}

  get partition(): string | undefined {
    return this.source.partition;
  }

  get plan(): string | undefined {
    return this.source.plan;
  }

  get priorityIndex(): number {
    return this.source.priorityIndex;
  }
}
