import type { RejectionReason } from './exceptions.js';
import type { Priority } from './options.js';

export type CircuitState = 'closed' | 'open' | 'half-open';

/** How the breaker and the adaptive limit see a finished call. */
export type Outcome = 'success' | 'failure' | 'ignored';

/** What happened to one call. Emitted in that call's async context, except for `released`. */
export type CallEvent = { compartment: string; partition: string | undefined; priority: Priority } & (
  | { type: 'admitted'; waitedMs: number }
  | { type: 'rejected'; reason: RejectionReason; waitedMs: number }
  | { type: 'would-reject'; reason: RejectionReason }
  | { type: 'cancelled'; waitedMs: number }
  | { type: 'timed-out' }
  | { type: 'failed-after-timeout'; error: unknown }
  | { type: 'released'; heldMs: number }
);

/** A change in a compartment as a whole. A flood emits one, not one for each call. */
export type ChangeEvent = { compartment: string } & (
  | { type: 'saturated' }
  | { type: 'resized'; maxConcurrentCalls: number }
  | { type: 'configured' }
  | { type: 'paused'; durationMs: number }
  | { type: 'resumed' }
  /** `options` is absent when the override has ended. */
  | { type: 'override-changed'; partition?: string; options?: object; note?: string; expiresAt?: number }
  | { type: 'circuit-changed'; circuit: CircuitState }
  | { type: 'event-loop-blocked'; blockedMs: number }
  | { type: 'store-changed'; store: 'up' | 'down'; cause?: string }
);

/** Everything that `registry.events` emits. Later releases may add types. */
export type BulkheadEvent = CallEvent | ChangeEvent;
