import type { Cancellation } from '../util/cancellation.js';
import type { Waiting } from '../model/call.js';
import {
  currentContext,
  EMPTY_CONTEXT,
  extendContext,
  runInContext,
  type CallGroup,
  type EnclosingCall,
} from './call-context.js';
import type { CompartmentNode } from './node.js';

/** What a job tells its source. */
export interface JobSource {
  /** Ends the wait of the job's calls, which then reject with its reason. */
  readonly cancellation?: Cancellation | undefined;
  /** One of its calls has to wait, where a request could have waited `maxWaitMs`. */
  onWait?(maxWaitMs: number, isWaiting: () => boolean): void;
  /** One of its calls is about to run. */
  onStart?(): void;
}

/** Work that has no caller to tell, such as an event. Until it ends, its calls wait where others are refused. */
export class Job implements CallGroup {
  isOpen = true;
  readonly acquired = new Set<EnclosingCall>();

  constructor(private readonly source: JobSource = {}) {}

  get cancellation(): Cancellation | undefined {
    return this.source.cancellation;
  }

  /** Runs `work` as part of this job, with nothing from the call around it. */
  run<T>(work: () => T): T {
    return runInContext({ ...EMPTY_CONTEXT, group: this }, work);
  }

  /** Runs `work` as part of this job, which takes the tenant, the priority and the slots of the call around it. */
  runNested<T>(work: () => T): T {
    const outer = currentContext() ?? EMPTY_CONTEXT;
    return runInContext(extendContext(outer, { group: this, inRequest: false }), work);
  }

  /** As `runNested`, without the slots: the call around it does not wait for it, and may start many. */
  runDetached<T>(work: () => T): T {
    const outer = currentContext() ?? EMPTY_CONTEXT;
    return runInContext(extendContext(outer, { group: this, inRequest: false, permits: [] }), work);
  }

  end(): void {
    this.isOpen = false;
  }

  waitingIn(): Waiting {
    return 'job';
  }

  onWait(maxWaitMs: number, isWaiting: () => boolean): void {
    this.source.onWait?.(maxWaitMs, isWaiting);
  }

  onStart(): void {
    this.source.onStart?.();
  }
}

/** The job that the present code is part of. */
export function currentJob(): Job | undefined {
  const group = currentContext()?.group;
  return group instanceof Job && group.isOpen ? group : undefined;
}

/** The many calls of one request, such as a query's fields. While one holds a slot, the rest there wait their turn. */
export class FieldGroup implements CallGroup {
  readonly isOpen = true;
  readonly acquired = new Set<EnclosingCall>();
  /** By compartment, ancestors included. Those that have ended are dropped when they are met. */
  private readonly taken = new Map<CompartmentNode, EnclosingCall[]>();

  constructor(readonly cancellation: Cancellation | undefined) {}

  waitingIn(node: CompartmentNode): Waiting {
    for (const level of node.lineage) {
      if (this.runningIn(level).length > 0) return 'field';
      // Other requests have filled it, whatever this one holds further up.
      if (level.limits.slots.isFull) break;
    }
    return 'bounded';
  }

  onTake(permit: EnclosingCall): void {
    for (const level of permit.node.lineage) {
      if (!this.taken.has(level)) this.taken.set(level, []);
      this.runningIn(level).push(permit);
    }
  }

  private runningIn(level: CompartmentNode): EnclosingCall[] {
    const permits = this.taken.get(level) ?? [];
    while (permits.at(-1)?.holdsSlots === false) permits.pop();
    return permits;
  }
}
