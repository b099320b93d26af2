import * as v from 'valibot';
import type { Duration } from '../../core/model/duration.js';
import { callback, duration, nonEmptyText, optionsObject, wholeNumber } from '../../core/config/schema.js';
import type { CellStore } from './cell-store.js';

/** A whole, independent copy of the stack. */
export interface Cell {
  id: string;
  /** The most tenants that it may hold. Lowering it moves nobody. */
  capacity: number;
}

/** Options of `CellRouter`. */
export interface CellRouterOptions {
  cells: readonly Cell[];
  /** Where assignments are kept: a `FileCellStore`, a `RedisCellStore` or your own. */
  store: CellStore;
  /** This many of the latest tenants stay known. Default: 100,000. */
  cacheSize?: number;
  /** How long a known tenant is routed without asking the store. `serves` asks after 1 s at most. Default: 5 s. */
  cacheDuration?: Duration;
  /** How long a call to the store may take. Default: 5 s. */
  storeTimeout?: Duration;
}

/** Copies a tenant's data, while both cells refuse its requests. It must be safe to run again. */
export type CopyTenant = (move: { tenant: string; from: string; to: string }) => unknown;

/** Options of `CellRouter.move`. */
export interface MoveOptions {
  /** Required unless the tenant is new, or in that cell already. */
  copy?: CopyTenant;
  /**
   * How long cells get to see the move, which takes up to 1 s, and to finish the tenant's running requests.
   * Default: 5 s more than `cacheDuration`, and at least 6 s.
   */
  waitBeforeCopy?: Duration;
}

/** Options of `CellRouter.drain`. */
export interface DrainOptions extends MoveOptions {
  copy: CopyTenant;
  /** How many tenants share one `waitBeforeCopy`. Each is refused until its own copy ends. Default: 10. */
  batchSize?: number;
}

const STORE_METHODS = ['get', 'replace', 'usage', 'setDraining', 'tenantsIn'] as const;

export const routerSchema = optionsObject({
  cells: v.pipe(
    v.array(optionsObject({ id: nonEmptyText, capacity: wholeNumber(0) }), 'must be a list'),
    v.nonEmpty('must list at least one cell'),
    v.checkItems(
      (cell, index, cells) => cells.findIndex(({ id }) => id === cell.id) === index,
      'must have an id of its own',
    ),
  ),
  store: v.custom<CellStore>(
    (store) => STORE_METHODS.every((method) => typeof (store as CellStore | null)?.[method] === 'function'),
    'must be a FileCellStore, a RedisCellStore or another CellStore',
  ),
  cacheSize: v.optional(wholeNumber(1), 100_000),
  cacheDuration: v.optional(duration(), '5s'),
  storeTimeout: v.optional(duration(1), '5s'),
});

const waitBeforeCopy = v.optional(duration());

export const moveSchema = optionsObject({ copy: v.optional(callback<CopyTenant>()), waitBeforeCopy });

export const drainSchema = optionsObject({
  copy: callback<CopyTenant>(),
  waitBeforeCopy,
  batchSize: v.optional(wholeNumber(1), 10),
});

export const askSchema = optionsObject({ timeout: v.optional(duration(1), '5s') });
