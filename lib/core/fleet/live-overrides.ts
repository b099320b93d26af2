import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { CompartmentTree, Overlay } from '../admission/compartment-tree.js';
import { withTenants } from '../config/overrides.js';
import { parseOptions } from '../config/schema.js';
import { partitionLimits, type PartitionLimitSettings, type Settings } from '../config/settings.js';
import type { SkippedOverride } from '../model/fleet.js';
import type { CompartmentChanges } from '../model/options.js';
import { describeOptions } from '../stats/change-record.js';
import type { Entry } from './fleet-state.js';

/** What this process made of one override. */
interface Outcome {
  entry: Entry;
  /** Why it was skipped. */
  reason?: string;
}

/** By tenant. That of the whole compartment is under `undefined`. */
type Outcomes = Map<string | undefined, Outcome>;

/** Puts the fleet's overrides in force in this process, and announces and logs each change. */
export class LiveOverrides implements Overlay {
  private wanted = new Map<string, Entry[]>();
  private readonly outcomes = new Map<string, Outcomes>();
  private readonly parsedLimits = new WeakMap<Entry, PartitionLimitSettings>();

  constructor(
    private readonly tree: CompartmentTree,
    /** The store's clock. */
    private readonly time: () => number,
  ) {}

  get skipped(): SkippedOverride[] {
    return [...this.outcomes.values()]
      .flatMap((outcomes) => [...outcomes.values()])
      .flatMap(({ entry: { compartment, partition }, reason }) =>
        reason === undefined ? [] : { compartment, partition, reason },
      );
  }

  /** `entries` are all that are in force. */
  update(entries: Entry[]): void {
    const before = this.wanted;
    this.wanted = new Map();
    for (const entry of entries) {
      const list = this.wanted.get(entry.compartment) ?? [];
      list.push(entry);
      this.wanted.set(entry.compartment, list);
    }
    this.tree.context.scheduler.run(() => {
      for (const name of new Set([...before.keys(), ...this.wanted.keys()])) {
        if (!this.hasChanged(name)) continue;
        if (this.tree.nodes.has(name)) this.tree.refresh(name);
        else this.tryEach(name, unknownCompartment);
      }
    });
  }

  settingsOf(name: string, configured: Settings): Settings {
    let settings = configured;
    const tenants = new Map<string, PartitionLimitSettings>();
    this.tryEach(name, (entry) => {
      const { partition, options } = entry;
      if (partition === undefined) settings = this.tree.withOverride(name, options);
      else tenants.set(partition, this.tenantLimitsOf(entry));
    });
    return withTenants(settings, tenants);
  }

  optionsOf(name: string): CompartmentChanges | undefined {
    return this.inForce(name, undefined)?.options as CompartmentChanges | undefined;
  }

  msUntilExpiry(name: string, partition: string | undefined): number {
    if (!this.outcomes.has(name)) return Infinity;
    const endOf = (key?: string): number => this.inForce(name, key)?.expiresAt ?? Infinity;
    return Math.max(1, Math.min(endOf(), endOf(partition)) - this.time());
  }

  private inForce(name: string, partition: string | undefined): Entry | undefined {
    const outcome = this.outcomes.get(name)?.get(partition);
    return outcome?.reason === undefined ? outcome?.entry : undefined;
  }

  private tenantLimitsOf(entry: Entry): PartitionLimitSettings {
    if (!this.parsedLimits.has(entry))
      this.parsedLimits.set(
        entry,
        parseOptions(partitionLimits, entry.options, `${entry.compartment}.override`),
      );
    return this.parsedLimits.get(entry)!;
  }

  private hasChanged(name: string): boolean {
    const entries = this.wanted.get(name) ?? [];
    const outcomes = this.outcomes.get(name);
    return (
      entries.length !== (outcomes?.size ?? 0) ||
      entries.some((entry) => !isSame(entry, outcomes?.get(entry.partition)?.entry))
    );
  }

  private tryEach(name: string, apply: (entry: Entry) => void): void {
    const before = this.outcomes.get(name);
    const after: Outcomes = new Map();
    for (const entry of this.wanted.get(name) ?? []) {
      try {
        apply(entry);
        after.set(entry.partition, { entry });
      } catch (error) {
        after.set(entry.partition, { entry, reason: (error as Error).message });
      }
    }
    if (after.size === 0) this.outcomes.delete(name);
    else this.outcomes.set(name, after);
    for (const partition of new Set([...(before?.keys() ?? []), ...after.keys()]))
      this.report(before?.get(partition), after.get(partition));
  }

  private report(before: Outcome | undefined, after: Outcome | undefined): void {
    if (after && before?.reason === after.reason && isSame(after.entry, before?.entry)) return;
    const { observers, record } = this.tree.context;
    const { compartment, partition, options, note, createdAt, expiresAt } = (after ?? before!).entry;
    const override = partition === undefined ? 'override' : `override for tenant ${digestOf(partition)}`;
    const event = { type: 'override-changed' as const, compartment, partition };

    if (after?.reason !== undefined) {
      // The path of a wrong option may hold a tenant's key.
      const reason = after.reason.includes('.overrides.') ? 'See fleet.status().' : after.reason;
      record.writeAlways(compartment, `has an ${override} that this process skips. ${reason}`, 'warn');
      if (before && before.reason === undefined) observers.announce(event);
    } else if (after !== undefined) {
      const end = expiresAt === undefined ? 'until it is cleared' : `for ${(expiresAt - createdAt) / 1000} s`;
      record.writeAlways(compartment, `has an ${override}, ${end}: ${describeOptions(options)}`);
      observers.announce({ ...event, options: structuredClone(options as object), note, expiresAt });
    } else if (before!.reason === undefined) {
      const how = (expiresAt ?? Infinity) <= this.time() ? 'expired' : 'was cleared';
      record.writeAlways(compartment, `no longer has its ${override}, which ${how}.`);
      observers.announce(event);
    }
  }
}

/** Two processes that lost sight of each other may have given one version to different options. */
function isSame(entry: Entry, other: Entry | undefined): boolean {
  return entry.version === other?.version && isDeepStrictEqual(entry.options, other.options);
}

function unknownCompartment(): never {
  throw new Error('It has no such compartment.');
}

function digestOf(partition: string): string {
  return createHash('sha256').update(partition).digest('hex').slice(0, 12);
}
