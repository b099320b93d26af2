import type { Call } from '../../model/call.js';
import type { Settings } from '../../config/settings.js';
import type { CallResult, Limit, LimitKind, SlotCount } from '../limit.js';
import { AdaptiveLimit } from './adaptive-limit.js';
import { ThroughputLimit } from './throughput-limit.js';

export const adaptiveKind: LimitKind = {
  reasons: [],
  appliesTo: ({ adaptive }) => Boolean(adaptive),
  create: (settings, { slots }) => new AdaptiveSlots(settings, slots),
};

/** `adaptive`: moves the limit of the slots, which then do the blocking. */
class AdaptiveSlots implements Limit {
  private readonly estimate = new AdaptiveLimit(new ThroughputLimit());

  constructor(
    private settings: Settings,
    private readonly slots: SlotCount,
  ) {}

  configure(settings: Settings): void {
    this.settings = settings;
    this.slots.lowerLimit(this.estimate.within(this.floor, settings.maxConcurrentCalls));
  }

  check(): undefined {}

  record({ weight }: Call, _hold: unknown, { outcome, startedAt, endedAt }: CallResult): void {
    const { settings, slots } = this;
    if (outcome === 'ignored') return;
    const call = { startedAt, endedAt, weight, failed: outcome === 'failure' };
    this.estimate.record(call, slots.active, this.floor, settings.maxConcurrentCalls);
    this.configure(settings);
  }

  /** The limit never eats into reservations, and leaves one slot beside them. */
  private get floor(): number {
    const { adaptive } = this.settings;
    return Math.max(adaptive ? adaptive.minConcurrentCalls : 0, this.slots.reserved + 1);
  }
}
