import { allCellsFull, CellRoutingError } from './cell-routing-error.js';
import { placesOf, type CellAssignment, type CellStore } from './cell-store.js';
import type { AssignmentCache } from './assignment-cache.js';
import type { Cell } from './options.js';

/** Makes every change to assignments, each step one conditional write, so that routers need no lock. */
export class Assigner {
  /** By cell, the new tenants on their way to the store. Without it a whole burst would choose the same cell. */
  readonly #pendingPlacements = new Map<Cell, number>();
  readonly #cells: ReadonlyMap<string, Cell>;
  readonly #store: CellStore;
  readonly #cache: AssignmentCache;

  constructor(cells: ReadonlyMap<string, Cell>, store: CellStore, cache: AssignmentCache) {
    this.#cells = cells;
    this.#store = store;
    this.#cache = cache;
  }

  /** Gives a new tenant the emptiest cell, or finds the one that another router has just given it. */
  async place(tenant: string): Promise<string> {
    for (const cell of await this.cellsWithRoom()) {
      this.#pendingPlacements.set(cell, (this.#pendingPlacements.get(cell) ?? 0) + 1);
      try {
        const assignment = await this.replace(tenant, undefined, { cell: cell.id }, cell.capacity);
        if (assignment) return assignment.cell;
      } finally {
        this.#pendingPlacements.set(cell, this.#pendingPlacements.get(cell)! - 1);
      }
    }
    // The last place may have gone to this very tenant, through another router.
    const placed = await this.#store.get(tenant);
    if (!placed) throw allCellsFull();
    return placed.cell;
  }

  async remove(tenant: string): Promise<void> {
    for (let current; (current = await this.current(tenant));) await this.replace(tenant, current, undefined);
    this.#cache.set(tenant, undefined, performance.now());
  }

  /** The assignment to base a change on. One in a cell that this router does not list is not its to change. */
  async current(tenant: string): Promise<CellAssignment | undefined> {
    const assignment = await this.#store.get(tenant);
    for (const id of placesOf(assignment)) this.listed(id);
    return assignment;
  }

  /** The cell that an assignment names. */
  listed(id: string): Cell {
    const cell = this.#cells.get(id);
    if (cell) return cell;
    throw new CellRoutingError(
      'unknown-cell',
      `This tenant has a place in cell ${id}, which is not in this router's cells. ` +
        'List that cell until it is drained. If it belongs to another application, give each a store of its own.',
    );
  }

  async replace(
    tenant: string,
    from: CellAssignment | undefined,
    to: CellAssignment | undefined,
    capacity = 0,
  ): Promise<CellAssignment | undefined> {
    const askedAt = performance.now();
    const after = await this.#store.replace({ tenant, from, to, capacity });
    this.#cache.set(tenant, after, askedAt);
    return after;
  }

  /** Emptiest first, by share of capacity. Each is chosen only when asked for, so that it counts the latest arrivals. */
  async cellsWithRoom(): Promise<Iterable<Cell>> {
    const usage = await this.#store.usage();
    const tenants = (cell: Cell): number => usage.get(cell.id)?.tenants ?? 0;
    const fullness = (cell: Cell): number =>
      (tenants(cell) + (this.#pendingPlacements.get(cell) ?? 0)) / cell.capacity;
    const open = [...this.#cells.values()].filter(
      (cell) => tenants(cell) < cell.capacity && !usage.get(cell.id)?.draining,
    );
    return (function* () {
      while (open.length > 0) yield open.sort((a, b) => fullness(a) - fullness(b)).shift()!;
    })();
  }
}
