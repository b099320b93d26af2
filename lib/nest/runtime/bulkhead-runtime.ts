import type { Type } from '@nestjs/common';
import type { GracefulShutdown } from '../shutdown/graceful-shutdown.js';
import { callPlanned } from './call-planned.js';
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
  readonly earlyAdmissions = new EarlyAdmissions();
  planner: Planner | undefined;
  shutdown: GracefulShutdown | undefined;
  /** Only an application with message handlers has one. */
  events: EventLog | undefined;

  invoke(method: GuardedMethod, instance: object, args: unknown[]): unknown {
    const plan = this.planner?.plansFor(instance).get(method);
    if (plan === undefined) return runUnguarded(method, instance, args);
    const caller = method.callerParameter?.takeCaller(args, this.events);
    return callPlanned(plan, instance, args, caller, this.earlyAdmissions, this.shutdown);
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
