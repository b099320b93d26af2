import { CellRoutingError } from './cell-routing-error.js';

const MAX_RUNNING = 250;

interface Waiter {
  start(): void;
  fail(error: unknown): void;
}

/** Runs a bounded number of lookups at once, so that a burst of new tenants neither fills the heap nor times out. */
export class LookupQueue {
  #running = 0;
  /** First in, first out: `#arrived` is reversed into `#next`, as `shift` is slow on a long array. */
  readonly #arrived: Waiter[] = [];
  #next: Waiter[] = [];

  run<T>(lookup: () => Promise<T>): Promise<T> {
    if (this.#running < MAX_RUNNING) return this.#start(lookup);
    return new Promise((resolve, fail) => {
      this.#arrived.push({ start: () => resolve(this.#start(lookup)), fail });
    });
  }

  async #start<T>(lookup: () => Promise<T>): Promise<T> {
    this.#running++;
    try {
      return await lookup();
    } catch (error) {
      // Otherwise the waiters would each wait in turn for a store that is down.
      if (error instanceof CellRoutingError && error.reason === 'store-unavailable')
        for (const waiter of [...this.#next.splice(0), ...this.#arrived.splice(0)]) waiter.fail(error);
      throw error;
    } finally {
      this.#running--;
      if (this.#next.length === 0) this.#next = this.#arrived.splice(0).reverse();
      this.#next.pop()?.start();
    }
  }
}
