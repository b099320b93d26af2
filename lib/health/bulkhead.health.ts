import { Inject, Injectable, Optional } from '@nestjs/common';
import * as v from 'valibot';
import type { ContextBulkhead, ContextStatus } from '../context/index.js';
import { BulkheadConfigError } from '../core/model/config-error.js';
import type { Duration } from '../core/model/duration.js';
import { didYouMean } from '../core/config/did-you-mean.js';
import { isDeclared } from '../core/extension.js';
import type { BulkheadRegistry } from '../core/registry.js';
import { duration, flag, nonEmptyText, optionsObject, parseOptions } from '../core/config/schema.js';
import type { CompartmentStatus, EventLoopStatus } from '../core/model/status.js';
import { CONTEXT_BULKHEAD, REGISTRY } from '../nest/tokens.js';

export interface BulkheadHealthOptions {
  /** Compartments whose lasting saturation makes the check fail. Default: none, so it never does. */
  critical?: string[];
  /** How long one of them must have been saturated without a break. Default 30 s. */
  saturatedFor?: Duration;
  /** Also names the routes that only `'*'` found, tools and agents. For a route behind a guard. Default false. */
  details?: boolean;
}

/** One entry of a terminus health check. */
export type BulkheadHealth = {
  status: 'up' | 'down';
  /** The names of the compartments that are saturated now. */
  saturated: string[];
  compartments: Record<string, CompartmentStatus>;
  /** How many routes are left out above because only `'*'` found them. Absent if none is. */
  otherRoutes?: { total: number; saturated: number };
  /** Present with the `eventLoop` option. */
  eventLoop?: EventLoopStatus;
  /** Present in an application with a `ContextBulkheadModule`. The names come only with `details`. */
  context?: Partial<ContextStatus> & {
    totals: ContextStatus['totals'];
    counts: { tools: number; agents: number; strainedAgents: number };
  };
};

const optionsSchema = optionsObject({
  critical: v.optional(v.array(nonEmptyText, 'must be a list of names'), []),
  saturatedFor: v.optional(duration(), 30_000),
  details: v.optional(flag, false),
});

/** Shows the compartments on a terminus health route. List it as a provider beside `TerminusModule`. */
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
    const { critical, saturatedFor, details } = parseOptions(optionsSchema, options, 'isHealthy');
    const all = this.registry.status();
    const names = Object.keys(all);
    // A health route is usually public.
    const shown = new Set(names.filter((name) => details || isDeclared(this.registry.get(name))));
    const unknown = critical.find((name) => !names.includes(name));
    if (unknown !== undefined) {
      throw new BulkheadConfigError(
        `isHealthy.critical has '${unknown}', which is not a compartment.${didYouMean(unknown, [...shown])}`,
      );
    }
    const isSaturated = (name: string): boolean => all[name]!.state === 'saturated';
    const isDown = critical.some((name) => isSaturated(name) && all[name]!.saturatedForMs >= saturatedFor);
    const health: BulkheadHealth = {
      status: isDown ? 'down' : 'up',
      saturated: [...shown].filter(isSaturated),
      compartments: Object.fromEntries([...shown].map((name) => [name, withShownParent(all[name]!, shown)])),
    };
    const others = names.filter((name) => !shown.has(name));
    if (others.length > 0)
      health.otherRoutes = { total: others.length, saturated: others.filter(isSaturated).length };
    const eventLoop = this.registry.eventLoopStatus();
    if (eventLoop) health.eventLoop = eventLoop;
    if (this.context) health.context = contextHealth(this.context.status(), details);
    return { [key]: health } as Record<Key, BulkheadHealth>;
  }
}

function withShownParent(status: CompartmentStatus, shown: Set<string>): CompartmentStatus {
  return status.parent === undefined || shown.has(status.parent) ? status : { ...status, parent: undefined };
}

function contextHealth(status: ContextStatus, details: boolean): BulkheadHealth['context'] {
  const counts = {
    tools: Object.keys(status.tools).length,
    agents: Object.keys(status.agents).length,
    strainedAgents: status.strainedAgents.length,
  };
  return { ...(details && status), totals: status.totals, counts };
}
