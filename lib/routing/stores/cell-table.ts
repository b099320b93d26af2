import {
  placesChanged,
  sameAssignment,
  type CellAssignment,
  type CellChange,
  type CellUsage,
} from '../cells/cell-store.js';

/** The assignments that a sequence of changes leads to. The same sequence gives every process the same table. */
export class CellTable {
  readonly assignments = new Map<string, CellAssignment>();
  readonly usage = new Map<string, CellUsage>();
  /** All of a cell's tenants share one object, to save memory. */
  readonly #settled = new Map<string, CellAssignment>();

  replace(change: CellChange): void {
    const { tenant, from, to, capacity } = change;
    if (!sameAssignment(this.assignments.get(tenant), from)) return;
    const { taken, freed } = placesChanged(change);
    if (taken !== undefined) {
      const { tenants, draining } = this.#usageOf(taken);
      if (draining || tenants >= capacity) return;
      this.#count(taken, 1);
    }
    for (const cell of freed) this.#count(cell, -1);
    if (to) this.assignments.set(tenant, to.move ? to : this.#settledIn(to.cell));
    else this.assignments.delete(tenant);
  }

  setDraining(cell: string, draining: boolean): void {
    this.usage.set(cell, { tenants: this.#usageOf(cell).tenants, draining });
  }

  #usageOf(cell: string): CellUsage {
    return this.usage.get(cell) ?? { tenants: 0, draining: false };
  }

  #count(cell: string, difference: number): void {
    const { tenants, draining } = this.#usageOf(cell);
    this.usage.set(cell, { tenants: tenants + difference, draining });
  }

  #settledIn(cell: string): CellAssignment {
    if (!this.#settled.has(cell)) this.#settled.set(cell, { cell });
    return this.#settled.get(cell)!;
  }
}
