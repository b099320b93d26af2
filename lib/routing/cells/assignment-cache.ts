import { Logger } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { withTimeout } from '../../core/util/promises.js';
import type { CellAssignment, CellStore } from './cell-store.js';

/** How current an answer must be. */
export interface Freshness {
  /** The store is asked again once the known answer is this old. */
  readonly maxAgeMs: number;
  /** The known answer is used all the same once the store has been silent for this long. */
  readonly maxWaitMs: number;
}

interface Entry {
  readonly assignment: CellAssignment;
  readonly askedAt: number;
}

/** A read that fails sooner than this was refused, and says nothing about the store being silent. */
const QUICK_FAILURE_MS = 250;

/** The assignments of the tenants routed most recently. It saves reads, and answers while the store is down. */
export class AssignmentCache {
  readonly #entries: LRUCache<string, Entry>;
  readonly #reads = new Map<string, Promise<CellAssignment | undefined>>();
  readonly #store: CellStore;
  /** When the first read began that the store has not answered since. */
  #unansweredSince: number | undefined;
  #failureLogged = false;

  constructor(store: CellStore, size: number) {
    this.#store = store;
    // `max` would allocate room for every entry at once.
    this.#entries = new LRUCache({ maxSize: size, sizeCalculation: () => 1 });
  }

  has(tenant: string): boolean {
    return this.#entries.has(tenant);
  }

  /** The tenant's assignment, if the store confirmed it lately. */
  fresh(tenant: string, { maxAgeMs }: Freshness): CellAssignment | undefined {
    const known = this.#entries.get(tenant);
    return known && performance.now() - known.askedAt < maxAgeMs ? known.assignment : undefined;
  }

  /** Asks the store. If that fails or is slow, a known tenant gets its last known assignment. */
  async refresh(tenant: string, { maxWaitMs }: Freshness): Promise<CellAssignment | undefined> {
    if (!this.has(tenant)) return this.#read(tenant);
    const lastKnown = (): CellAssignment | Promise<CellAssignment | undefined> =>
      this.#entries.peek(tenant)?.assignment ?? this.#read(tenant);
    // One read at a time finds out when a silent store is back, so that an outage piles up no commands.
    if (this.#reads.size > 0 && performance.now() - (this.#unansweredSince ?? Infinity) >= maxWaitMs)
      return lastKnown();
    const read = this.#read(tenant);
    const answered = await withTimeout(
      read.then(() => true),
      maxWaitMs,
      () => false,
    ).catch(() => false);
    return answered ? read : lastKnown();
  }

  /** Records the store's answer to a call that began at `askedAt`. */
  set(tenant: string, assignment: CellAssignment | undefined, askedAt: number): void {
    // A read that is under way may bring an older answer, which must not replace this one.
    this.#reads.delete(tenant);
    // A tenant that is moving may be in either cell a moment later.
    if (!assignment || assignment.move) this.#entries.delete(tenant);
    else this.#entries.set(tenant, { assignment, askedAt });
  }

  /** Concurrent lookups of one tenant share one read. */
  #read(tenant: string): Promise<CellAssignment | undefined> {
    const underWay = this.#reads.get(tenant);
    if (underWay) return underWay;
    const askedAt = performance.now();
    this.#unansweredSince ??= askedAt;
    const read: Promise<CellAssignment | undefined> = this.#store.get(tenant).then(
      (assignment) => {
        this.#unansweredSince = undefined;
        this.#failureLogged = false;
        if (this.#reads.get(tenant) === read) this.set(tenant, assignment, askedAt);
        return assignment;
      },
      (error: Error) => {
        if (performance.now() - askedAt < QUICK_FAILURE_MS) this.#unansweredSince = undefined;
        if (this.#reads.get(tenant) === read) this.#reads.delete(tenant);
        this.#logOnce(error);
        throw error;
      },
    );
    this.#reads.set(tenant, read);
    return read;
  }

  /** Logs once for each outage. Known tenants get no error, so this may be the only sign of it. */
  #logOnce(error: Error): void {
    if (this.#failureLogged) return;
    this.#failureLogged = true;
    new Logger('CellRouter').error(`Only known tenants are routed. ${error.message}`);
  }
}
