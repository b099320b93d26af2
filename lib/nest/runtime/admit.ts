import { either, SignalCancellation, type Cancellation } from '../../core/util/cancellation.js';
import { isRejection } from '../../core/model/exceptions.js';
import { isThenable } from '../../core/util/promises.js';
import type { CallOptions } from '../../core/model/options.js';
import { takePermit, type ActivePermit } from '../../core/extension.js';
import type { Fallback } from '../options.js';
import { Permits } from './permits.js';
import type { Step } from './plan.js';

/** Why a call did not get its permits, and the fallback that stands in for it, if one does. */
export class Refusal {
  readonly fallback: string | Fallback | undefined;
  readonly fallbackStatus: number | undefined;

  constructor(
    readonly error: unknown,
    step: Step,
    /** What `classify` gave for the refused step and those above it. */
    readonly classified: CallOptions[] = [],
  ) {
    this.fallback = isRejection(error) && error.reason !== 'too-large' ? step.fallback : undefined;
    this.fallbackStatus = step.fallbackStatus;
  }
}

export type AdmitResult = Permits | Refusal;

/** Takes a permit for each step: synchronously while there is room. It never throws or rejects. */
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
    let attempt: ActivePermit | Promise<ActivePermit>;
    try {
      // An outer decorator's deadline also ends the wait for an inner one.
      const cancellation =
        held.length > 0 && permits.hasDeadline
          ? either(caller, new SignalCancellation(permits.signal))
          : caller;
      attempt = takePermit(step.compartment, options?.[held.length], {
        cancellation,
        isRequest,
        hasFallback: maySkip || step.fallback !== undefined,
        inherit: step.inherit,
        stacked: held,
      });
    } catch (error) {
      return refuse(permits, step, options, error);
    }
    if (isThenable(attempt)) {
      return attempt.then(
        (permit) => (held.push(permit), admit(steps, options, caller, isRequest, maySkip, permits)),
        (error: unknown) => refuse(permits, step, options, error),
      );
    }
    held.push(attempt);
  }
  return permits;
}

function refuse(permits: Permits, step: Step, options: CallOptions[] | undefined, error: unknown): Refusal {
  const classified = options?.slice(0, permits.all.length + 1);
  permits.discard();
  return new Refusal(error, step, classified);
}
