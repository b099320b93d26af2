import { runUnguarded } from '../decorators/guarded-method.js';
import type { Caller } from '../transports/transport.js';
import { asHandler } from './as-handler.js';
import { asObservable } from './as-observable.js';
import { asPromise } from './as-promise.js';
import type { EarlyAdmissions } from './early-admissions.js';
import { Invocation } from './invocation.js';
import type { Plan } from './plan.js';

/** One call of a method that has a plan. `caller` is undefined when code called the method directly. */
export function callPlanned(
  plan: Plan,
  instance: object,
  args: unknown[],
  caller: Caller | undefined,
  early: EarlyAdmissions,
  _shutdown?: unknown,
): unknown {
  if (caller === undefined && plan.routeOnly) return runUnguarded(plan.method, instance, args);
  const invocation = new Invocation(plan, instance, args, caller);
  if (caller !== undefined) return asHandler(invocation, early.take(caller, plan));
  if (plan.returns === 'observable')
    return asObservable(invocation, (permits) => invocation.callMethod(permits));
  return plan.isHandler ? asHandler(invocation, undefined) : asPromise(invocation);
}
