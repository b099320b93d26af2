import type { Duration } from './duration.js';
import type { CompartmentChanges, PartitionLimits } from './options.js';

export interface OverrideOptions {
  /** Overrides this tenant alone. Default: the whole compartment. */
  partition?: string;
  /** When it ends by itself. Default: it lasts until it is cleared. */
  ttl?: Duration;
  /** Why, for whoever looks next. It is never logged. */
  note?: string;
}

/** An override in force. Times are milliseconds since the epoch, on the store's clock. */
export interface Override {
  compartment: string;
  partition?: string;
  options: CompartmentChanges | PartitionLimits;
  note?: string;
  createdAt: number;
  expiresAt?: number;
}

/** An override that one process cannot apply. */
export interface SkippedOverride {
  compartment: string;
  partition?: string;
  reason: string;
}

/** Where the processes of a fleet meet: one shared text, and a way to ask them all. It need not understand either. */
export interface FleetStore {
  /** Called once by each registry. */
  connect(member: FleetMember): FleetConnection;
}

/** One registry, as its store sees it. */
export interface FleetMember {
  readonly id: string;
  /** Call it when the text may have changed. A member also reads regularly, so a missed call only delays it. */
  onChange(): void;
  /** Its answer to another member's `ask`. */
  report(): string;
}

/** The shared text at one moment. */
export interface FleetSnapshot {
  /** The store's clock, in milliseconds since the epoch. */
  time: number;
  /** Differs for every text. Empty while nothing is stored. */
  revision: string;
  /** May be left out if `revision` is the one that the reader knows. */
  text?: string;
}

export interface FleetConnection {
  /** Also marks this member as alive. */
  read(knownRevision: string): Promise<FleetSnapshot>;
  /** Replaces the text and tells every member, unless it has changed since `basis`. Resolves to whether it did. */
  write(text: string, basis: FleetSnapshot): Promise<boolean>;
  /** Passes on the other members' reports until `signal` aborts. Resolves at once to the ids of the live members. */
  ask(onReport: (report: string) => void, signal: AbortSignal): Promise<string[]>;
  close(): void;
}
