import { currentContext, followInContext, Job, logOf, type CallGroup } from '../../core/extension.js';
import type { CallOptions } from '../../core/model/options.js';
import { isThenable } from '../../core/util/promises.js';
import { runUnguarded } from '../decorators/guarded-method.js';
import { isJobPlan, jobOf } from '../jobs/job-of.js';
import type { JobHost } from '../jobs/method-job.js';
import { RequestFields } from '../jobs/request-fields.js';
import type { Method } from '../reflection.js';
import { isBulkheadError } from '../transports/errors.js';
import { filtersFields, isFieldResolver } from '../transports/graphql.js';
import type { Caller } from '../transports/transport.js';
import { asGenerator } from './as-generator.js';
import { asHandler } from './as-handler.js';
import { asObservable } from './as-observable.js';
import { asPromise } from './as-promise.js';
import { classifyJob, classifyUnguarded } from './classify.js';
import { deliveredJob, EntryContext, withStreamsInContext } from './contexts.js';
import { dropIfLate } from './drop-if-late.js';
import type { EarlyAdmissions } from './early-admissions.js';
import { mayEmit } from './entry-points.js';
import { Invocation, type JobCall } from './invocation.js';
import type { Plan } from './plan.js';
import { callForResponse } from './stream-client.js';

/** One call of a method that has a plan. `caller` is undefined when no transport made it. */
export function callPlanned(
  plan: Plan,
  instance: object,
  args: unknown[],
  caller: Caller | undefined,
  early: EarlyAdmissions,
  host?: JobHost,
): unknown {
  if (caller !== undefined) {
    return inHandlerContext(plan, caller, host, () =>
      plan.steps.length === 0
        ? callUnguardedHandler(plan, instance, args, caller, host)
        : asHandler(new Invocation(plan, instance, args, caller), early.take(caller, plan)),
    );
  }
  const job = jobOf(plan, args, host);
  if (job === undefined) return callDirectly(plan, instance, args);
  const result = job.call(() => callDirectly(plan, instance, args, job));
  return host && job.isListener && isThenable(result) ? host.keepOpenFor(result) : result;
}

function callDirectly(plan: Plan, instance: object, args: unknown[], job?: JobCall): unknown {
  if (plan.routeOnly || plan.steps.length === 0) {
    job?.onMethodStart();
    return runUnguarded(plan.method, instance, args);
  }
  const invocation = new Invocation(plan, instance, args, undefined, job);
  // Nobody subscribes to what a job returns, so a cold Observable would never call the method.
  if (plan.returns === 'observable') return job ? asHandler(invocation, undefined) : asObservable(invocation);
  if (plan.returns === 'generator') return asGenerator(invocation);
  const mayBeSynchronous = plan.isHandler || (plan.returns === 'unknown' && isJobPlan(plan));
  return mayBeSynchronous ? asHandler(invocation, undefined) : asPromise(invocation);
}

/** Enters a context only if there is something to pass down, or a stale one to leave. */
function inHandlerContext(
  plan: Plan,
  caller: Caller,
  host: JobHost | undefined,
  work: () => unknown,
): unknown {
  const classify = plan.steps.length === 0 ? classifierOf(plan, caller, host) : undefined;
  if (!classify && !caller.group && !caller.isEvent && !mayEmit(plan.type))
    return currentContext() === undefined ? work() : followInContext(undefined, work);

  const delivered = caller.group ?? (caller.isEvent ? deliveredJob() : undefined);
  const opened = caller.isEvent && delivered === undefined ? new Job() : undefined;
  const group: CallGroup | undefined = delivered ?? opened;
  const leaveFields = group instanceof RequestFields ? group.enter() : undefined;
  const context = new EntryContext(group, !caller.isEvent, classify);
  return followInContext(context, work, () => {
    context.end();
    opened?.end();
    leaveFields?.();
  });
}

function classifierOf(
  plan: Plan,
  caller: Caller,
  host: JobHost | undefined,
): (() => CallOptions) | undefined {
  const { classify, type, method } = plan;
  if (classify === undefined) return undefined;
  const ask = (): unknown => classify(caller.context(type, type.prototype[method.key] as Method));
  return () =>
    caller.isEvent ? classifyJob(plan, ask, host && logOf(host.registry)) : classifyUnguarded(plan, ask);
}

function callUnguardedHandler(
  { method, signalParameters }: Plan,
  instance: object,
  args: unknown[],
  caller: Caller,
  host: JobHost | undefined,
): unknown {
  for (const index of signalParameters) args[index] = new AbortController().signal;
  const call = (): unknown => method.original.apply(instance, withStreamsInContext(args));
  const context = currentContext();
  const result = caller.isEvent
    ? dropIfLate(caller, () => context?.deadline?.aborted === true, call)
    : callForResponse(caller.raw, call);
  if (caller.group === undefined || !isThenable(result) || !isFieldResolver(method.wrapper)) return result;
  return Promise.resolve(result).catch((error: unknown) => {
    throw isBulkheadError(error) && !(host && filtersFields(host.moduleRef))
      ? caller.translate(error)
      : error;
  });
}
