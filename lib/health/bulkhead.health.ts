import { Inject, Injectable, Optional } from '@nestjs/common';
import * as v from 'valibot';
import type { ContextBulkhead } from '../context/index.js';
import { BulkheadConfigError } from '../core/model/config-error.js';
import type { Duration } from '../core/model/duration.js';
import { didYouMean } from '../core/config/did-you-mean.js';
import type { BulkheadRegistry } from '../core/registry.js';
import { duration, nonEmptyText, optionsObject, parseOptions } from '../core/config/schema.js';
import type { CompartmentStatus } from '../core/model/status.js';
import { CONTEXT_BULKHEAD, REGISTRY } from '../nest/tokens.js';

export interface BulkheadHealthOptions {
  /** Compartments whose lasting saturation makes the check fail. Default: none, so it never does. */
  critical?: string[];
  /** How long one of them must have been saturated without a break. Default 30 s. */
  saturatedFor?: Duration;
}

/** One entry of a terminus health check. */
export type BulkheadHealth = {
  status: 'up' | 'down';
  /** The names of the compartments that are saturated now. */
  saturated: string[];
  compartments: Record<string, CompartmentStatus>;
  /** Present in an application with a `ContextBulkheadModule`. */
  context?: ReturnType<ContextBulkhead['status']>;
};

const optionsSchema = optionsObject({
  critical: v.optional(v.array(nonEmptyText, 'must be a list of names'), []),
  saturatedFor: v.optional(duration(), 30_000),
});

/** Shows every compartment on a terminus health route. List it as a provider beside `TerminusModule`. */
@Injectable()
export class BulkheadHealthIndicator {
  constructor(
    @Inject(REGISTRY) private readonly registry: BulkheadRegistry,
    @Optional() @Inject(CONTEXT_BULKHEAD) private readonly context?: ContextBulkhead,
  ) {}

  /** A full compartment is the pattern at work, so the check is `down` only for those named in `critical`. */
  isHealthy<const Key extends string>(
    key: Key,
    options: BulkheadHealthOptions = {},
  ): Record<Key, BulkheadHealth> {
    const { critical, saturatedFor } = parseOptions(optionsSchema, options, 'isHealthy');
    const compartments = this.registry.status();
    const names = Object.keys(compartments);
    const unknown = critical.find((name) => !names.includes(name));
    if (unknown !== undefined) {
      throw new BulkheadConfigError(
        `isHealthy.critical has '${unknown}', which is not a compartment.${didYouMean(unknown, names)}`,
      );
    }
    const saturated = names.filter((name) => compartments[name]!.state === 'saturated');
    const isDown = critical.some(
      (name) => saturated.includes(name) && compartments[name]!.saturatedForMs >= saturatedFor,
    );
    const health: BulkheadHealth = { status: isDown ? 'down' : 'up', saturated, compartments };
    if (this.context) health.context = this.context.status();
    return { [key]: health } as Record<Key, BulkheadHealth>;
  }
}
