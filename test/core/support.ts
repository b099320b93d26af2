import { Logger } from '@nestjs/common';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import type { BulkheadEvent, CallOptions, Compartment, CompartmentOptions, Permit } from 'nestjs-bulkhead';
import { afterEach, beforeEach, vi } from 'vitest';
import { deferred, settle } from '../support/async.js';

export function useFakeClock() {
  beforeEach(() => void vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] }));
  afterEach(() => {
    vi.useRealTimers();
    // The library caches the time until the turn ends.
    return settle();
  });
}

export async function advance(ms: number) {
  await vi.advanceTimersByTimeAsync(ms);
  await settle();
}

export const compartmentWith = (options: CompartmentOptions = {}) =>
  new BulkheadRegistry().create('c', options);

export function family<Name extends string>(compartments: Record<Name, CompartmentOptions>) {
  const registry = new BulkheadRegistry({ compartments });
  const entries = Object.keys(compartments).map((name) => [name, registry.get(name)]);
  return { registry, ...(Object.fromEntries(entries) as Record<Name, Compartment>) };
}

export function eventsOf(registry: BulkheadRegistry) {
  const events: BulkheadEvent[] = [];
  registry.events.subscribe((event) => events.push(event));
  return events;
}

/** A call whose work stays open. `state` is 'waiting', 'running', 'done', 'failed', 'cancelled' or a refusal's reason. */
export function hold(compartment: Compartment, options: CallOptions = {}, onStart?: () => void) {
  const work = deferred();
  const controller = new AbortController();
  const call = {
    state: 'waiting',
    error: undefined as any,
    permit: undefined as unknown as Permit,
    finish: () => (work.resolve(), settle()),
    throw: (error: unknown = new Error('broken')) => (work.reject(error), settle()),
    abort: (reason?: unknown) => (controller.abort(reason), settle()),
  };
  const start = (permit: Permit) => {
    Object.assign(call, { state: 'running', permit });
    onStart?.();
    return work.promise;
  };
  compartment.execute(start, { signal: controller.signal, ...options }).then(
    () => (call.state = 'done'),
    (error) => {
      call.error = error;
      if (call.state === 'running') call.state = 'failed';
      else call.state = error?.code === 'BULKHEAD_FULL' ? error.reason : 'cancelled';
    },
  );
  return call;
}

export type Held = ReturnType<typeof hold>;

export const holdMany = (count: number, compartment: Compartment, options?: CallOptions) =>
  Array.from({ length: count }, () => hold(compartment, options));

export async function states(...calls: (Held | Held[])[]) {
  await settle();
  return calls.flat().map(({ state }) => state);
}

/** How many of the calls are in each state. */
export async function tally(...calls: (Held | Held[])[]) {
  const counts: Record<string, number> = {};
  for (const state of await states(...calls)) counts[state] = (counts[state] ?? 0) + 1;
  return counts;
}

/** 'admitted', or the reason for which a call that ends at once is refused. */
export const attempt = (compartment: Compartment, options?: CallOptions) =>
  compartment.execute(() => 'admitted', options).catch(({ reason }) => reason as string);

/** The lines that the library logs during each test, as `level: message`. */
export function useLog() {
  const lines: string[] = [];
  beforeEach(() => {
    lines.length = 0;
    for (const level of ['warn', 'error'] as const)
      vi.spyOn(Logger.prototype, level).mockImplementation(
        (message) => void lines.push(`${level}: ${message}`),
      );
  });
  afterEach(() => void vi.restoreAllMocks());
  return lines;
}
