import type { ExecutionContext } from '@nestjs/common';
import { checkCallOptions, toPartitionKey } from '../../core/config/call-options.js';
import { currentJob, logOf } from '../../core/extension.js';
import { BulkheadConfigError } from '../../core/model/config-error.js';
import type { CallOptions } from '../../core/model/options.js';
import { describeValue } from '../../core/util/describe-value.js';
import type { RateLimitedLog } from '../../core/util/log.js';
import { isThenable } from '../../core/util/promises.js';
import type { Classifier } from '../options.js';
import type { Plan } from './plan.js';

const labelOf = ({ type, method }: Plan): string => `${type.name}.${method.key}`;

/** Each step's call options; undefined when nothing classifies. `context` is built only if something does. */
export function classify(
  plan: Plan,
  routed: boolean,
  context: () => ExecutionContext,
): CallOptions[] | undefined {
  const ofModule = routed ? plan.classify : undefined;
  if (ofModule === undefined && plan.steps.every((step) => step.classify === undefined)) return undefined;
  const built = context();
  const ask = (classifier: Classifier): CallOptions =>
    currentJob() === undefined
      ? checked(plan, classifier(built))
      : classifyJob(plan, () => classifier(built), logOf(plan.steps[0]!.compartment));
  const common = ofModule === undefined ? {} : ask(ofModule);
  return plan.steps.map((step) => (step.classify === undefined ? common : merge(common, ask(step.classify))));
}

/** Key by key, the decorator's answer wins over the module's. A plan belongs to the tenant that it came with. */
function merge(common: CallOptions, own: CallOptions): CallOptions {
  const isOtherTenant = 'partition' in own && String(own.partition) !== String(common.partition);
  return isOtherTenant && common.partition != null
    ? { ...common, plan: undefined, ...own }
    : { ...common, ...own };
}

/** An event or a job has nobody to take an error, so it runs whatever `classify` does. */
export function classifyJob(plan: Plan, ask: () => unknown, log: RateLimitedLog | undefined): CallOptions {
  try {
    const options = checked(plan, ask());
    toPartitionKey(options.partition);
    return options;
  } catch (error) {
    const message = `classify failed for an event or job in ${labelOf(plan)}, so it runs in the shared partition.`;
    log?.write('warn', message, error);
    return { inherit: false };
  }
}

/** A request to a handler with no bulkhead may well have no tenant. Only an answer that is never right is an error. */
export function classifyUnguarded(plan: Plan, ask: () => unknown): CallOptions {
  let answer: unknown;
  try {
    answer = ask();
    toPartitionKey((answer as CallOptions | undefined)?.partition);
  } catch {
    return {};
  }
  return checked(plan, answer);
}

function checked(plan: Plan, answer: unknown): CallOptions {
  const options = answer ?? {};
  if (typeof options !== 'object' || isThenable(options)) {
    // Nobody awaits it, and its rejection would end the process.
    Promise.resolve(options).catch(() => {});
    throw new BulkheadConfigError(
      `classify for ${labelOf(plan)} returned ${describeValue(options)}. ` +
        'Return options such as { partition, priority } synchronously; look things up in a guard.',
    );
  }
  try {
    checkCallOptions(options);
  } catch (error) {
    throw new BulkheadConfigError(`classify for ${labelOf(plan)}: ${(error as Error).message}`);
  }
  return options;
}
