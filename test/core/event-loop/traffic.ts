import type { CallOptions, Compartment, CompartmentOptions } from 'nestjs-bulkhead';
import { submit } from '../../../lib/core/admission/admit.js';
import { buildCall } from '../../../lib/core/extension.js';
import { loop, type Traffic } from './simulated-loop.js';

export const ONSET_MS = 1500;
export const MEASURED_MS = 2000;

export function setUp<Name extends string>(
  compartments: Record<Name, CompartmentOptions>,
  maxWaitDuration = 0,
) {
  const defaults = { maxConcurrentCalls: 200, maxWaitDuration };
  const registry = loop.registry({ defaults, compartments: { ...compartments, cheap: {} } });
  const all = Object.fromEntries(registry.names.map((name) => [name, registry.get(name)]));
  return { registry, ...(all as Record<Name | 'cheap', Compartment>) };
}

export const offer = (compartment: Compartment, perSecond: number, ms: number, options?: CallOptions) =>
  loop.offer(perSecond, ONSET_MS + MEASURED_MS, () => compartment.execute(() => loop.burn(ms), options));

/** Runs past the onset, and counts these afresh. */
export async function measure(...traffic: Traffic[]) {
  await loop.run(ONSET_MS);
  for (const each of traffic) each.forget();
  await loop.run(MEASURED_MS);
}

/** A route's call, which burns this long or does this work. */
export async function request({ node }: Compartment, work: number | (() => unknown)) {
  const call = buildCall(node, undefined, { isRequest: true });
  await submit(node, call, typeof work === 'number' ? () => loop.burn(work) : work, true);
}

export const coreOf = ({ served }: Traffic, ms: number) => (served.length * ms) / MEASURED_MS;
