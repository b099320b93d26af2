import { either, SignalCancellation, type Cancellation } from '../../core/util/cancellation.js';
import { isRejection } from '../../core/model/exceptions.js';
import { isThenable } from '../../core/util/promises.js';
import type { CallOptions } from '../../core/model/options.js';
import { buildCall, take, type ActivePermit, type NestedCall } from '../../core/extension.js';
import type { Fallback } from '../options.js';
import { canRetry } from '../transports/errors.js';
import { Permits } from './permits.js';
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
  options: CallOptions[] | undefined,
  caller: Cancellation | undefined,
  isRequest: boolean,
  /** A refusal loses nothing, even with no fallback. */
  maySkip = false,
  permits = new Permits(),
): AdmitResult | Promise<AdmitResult> {
  const held = permits.all;
  while (held.length < steps.length) {
    const step = steps[held.length]!;
    let call: NestedCall | undefined;
    let attempt: ReturnType<typeof take<ActivePermit>>;
    try {
      // An outer decorator's `maxCallDuration` also ends the wait for an inner one.
      const cancellation =
        held.length > 0 && permits.hasTimeout
          ? either(caller, new SignalCancellation(permits.signal))
          : caller;
      call = buildCall(step.compartment.node, options?.[held.length], {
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
        (permit) => (held.push(permit), admit(steps, options, caller, isRequest, maySkip, permits)),
        (error: unknown) => refuse(permits, step, call, error),
      );
    }
    if (attempt instanceof Error) return refuse(permits, step, call, attempt);
    held.push(attempt);
  }
  return permits;
}

const handOver = (permit: ActivePermit): ActivePermit => permit;

function refuse(permits: Permits, step: Step, call: NestedCall | undefined, error: unknown): Refusal {
  permits.discard();
  return new Refusal(error, step, call);
}
