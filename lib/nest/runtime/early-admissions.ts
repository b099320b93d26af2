import type { ExecutionContext } from '@nestjs/common';
import type { Caller } from '../transports/transport.js';
import type { AdmitResult } from './admit.js';
import { callKeyOf } from './call-key.js';
import type { Plan } from './plan.js';

/** One call that `BulkheadInterceptor` has admitted or refused ahead of the wrapper. */
export interface EarlyAdmission {
  readonly plan: Plan;
  readonly context: ExecutionContext;
  readonly isUsed: boolean;
  /** Gives the result once. A handler that is called again must ask anew. */
  use(): AdmitResult | undefined;
}

/** The calls that are on their way through `BulkheadInterceptor`. */
export class EarlyAdmissions {
  private readonly byCall = new WeakMap<object, Set<EarlyAdmission>>();
  private count = 0;

  /** Returns the function that removes it. */
  add(admission: EarlyAdmission): () => void {
    const key = keyOf(admission.context.getArgs(), admission.plan);
    const admissions = this.byCall.get(key) ?? new Set();
    this.byCall.set(key, admissions.add(admission));
    this.count++;
    return () => {
      if (admissions.delete(admission)) this.count--;
    };
  }

  has(context: ExecutionContext, plan: Plan): boolean {
    return this.find(context.getArgs(), plan).some((admission) => admission.context === context);
  }

  take(caller: Caller, plan: Plan): AdmitResult | undefined {
    if (this.count === 0) return undefined;
    const found = this.find(caller.context(plan.type, plan.method.wrapper).getArgs(), plan);
    return (found.find(({ isUsed }) => !isUsed) ?? found[0])?.use();
  }

  /** Equal messages of one WebSocket client cannot be told apart, and may take each other's. */
  private find(args: unknown[], plan: Plan): EarlyAdmission[] {
    const isSame = (arg: unknown, index: number): boolean => typeof arg === 'function' || arg === args[index];
    return [...(this.byCall.get(keyOf(args, plan)) ?? [])].filter(
      (admission) => admission.plan === plan && admission.context.getArgs().every(isSame),
    );
  }
}

const keyOf = (args: unknown[], plan: Plan): object => callKeyOf(args) ?? plan;
