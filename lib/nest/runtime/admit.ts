import type { ExecutionContext } from '@nestjs/common';
import { either, SignalCancellation, type Cancellation } from '../../core/util/cancellation.js';
import { BulkheadConfigError } from '../../core/model/config-error.js';
import { isRejection } from '../../core/model/exceptions.js';
import { isThenable } from '../../core/util/promises.js';
import type { CallOptions } from '../../core/model/options.js';
import { takePermit, type ActivePermit } from '../../core/extension.js';
import { describeValue } from '../../core/util/describe-value.js';
import type { Classifier, Fallback } from '../options.js';
import { Permits } from './permits.js';
import type { Plan, Step } from './plan.js';

/** Why a call did not get its permits, and the fallback that stands in for it, if one does. */
export class Refusal {
  readonly fallback: string | Fallback | undefined;
  readonly fallbackStatus: number | undefined;

  constructor(
    readonly error: unknown,
    step: Step,
  ) {
    this.fallback = isRejection(error) && error.reason !== 'too-large' ? step.fallback : undefined;
    this.fallbackStatus = step.fallbackStatus;
  }
}

export type AdmitResult = Permits | Refusal;

/** Each step's call options; undefined when nothing classifies. `context` is built only if something does. */
export function classify(
  plan: Plan,
  routed: boolean,
  context: () => ExecutionContext,
): CallOptions[] | undefined {
  const ofModule = routed ? plan.classify : undefined;
  if (ofModule === undefined && plan.steps.every((step) => step.classify === undefined)) return undefined;
  const built = context();
  const ask = (classifier: Classifier): CallOptions => {
    const options = classifier(built) ?? {};
    if (typeof options === 'object' && !isThenable(options)) return options;
    throw new BulkheadConfigError(
      `classify for ${plan.type.name}.${plan.method.key} returned ${describeValue(options)}. ` +
        'Return { partition, priority, weight, cost } synchronously; look things up in a guard.',
    );
  };
  const common = ofModule === undefined ? {} : ask(ofModule);
  return plan.steps.map((step) =>
    step.classify === undefined ? common : { ...common, ...ask(step.classify) },
  );
}

/** Takes a permit for each step: synchronously while there is room. It never throws or rejects. */
export function admit(
  steps: Step[],
  options: CallOptions[] | undefined,
  caller: Cancellation | undefined,
  isRequest: boolean,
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
        hasFallback: step.fallback !== undefined,
        inherit: step.inherit,
        stacked: held,
      });
    } catch (error) {
      return refuse(permits, step, error);
    }
    if (isThenable(attempt)) {
      return attempt.then(
        (permit) => (held.push(permit), admit(steps, options, caller, isRequest, permits)),
        (error: unknown) => refuse(permits, step, error),
      );
    }
    held.push(attempt);
  }
  return permits;
}

function refuse(permits: Permits, step: Step, error: unknown): Refusal {
  permits.discard();
  return new Refusal(error, step);
}
