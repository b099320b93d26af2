import type { Settings } from '../config/settings.js';
import { CompartmentLimits } from './compartment-limits.js';

interface Level {
  readonly name: string;
  readonly settings: Settings;
  readonly limits: CompartmentLimits;
  readonly parent: Level | undefined;
  readonly children: Iterable<Level>;
}

/** Idle copies of compartments' limits without overrides, which tell whether a call is too large. Made on demand. */
export class ConfiguredLimits {
  private readonly copies = new Map<Level, CompartmentLimits>();

  constructor(private readonly settingsOf: (name: string) => Settings) {}

  of(level: Level): CompartmentLimits {
    // The whole hierarchy, since a sibling's reservation takes from what a call can get.
    if (!this.copies.has(level)) {
      if (level.parent === undefined) this.copy(level, undefined);
      else this.of(level.parent);
    }
    return this.copies.get(level)!;
  }

  /** Call it after each change of the configuration. */
  forget(): void {
    this.copies.clear();
  }

  private copy(level: Level, parent: CompartmentLimits | undefined): void {
    const { name, settings, limits, children } = level;
    const configured = this.settingsOf(name);
    const copy = new CompartmentLimits({ ...limits.host, cpu: undefined });
    // The hidden compartments of observe mode have no cluster limit.
    copy.configure(
      { ...configured, cluster: settings.cluster && configured.cluster },
      parent,
      limits.slots.enforces,
    );
    this.copies.set(level, copy);
    for (const child of children) this.copy(child, copy);
  }
}
