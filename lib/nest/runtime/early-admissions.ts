import type { Caller } from '../transports/transport.js';
import type { AdmitResult } from './admit.js';
import type { Plan } from './plan.js';

/** Verdicts that `BulkheadInterceptor` got ahead of the wrapper, by response. Each is used once. */
export class EarlyAdmissions {
  private readonly issued = new WeakMap<
    object,
    { plan: Plan; verdict: AdmitResult; onRedeemed: () => void }
  >();

  issue(response: object, plan: Plan, verdict: AdmitResult, onRedeemed: () => void): void {
    this.issued.set(response, { plan, verdict, onRedeemed });
  }

  has(response: object, plan: Plan): boolean {
    return this.issued.get(response)?.plan === plan;
  }

  take({ response }: Caller, plan: Plan): AdmitResult | undefined {
    return response && this.redeem(response, plan);
  }

  redeem(response: object, plan: Plan): AdmitResult | undefined {
    const ticket = this.issued.get(response);
    if (ticket?.plan !== plan) return undefined;
    this.issued.delete(response);
    ticket.onRedeemed();
    return ticket.verdict;
  }
}
