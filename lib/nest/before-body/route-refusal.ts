import { certainRefusal, refuseUnread } from '../../core/extension.js';
import type { BulkheadFullException } from '../../core/model/exceptions.js';
import type { RegisteredRoute } from '../internals/route-registration.js';
import type { Plan, Step } from '../runtime/plan.js';

/** Counts and returns the refusal of a request that arrives now, if that is certain. */
export type Refuse = () => BulkheadFullException | undefined;

/** One platform's part. It must call `register`. `refuse` is undefined for a route that is never refused early. */
export type AddRoute = (route: RegisteredRoute, refuse: Refuse | undefined, register: () => void) => void;

/** These have no body to spare, and a cache or the CORS middleware may answer them without a slot. */
export const BODILESS_METHODS = new Set(['GET', 'HEAD', 'OPTIONS']);

export function refuserOf(plan: Plan | undefined): Refuse | undefined {
  if (!plan?.steps.length || plan.steps.some(({ fallback }) => fallback !== undefined)) return undefined;
  const { steps, classify } = plan;
  return () => {
    let isClassified = classify !== undefined;
    for (const [index, step] of steps.entries()) {
      isClassified ||= step.classify !== undefined;
      const reason = certainRefusal(step.compartment, isClassified);
      if (reason === undefined) continue;
      // This compartment may have room by the time that a wait for an outer one ends.
      return steps.slice(0, index).every(hasRoom) ? refuseUnread(step.compartment, reason) : undefined;
    }
    return undefined;
  };
}

function hasRoom({ compartment }: Step): boolean {
  const { state, available, queued } = compartment.status();
  return state === 'available' && available > 0 && queued === 0;
}
