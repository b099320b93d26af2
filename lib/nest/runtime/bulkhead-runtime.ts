import type { Type } from '@nestjs/common';
import { asHandler } from './as-handler.js';
import { asObservable } from './as-observable.js';
import { asPromise } from './as-promise.js';
import { Invocation } from './invocation.js';
import type { Plan } from './plan.js';
import { EarlyAdmissions } from './early-admissions.js';
import { runUnguarded, type GuardedMethod } from '../decorators/guarded-method.js';
import type { Planner } from '../discovery/planner.js';
import type { EventLog } from '../transports/event-log.js';

/**
 * One application, as its guarded instances see it. It depends on nothing, so that a provider which `forRootAsync`
 * injects can itself be decorated; until the options are known, calls run unguarded.
 */
export class BulkheadRuntime {
  /** Tells it from the mock that a testing module's `useMocker` injects in its place. */
  readonly isRuntime = true;
  readonly tickets = new EarlyAdmissions();
  planner: Planner | undefined;
  /** Only an application with message handlers has one. */
  events: EventLog | undefined;

  invoke(method: GuardedMethod, instance: object, args: unknown[]): unknown {
    const plan = this.planner?.plansFor(instance).get(method);
    if (plan === undefined) return runUnguarded(method, instance, args);
    const caller = method.callerParameter?.takeCaller(args, this.events);
    if (caller === undefined && plan.routeOnly) return runUnguarded(method, instance, args);

    const invocation = new Invocation(plan, instance, args, caller);
    if (caller !== undefined)
      return asHandler(invocation, caller.response && this.tickets.redeem(caller.response, plan));
    if (plan.returns === 'observable')
      return asObservable(invocation, (permits) => invocation.callMethod(permits));
    return plan.isHandler ? asHandler(invocation, undefined) : asPromise(invocation);
  }

  planOfHandler(type: Type, handler: { name: string }): Plan | undefined {
    const plans = [...(this.planner?.plansOf(type).values() ?? [])].filter(
      ({ method }) => method.callerParameter,
    );
    // Something else may have wrapped the handler since start-up; it would have kept the name.
    return (
      plans.find(({ method }) => method.wrapper === handler) ??
      plans.find(({ method }) => method.key === handler.name)
    );
  }
}
