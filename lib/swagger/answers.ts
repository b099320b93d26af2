import { lineageOf, possibleReasonsOf } from '../core/extension.js';
import { BulkheadFullException, type RejectionReason } from '../core/model/exceptions.js';
import type { Step } from '../nest/runtime/plan.js';

/** One way in which a request can end because of a bulkhead. */
export interface Answer {
  status: number;
  body: 'refusal' | 'timeout' | 'fallback';
  hasRetryAfter: boolean;
}

/** Waiting does not help these, so they get neither `Retry-After` nor a fallback. */
const FINAL_REASONS: RejectionReason[] = ['too-large', 'deadline-exceeded'];

/** What one `@Bulkhead` or entry of `endpoints` can answer in place of its route. */
export function answersOf(step: Step, verb: string, extraReasons: RejectionReason[]): Answer[] {
  const { compartment, fallback, fallbackStatus } = step;
  const answers = [...possibleReasonsOf(compartment), ...extraReasons].flatMap((reason): Answer[] => {
    const status = new BulkheadFullException({ compartment: compartment.name, reason }).getStatus();
    if (FINAL_REASONS.includes(reason)) return [{ status, body: 'refusal', hasRetryAfter: false }];
    if (fallback === undefined) return [{ status, body: 'refusal', hasRetryAfter: true }];
    // The fallback of a read answers with the route's own status.
    if (fallbackStatus === undefined && (verb === 'GET' || verb === 'HEAD')) return [];
    const sent = fallbackStatus ?? status;
    return [{ status: sent, body: 'fallback', hasRetryAfter: sent >= 400 }];
  });
  const canTimeOut = lineageOf(compartment)[0]!.settings.maxCallDuration !== undefined;
  return canTimeOut ? [...answers, { status: 504, body: 'timeout', hasRetryAfter: false }] : answers;
}
