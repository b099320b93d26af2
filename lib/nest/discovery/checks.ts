import { Logger, type Type } from '@nestjs/common';
import { didYouMean } from '../../core/config/did-you-mean.js';
import { BulkheadConfigError } from '../../core/model/config-error.js';
import { isEventHandler } from '../internals/metadata.js';
import { isJobMethod } from '../internals/job-methods.js';
import { methodsOf } from '../reflection.js';
import type { Plan } from '../runtime/plan.js';
import { TRANSPORTS } from '../transports/transports.js';
import type { Endpoint } from './endpoints.js';
import type { DeclaredStep } from './steps.js';

/** On an instance, since a fallback may be a property. */
export function checkFallbacks({ type, method, steps }: Plan, instance: object): void {
  for (const { fallback } of steps) {
    if (typeof fallback !== 'string') continue;
    if (fallback !== method.key && typeof Reflect.get(instance, fallback) === 'function') continue;
    const others = [...methodsOf(type).keys()].filter((key) => key !== method.key);
    throw new BulkheadConfigError(
      `@Bulkhead on ${type.name}.${method.key} has the fallback '${fallback}', which is not another method of ` +
        `${type.name}. Add it, or correct the name.${didYouMean(fallback, others)}`,
    );
  }
}

/** `keys` are the methods that the decorator covers. Without a fallback an event ignores these two options. */
export function checkWaitBounds(
  { step, options, optionPath }: DeclaredStep,
  type: Type,
  keys: string[],
): void {
  const bound = (['maxWaitDuration', 'maxQueuedCalls'] as const).find((key) => options[key] !== undefined);
  if (bound === undefined || step.fallback !== undefined) return;
  if (!keys.every((key) => handlesOnlyEvents(type, key))) return;
  throw new BulkheadConfigError(
    `${optionPath}.${bound} has no effect: an event or a job with no fallback waits for as long as it takes. ` +
      'Remove it, or add a fallback for those that pass it (`fallback: () => undefined` drops them).',
  );
}

function handlesOnlyEvents(type: Type, key: string): boolean {
  const method = type.prototype[key];
  const transports = TRANSPORTS.filter((transport) => transport.handles(method));
  if (transports.length === 0) return isJobMethod(type, key);
  return transports.length === 1 && isEventHandler(method);
}

export function checkEndpointName({ entry, optionPath }: Endpoint, names: string[]): void {
  if (typeof entry !== 'string' || names.includes(entry)) return;
  throw new BulkheadConfigError(
    `${optionPath} is '${entry}', which is not a compartment. Add it to compartments.${didYouMean(entry, names)}`,
  );
}

/** For a decorator whose name has no entry in `compartments`. */
export function checkNotMistyped({ name, optionPath }: DeclaredStep, unusedEntries: string[]): void {
  // Near both ways, so that `orders` is not taken for `orders-database`.
  const meant = unusedEntries.find((entry) => didYouMean(name, [entry]) && didYouMean(entry, [name]));
  if (meant === undefined) return;
  throw new BulkheadConfigError(
    `${optionPath} uses '${name}', which is not in compartments, and nothing uses compartments.${meant}. ` +
      `Did you mean ${meant}? If they are two compartments, list both.`,
  );
}

export function warnOfBareName({ name, optionPath }: DeclaredStep, configuredNames: string[]): void {
  new Logger('Bulkhead').warn(
    `${optionPath} names '${name}', which nothing configures, so it has the default limits. ` +
      `Add it to compartments.${didYouMean(name, configuredNames)}`,
  );
}
