/** A `read` or `write` that takes longer has failed. A store should drop a write that reaches it this long after its `basis`. */
export const FLEET_STORE_TIMEOUT_MS = 1500;

/** Where the processes of a fleet meet: one shared text, and a way to ask them all. It need not understand either. */
export interface FleetStore {
  /** Called once by each registry. */
  join(member: FleetMember): FleetConnection;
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
