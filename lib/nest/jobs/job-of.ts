import { currentJob, logOf } from '../../core/extension.js';
import { currentEmission } from '../internals/event-emitter.js';
import type { Plan } from '../runtime/plan.js';
import { bullMqJobOf } from './bullmq-job.js';
import { jobKindsOf, type JobKind } from '../internals/job-methods.js';
import { listenerJobOf } from './listener-job.js';
import { MethodJob, type JobHost } from './method-job.js';

const kindsByPlan = new WeakMap<Plan, JobKind[]>();

function kindsOf(plan: Plan): JobKind[] {
  let kinds = kindsByPlan.get(plan);
  if (kinds === undefined) kindsByPlan.set(plan, (kinds = jobKindsOf(plan.type, plan.method.key)));
  return kinds;
}

export const isJobPlan = (plan: Plan): boolean => kindsOf(plan).length > 0;

/** The job that a call opens. Undefined for an ordinary method, and when other work calls the method directly. */
export function jobOf(plan: Plan, args: unknown[], host: JobHost | undefined): MethodJob | undefined {
  const kinds = kindsOf(plan);
  if (kinds.length === 0) return undefined;
  const [payload] = args;
  const emission = kinds.includes('emitter') ? currentEmission() : undefined;
  if (emission !== undefined) return listenerJobOf(emission, payload, host && logOf(host.registry));

  const around = currentJob();
  if (kinds.includes('bus')) {
    // Publishing runs handlers inside the publisher, so only the event tells that from `super.handle(event)`.
    const isDirect = around instanceof MethodJob && around.payload === payload;
    return isDirect ? undefined : new MethodJob('runDetached', payload);
  }
  if (kinds.every((kind) => kind === 'emitter')) return undefined;
  const ofWorker = kinds.includes('queue') && host ? bullMqJobOf(args, around, host) : undefined;
  if (ofWorker !== undefined || around !== undefined) return ofWorker;
  const job = new MethodJob('run', payload);
  job.maySkip = kinds.includes('repeating');
  return job;
}
