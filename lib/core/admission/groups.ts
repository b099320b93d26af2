import type { Cancellation } from '../util/cancellation.js';
import { NORMAL, type Waiting } from '../model/call.js';
import {
  currentContext,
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
  onWait?(maxWaitMs: number): void;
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
    return runInContext(
      { partition: undefined, priorityIndex: NORMAL, permits: [], group: this, inRequest: false },
      work,
    );
  }

  /** Runs `work` as part of this job, which takes the tenant, the priority and the slots of the call around it. */
  runNested<T>(work: () => T): T {
    const outer = currentContext();
    return outer === undefined
      ? this.run(work)
      : runInContext(extendContext(outer, { group: this, inRequest: false }), work);
  }

  end(): void {
    this.isOpen = false;
  }

  waitingIn(): Waiting {
    return 'job';
  }

  onWait(maxWaitMs: number): void {
    this.source.onWait?.(maxWaitMs);
  }

  onStart(): void {
    this.source.onStart?.();
  }
}

/** The many calls of one request, such as a query's fields. Once one has had a slot, the rest there wait their turn. */
export class FieldGroup implements CallGroup {
  readonly isOpen = true;
  readonly acquired = new Set<EnclosingCall>();
  private readonly admittedIn = new Set<CompartmentNode>();

  constructor(readonly cancellation: Cancellation | undefined) {}

  waitingIn(node: CompartmentNode): Waiting {
    return this.admittedIn.has(node) ? 'field' : 'bounded';
  }

  onStart(node: CompartmentNode): void {
    this.admittedIn.add(node);
  }
}
