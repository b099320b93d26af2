import type { INestApplicationContext } from '@nestjs/common';
import { oneOf, parseOptions } from '../core/config/schema.js';
import { REJECTION_REASONS, type RejectionReason } from '../core/model/exceptions.js';
import type { BulkheadRegistry } from '../core/registry.js';
import { controlsOf } from '../core/test-controls.js';
import { findRegistry } from './find-registry.js';

/** Steers the compartments of one application from a test. */
export interface TestBulkheads {
  /**
   * Refuses every call at once, also in its children and after `disable`. Fallbacks run. An event or job with no
   * fallback waits, as it does in a real outage. The default reason is `'full'`.
   */
  force: (compartment: string, reason?: RejectionReason) => void;
  /** Admits every call, as `enabled: false` does, and ends every `force`. */
  disable: () => void;
  /** Ends `force`, `disable` and pauses. If no call is running, it also closes circuits and refills local quotas. */
  reset: () => void;
}

const reasonSchema = oneOf(...REJECTION_REASONS);

/** Takes an application, a compiled testing module or a registry. Its methods need no `this`. */
export function testBulkheads(target: INestApplicationContext | BulkheadRegistry): TestBulkheads {
  const registry = findRegistry(target);
  const controls = controlsOf(registry);
  return {
    force: (compartment, reason = 'full') =>
      controls.force(registry.get(compartment), parseOptions(reasonSchema, reason, "force's reason")),
    disable: () => controls.disable(),
    reset: () => controls.reset(),
  };
}
