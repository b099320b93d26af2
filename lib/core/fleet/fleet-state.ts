import * as v from 'valibot';
import { BulkheadConfigError } from '../model/config-error.js';

/** Overrides in force at one time. */
export const MAX_OVERRIDES = 1000;
/** One override as JSON, with its names and its note. */
export const MAX_OVERRIDE_BYTES = 4096;
const MAX_ENDED_ENTRIES = 1000;

// Format 1. Processes of different releases share it, so they keep the fields and kinds that they do not know.
const FORMAT = 1;

const entrySchema = v.looseObject({
  /** `'override'` or `'pause'`. */
  kind: v.string(),
  compartment: v.string(),
  partition: v.optional(v.string()),
  /** Of two entries with one key, the higher wins. It is the store's time, or more if that has gone back. */
  version: v.number(),
  createdAt: v.number(),
  expiresAt: v.optional(v.number()),
  /** Cleared, resumed or expired. It is kept so that no process writes back what it ended. */
  ended: v.optional(v.boolean()),
  options: v.optional(v.unknown()),
  note: v.optional(v.string()),
});

const stateSchema = v.object({
  format: v.literal(FORMAT),
  forgottenUpTo: v.number(),
  entries: v.array(entrySchema),
});

export type Entry = v.InferOutput<typeof entrySchema>;
export type EntryKey = Pick<Entry, 'kind' | 'compartment' | 'partition'>;

export function keyOf({ kind, compartment, partition }: EntryKey): string {
  return JSON.stringify([kind, compartment, partition]);
}

export function isLive({ ended, expiresAt = Infinity }: Entry, time: number): boolean {
  return !ended && expiresAt > time;
}

/** The latest entry for each override and pause of a fleet. It never changes; each method gives another. */
export class FleetState {
  constructor(
    readonly entries: ReadonlyMap<string, Entry> = new Map(),
    /** The highest version of an ended entry that was dropped to make room. */
    private readonly forgottenUpTo = 0,
  ) {}

  static parse(text: string): FleetState {
    const { success, output } = v.safeParse(v.pipe(v.string(), v.parseJson(), stateSchema), text);
    if (!success)
      throw new Error(`What it holds is not in format ${FORMAT}. Delete it, or use another prefix.`);
    return new FleetState(
      new Map(output.entries.map((entry) => [keyOf(entry), entry])),
      output.forgottenUpTo,
    );
  }

  toString(): string {
    const { forgottenUpTo, entries } = this;
    return JSON.stringify({ format: FORMAT, forgottenUpTo, entries: [...entries.values()] });
  }

  live(kind: string, time: number): Entry[] {
    return [...this.entries.values()].filter((entry) => entry.kind === kind && isLive(entry, time));
  }

  /** The stored state with what it has lost of `known`, or this very object if it has lost nothing. */
  merge(known: FleetState): FleetState {
    if (known === this) return this;
    const lost = [...known.entries].filter(([key, entry]) => {
      const stored = this.entries.get(key);
      return stored ? entry.version > stored.version : !this.hasForgotten(entry, known);
    });
    const kept = [...this.entries].filter(
      ([key, entry]) => known.entries.has(key) || !known.hasForgotten(entry, this),
    );
    if (lost.length === 0 && kept.length === this.entries.size) return this;
    return new FleetState(new Map([...kept, ...lost]), Math.max(this.forgottenUpTo, known.forgottenUpTo));
  }

  /** Replaces the entry of that key. Throws if an override is past a limit. */
  with(change: EntryKey & Partial<Entry>, time: number, ttl?: number): FleetState {
    const key = keyOf(change);
    const createdAt = Math.floor(time);
    const version = Math.max(createdAt, (this.entries.get(key)?.version ?? this.forgottenUpTo) + 1);
    const entry = { ...change, version, createdAt, ...(ttl && { expiresAt: createdAt + Math.ceil(ttl) }) };
    const next = new FleetState(new Map(this.entries).set(key, entry), this.forgottenUpTo);
    if (entry.kind === 'override' && !entry.ended) next.checkLimits(entry, time);
    return next.compact(time);
  }

  /** Whether an entry that only `other` has may be one whose end this state no longer records. */
  private hasForgotten({ version }: Entry, other: FleetState): boolean {
    return this.forgottenUpTo > other.forgottenUpTo && version <= this.forgottenUpTo;
  }

  private checkLimits(entry: Entry, time: number): void {
    const bytes = Buffer.byteLength(JSON.stringify(entry));
    if (bytes > MAX_OVERRIDE_BYTES) {
      throw new BulkheadConfigError(
        `An override may have ${MAX_OVERRIDE_BYTES} bytes as JSON, but this one has ${bytes}. ` +
          'Shorten its note, or override each tenant by itself.',
      );
    }
    if (this.live('override', time).length > MAX_OVERRIDES) {
      throw new BulkheadConfigError(
        `A fleet may have ${MAX_OVERRIDES} overrides in force, and has that many. ` +
          'Clear some, or move them to the configuration.',
      );
    }
  }

  private compact(time: number): FleetState {
    const entries = new Map(this.entries);
    const ended = [...entries].filter(([, entry]) => !isLive(entry, time));
    for (const [key, entry] of ended)
      if (!entry.ended) entries.set(key, { ...entry, ended: true, options: undefined, note: undefined });
    const dropped = ended.sort(([, a], [, b]) => b.version - a.version).slice(MAX_ENDED_ENTRIES);
    for (const [key] of dropped) entries.delete(key);
    return new FleetState(entries, Math.max(this.forgottenUpTo, dropped[0]?.[1].version ?? 0));
  }
}
