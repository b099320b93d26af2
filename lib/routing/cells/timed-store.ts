import { withTimeout } from '../../core/util/promises.js';
import { CellRoutingError } from './cell-routing-error.js';
import type { CellAssignment, CellChange, CellStore, CellUsage } from './cell-store.js';

/** Bounds the time of every call to a store, and reports each failure as `store-unavailable`. */
export class TimedStore implements CellStore {
  readonly #store: CellStore;
  readonly #timeoutMs: number;

  constructor(store: CellStore, timeoutMs: number) {
    this.#store = store;
    this.#timeoutMs = timeoutMs;
  }

  get(tenant: string): Promise<CellAssignment | undefined> {
    return this.#call(() => this.#store.get(tenant));
  }

  replace(change: CellChange): Promise<CellAssignment | undefined> {
    return this.#call(() => this.#store.replace(change));
  }

  usage(): Promise<ReadonlyMap<string, CellUsage>> {
    return this.#call(() => this.#store.usage());
  }

  setDraining(cell: string, draining: boolean): Promise<void> {
    return this.#call(() => this.#store.setDraining(cell, draining));
  }

  async *tenantsIn(cell: string): AsyncIterable<string> {
    // One step may scan every assignment, so it has no time limit.
    try {
      yield* this.#store.tenantsIn(cell);
    } catch (cause) {
      throw unavailable(cause);
    }
  }

  async #call<T>(call: () => Promise<T>): Promise<T> {
    try {
      return await withTimeout(call(), this.#timeoutMs, () => {
        throw new Error(`It gave no answer within storeTimeout (${this.#timeoutMs} ms).`);
      });
    } catch (cause) {
      throw unavailable(cause);
    }
  }
}

function unavailable(cause: unknown): CellRoutingError {
  const detail = cause instanceof Error ? cause.message : String(cause);
  return new CellRoutingError('store-unavailable', `The cell store is unavailable: ${detail}`, { cause });
}
