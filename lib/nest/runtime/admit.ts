import { either, SignalCancellation, type Cancellation } from '../../core/util/cancellation.js';
import { isRejection } from '../../core/model/exceptions.js';
import { isThenable } from '../../core/util/promises.js';
import {
  buildCall,
  noteCancel,
  refuseIfLate,
  take,
  type ActivePermit,
  type NestedCall,
} from '../../core/extension.js';
import type { Fallback } from '../options.js';
import { canRetry } from '../transports/errors.js';
import type { Permits } from './permits.js';
import type { Step } from './plan.js';

/** Why a call did not get its permits, and the fallback that stands in for it, if one does. */
export class Refusal {
  readonly fallback: string | Fallback | undefined;
  readonly fallbackStatus: number | undefined;

  constructor(
    readonly error: unknown,
    step: Step,
    /** Undefined if its options were wrong, which no fallback stands in for. */
    readonly call?: NestedCall,
  ) {
    this.fallback = isRejection(error) && canRetry(error) ? step.fallback : undefined;
    this.fallbackStatus = step.fallbackStatus;
  }
}

export type AdmitResult = Permits | Refusal;

/** Takes a permit for each step: synchronously, unless it has to wait. It never throws or rejects. */
export function admit(
  steps: Step[],
  permits: Permits,
  caller: Cancellation | undefined,
  isRequest: boolean,
  /** A refusal loses nothing, even with no fallback. */
  maySkip = false,
): AdmitResult | Promise<AdmitResult> {
  const held = permits.all;
  while (held.length < steps.length) {
    const step = steps[held.length]!;
    let call: NestedCall | undefined;
    let attempt: ReturnType<typeof take<ActivePermit>>;
    try {
      // An outer decorator's signal, deadline and `maxCallDuration` also end the wait for an inner one.
      const outer = held.at(-1);
      const timeout = outer && permits.hasTimeout ? new SignalCancellation(permits.signal) : undefined;
      const cancellation = outer ? either(outer.cancellation, timeout) : caller;
      call = buildCall(step.compartment.node, permits.options?.[held.length], {
        cancellation,
        isRequest,
        hasFallback: maySkip || step.fallback !== undefined,
        inherit: step.inherit,
        stacked: held,
      });
      attempt = take(step.compartment.node, call, handOver, false);
    } catch (error) {
      return refuse(permits, step, call, error);
    }
    if (isThenable(attempt)) {
      return attempt.then(
        (permit) => (held.push(permit), admit(steps, permits, caller, isRequest, maySkip)),
        (error: unknown) =>
          (isRejection(error) ? undefined : refuseLate(steps, permits)) ?? refuse(permits, step, call, error),
      );
    }
    if (attempt instanceof Error) return refuse(permits, step, call, attempt);
    held.push(attempt);
  }
  return permits;
}

/**
 * For a result that is not from this very moment, whose deadline or `signal` may have lapsed. A call runs although its
 * client or broker has left since: an upload may be whole, and an event acked.
 */
export function recheck(steps: Step[], result: AdmitResult): AdmitResult {
  if (result instanceof Refusal) return result;
  return refuseLate(steps, result) ?? refuseAborted(steps, result) ?? result;
}

function refuseAborted(steps: Step[], permits: Permits): Refusal | undefined {
  for (const [index, { node, call }] of permits.all.entries()) {
    const signal = permits.options?.[index]?.signal;
    if (signal?.aborted) return refuseAdmitted(steps, permits, index, noteCancel(node, call, signal.reason));
  }
  return undefined;
}

function refuseLate(steps: Step[], permits: Permits): Refusal | undefined {
  for (const [index, permit] of permits.all.entries()) {
    const error = refuseIfLate(permit);
    if (error !== undefined) return refuseAdmitted(steps, permits, index, error);
  }
  return undefined;
}

function refuseAdmitted(steps: Step[], permits: Permits, index: number, error: unknown): Refusal {
  const permit = permits.all[index]!;
  permit.noteNeverRan();
  return refuse(permits, steps[index]!, permit.call, error);
}

const handOver = (permit: ActivePermit): ActivePermit => permit;

function refuse(permits: Permits, step: Step, call: NestedCall | undefined, error: unknown): Refusal {
  permits.discard();
  return new Refusal(error, step, call);
}
