import { BulkheadConfigError } from '../../core/model/config-error.js';
import type { Duration } from '../../core/model/duration.js';
import { didYouMean } from '../../core/config/did-you-mean.js';
import { parseOptions } from '../../core/config/schema.js';
import { describeValue } from '../../core/util/describe-value.js';
import { LONGEST_TIMER_MS } from '../../core/util/timer.js';
import { checkTenantKey } from '../tenant-key.js';
import { askAll, type AskCell, type CellAnswers } from './ask-all.js';
import { Assigner } from './assigner.js';
import { CellRoutingError } from './cell-routing-error.js';
import { placesOf, type CellStore, type CellUsage } from './cell-store.js';
import { AssignmentCache, type Freshness } from './assignment-cache.js';
import { LookupQueue } from './lookup-queue.js';
import { Mover } from './mover.js';
import {
  askSchema,
  drainSchema,
  moveSchema,
  routerSchema,
  type Cell,
  type CellRouterOptions,
  type DrainOptions,
  type MoveOptions,
} from './options.js';
import { TimedStore } from './timed-store.js';

const LONGEST_TENANT = 256;
/** The oldest answer that `serves` trusts. It is fixed, because a move cannot know other routers' options. */
const SERVES_MAX_AGE_MS = 1000;
/** What a move allows by default for requests that were admitted before its mark was seen. */
const RUNNING_REQUESTS_MS = 5000;

/** Keeps each tenant in one cell, so that a cell that fails takes only its own tenants with it. */
export class CellRouter {
  /** The cells, as configured. */
  readonly cells: readonly Readonly<Cell>[];
  readonly #byId: Map<string, Cell>;
  readonly #store: CellStore;
  readonly #cache: AssignmentCache;
  readonly #assigner: Assigner;
  readonly #placing = new Map<string, Promise<string>>();
  readonly #uncachedLookups = new LookupQueue();
  readonly #routing: Freshness;
  readonly #serving: Freshness;
  readonly #waitBeforeCopyMs: number;

