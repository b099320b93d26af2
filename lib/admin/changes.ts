// What a POST can change. Each takes the request's body, and gives the answer's.
import * as v from 'valibot';
import { didYouMean } from '../core/config/did-you-mean.js';
import { duration, nonEmptyText, optionsObject, parseOptions, wholeNumber } from '../core/config/schema.js';
import type { Override, OverrideOptions } from '../core/model/fleet.js';
import type { CompartmentChanges } from '../core/model/options.js';
import type { BulkheadRegistry } from '../core/registry.js';
import { HttpError } from './http-error.js';

/** The fleet checks these itself. */
const passedOn = v.optional(v.unknown());
const target = { compartment: nonEmptyText, partition: passedOn };

const resizeSchema = optionsObject({ compartment: nonEmptyText, maxConcurrentCalls: wholeNumber(0) });
const overrideSchema = optionsObject({ ...target, options: v.unknown(), ttl: passedOn, note: passedOn });
const clearSchema = optionsObject(target);
const pauseSchema = optionsObject({
  compartment: nonEmptyText,
  duration: duration(1, Number.MAX_SAFE_INTEGER),
});
const resumeSchema = optionsObject({ compartment: nonEmptyText });

export async function resize(registry: BulkheadRegistry, body: unknown): Promise<object> {
  const { compartment: name, maxConcurrentCalls } = parseOptions(resizeSchema, body, 'body');
  checkName(registry, name);
  const compartment = registry.get(name);
  const previous = compartment.status().maxConcurrentCalls;
  compartment.resize({ maxConcurrentCalls });
  const inForce = compartment.status().maxConcurrentCalls;
  const done = { compartment: name, maxConcurrentCalls, previous };
  const override = await findOverride(registry, name);
  if (override?.options.maxConcurrentCalls === undefined) return done;
  const message = `An override keeps '${name}' at ${inForce}. This resize takes effect when the override ends.`;
  return { ...done, hiddenBy: override, message };
}

export async function override(registry: BulkheadRegistry, body: unknown): Promise<object> {
  const { compartment, options, ...rest } = parseOptions(overrideSchema, body, 'body');
  checkName(registry, compartment);
  const details = rest as OverrideOptions;
  await registry.fleet.override(compartment, options as CompartmentChanges, details);
  // A very short `ttl` may have ended already.
  return (await findOverride(registry, compartment, details.partition)) ?? { compartment };
}

export async function clear(registry: BulkheadRegistry, body: unknown): Promise<object> {
  const { compartment, partition } = parseOptions(clearSchema, body, 'body') as Override;
  // Another deploy may have a compartment that this process lacks.
  if (!(await findOverride(registry, compartment, partition))) checkName(registry, compartment);
  return { compartment, partition, cleared: await registry.fleet.clear(compartment, { partition }) };
}

export function pause(registry: BulkheadRegistry, body: unknown): Promise<object> {
  const { compartment, duration: ms } = parseOptions(pauseSchema, body, 'body');
  checkName(registry, compartment);
  registry.get(compartment).pause(ms);
  return pauseOnceSent(registry, compartment);
}

export function resume(registry: BulkheadRegistry, body: unknown): Promise<object> {
  const { compartment } = parseOptions(resumeSchema, body, 'body');
  checkName(registry, compartment);
  registry.get(compartment).resume();
  return pauseOnceSent(registry, compartment);
}

async function pauseOnceSent(registry: BulkheadRegistry, compartment: string): Promise<object> {
  await registry.fleet.pauses?.sending;
  return { compartment, pausedForMs: registry.get(compartment).status().pausedForMs };
}

async function findOverride(
  { fleet }: BulkheadRegistry,
  compartment: string,
  partition?: string | number,
): Promise<Override | undefined> {
  const key = typeof partition === 'number' ? String(partition) : partition;
  return (await fleet.overrides()).find((each) => each.compartment === compartment && each.partition === key);
}

function checkName(registry: BulkheadRegistry, name: string): void {
  if (registry.has(name)) return;
  throw new HttpError(404, `There is no compartment '${name}'.${didYouMean(name, registry.names)}`);
}