  constructor(options: CellRouterOptions) {
    const { cells, store, cacheSize, cacheDuration, storeTimeout } = parseOptions(routerSchema, options, '');
    this.cells = cells;
    this.#byId = new Map(cells.map((cell) => [cell.id, cell]));
    this.#store = new TimedStore(store, storeTimeout);
    this.#cache = new AssignmentCache(this.#store, cacheSize);
    this.#assigner = new Assigner(this.#byId, this.#store, this.#cache);
    this.#routing = { maxAgeMs: cacheDuration, maxWaitMs: 250 };
    // A cell that gives up on the store can miss a move, so it waits longer than a proxy does.
    this.#serving = { maxAgeMs: Math.min(cacheDuration, SERVES_MAX_AGE_MS), maxWaitMs: 1000 };
    this.#waitBeforeCopyMs = Math.min(
      Math.max(cacheDuration, SERVES_MAX_AGE_MS) + RUNNING_REQUESTS_MS,
      LONGEST_TIMER_MS,
    );
  }

  /** The id of the tenant's cell. A new tenant gets the emptiest one for good, so pass only tenants that exist. */
  cellFor(tenant: string): Promise<string> {
    return this.#runLookup(tenant, async () => {
      return (await this.#find(tenant)) ?? this.#assigner.listed(await this.#place(tenant)).id;
    });
  }

  /** The id of the tenant's cell, or `undefined` if it has none. It assigns nothing. */
  find(tenant: string): Promise<string | undefined> {
    return this.#runLookup(tenant, () => this.#find(tenant));
  }

  /**
   * Whether this cell may take the tenant's request now. It asks the store before it says no, as the tenant may have
   * just arrived. It rejects with `tenant-moving` while the tenant moves into or out of the cell.
   */
  serves(cellId: string, tenant: string): Promise<boolean> {
    return this.#runLookup(tenant, async () => {
      if (this.#cache.fresh(tenant, this.#serving)?.cell === cellId) return true;
      const assignment = await this.#cache.refresh(tenant, this.#serving);
      if (!placesOf(assignment).includes(cellId)) return false;
      if (!assignment?.move) return true;
      throw new CellRoutingError(
        'tenant-moving',
        'This tenant is moving to another cell. Try again shortly.',
      );
    });
  }

  /**
   * Marks the tenant so that cells refuse it, waits for its running requests, runs `copy`, then switches it over in
   * one step. After a failure or a crash the move can be run again. A new tenant is simply placed there.
   */
  async move(tenant: string, cellId: string, options: MoveOptions = {}): Promise<void> {
    checkStorable(tenant);
    const { copy, waitBeforeCopy = this.#waitBeforeCopyMs } = parseOptions(moveSchema, options, '');
    await new Mover(this.#assigner, copy, waitBeforeCopy).move(tenant, this.#cell(cellId));
  }

  /**
   * Closes the cell to new tenants, for every router, and moves its tenants out. Gives how many moved.
   * It stops at the first failure, and goes on from there when run again.
   */
  async drain(cellId: string, options: DrainOptions): Promise<number> {
    const {
      copy,
      batchSize,
      waitBeforeCopy = this.#waitBeforeCopyMs,
    } = parseOptions(drainSchema, options ?? {}, '');
    const mover = new Mover(this.#assigner, copy, waitBeforeCopy);
    await this.#store.setDraining(this.#cell(cellId).id, true);
    let moved = 0;
    const batch = new Set<string>();
    for await (const tenant of this.#store.tenantsIn(cellId)) {
      if (batch.add(tenant).size < batchSize) continue;
      moved += await mover.evict(batch, cellId);
      batch.clear();
    }
    return moved + (await mover.evict(batch, cellId));
  }

  /** Lets a cell that was drained take tenants again. */
  async reopen(cellId: string): Promise<void> {
    await this.#store.setDraining(this.#cell(cellId).id, false);
  }

  /** Forgets a tenant that has left, and frees its place. */
  async remove(tenant: string): Promise<void> {
    checkStorable(tenant);
    await this.#assigner.remove(tenant);
  }

  /** How full each cell is, from the store. */
  async status(): Promise<(Cell & CellUsage)[]> {
    const usage = await this.#store.usage();
    return this.cells.map((cell) => ({ ...cell, tenants: 0, draining: false, ...usage.get(cell.id) }));
  }

  /** Asks every cell at once. One that throws, or is silent for `timeout` (default 5 s), is named in `failed`. */
  async askAll<T>(ask: AskCell<T>, options: { timeout?: Duration } = {}): Promise<CellAnswers<T>> {
    return askAll([...this.#byId.keys()], ask, parseOptions(askSchema, options, '').timeout);
  }

  /** Only lookups of uncached tenants are queued, so that a burst of those never delays cached ones. */
  async #runLookup<T>(tenant: string, lookup: () => Promise<T>): Promise<T> {
    checkStorable(tenant);
    return this.#cache.has(tenant) ? lookup() : this.#uncachedLookups.run(lookup);
  }

  async #find(tenant: string): Promise<string | undefined> {
    const assignment =
      this.#cache.fresh(tenant, this.#routing) ?? (await this.#cache.refresh(tenant, this.#routing));
    return assignment && this.#assigner.listed(assignment.cell).id;
  }

  /** Concurrent first requests of one tenant share one write. */
  #place(tenant: string): Promise<string> {
    let placing = this.#placing.get(tenant);
    if (!placing) {
      placing = this.#assigner.place(tenant).finally(() => this.#placing.delete(tenant));
      this.#placing.set(tenant, placing);
    }
    return placing;
  }

  #cell(id: string): Cell {
    const cell = this.#byId.get(id);
    if (cell) return cell;
    throw new BulkheadConfigError(
      `${describeValue(id)} is not one of the cells.${didYouMean(String(id), this.#byId.keys())}`,
    );
  }
}

/** The length bounds the cache. Half a surrogate pair has no UTF-8 form, so a store would confuse such keys. */
function checkStorable(tenant: string): void {
  checkTenantKey(tenant);
  if (tenant.length > LONGEST_TENANT || /\p{Surrogate}/u.test(tenant))
    throw new CellRoutingError(
      'invalid-tenant',
      `A tenant in a cell must be well-formed text of at most ${LONGEST_TENANT} characters. Use its id or a hash.`,
    );
}
