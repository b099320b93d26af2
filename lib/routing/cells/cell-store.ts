/** Where a tenant lives. */
export interface CellAssignment {
  /** The cell that holds the tenant's data, also during a move. */
  readonly cell: string;
  /** A move that has begun. It holds a place in the cell `to`; `id` tells it from another move there. */
  readonly move?: { readonly to: string; readonly id: string } | undefined;
}

/** A change that applies only if the tenant's assignment is still `from`. `undefined` is no assignment. */
export interface CellChange {
  readonly tenant: string;
  readonly from?: CellAssignment | undefined;
  readonly to?: CellAssignment | undefined;
  /** The capacity of the cell in which `to` takes a new place, if it takes one. */
  readonly capacity: number;
}

/** How full a cell is. */
export interface CellUsage {
  /** Places taken: by its tenants, and by moves into it that have begun. */
  readonly tenants: number;
  /** Whether it is closed to further tenants. */
  readonly draining: boolean;
}

/** Durable storage that every `CellRouter` of a system shares. A method rejects while the store is down or has lost data. */
export interface CellStore {
  get(tenant: string): Promise<CellAssignment | undefined>;
  /**
   * Applies the change in one atomic step, unless the assignment is no longer `from`, or the change takes a new
   * place in a cell that is full or draining. Either way it gives the assignment in force afterwards.
   */
  replace(change: CellChange): Promise<CellAssignment | undefined>;
  /** By cell id. A cell that is missing is empty and open. */
  usage(): Promise<ReadonlyMap<string, CellUsage>>;
  setDraining(cell: string, draining: boolean): Promise<void>;
  /** The tenants that hold a place in the cell. One may come twice. */
  tenantsIn(cell: string): AsyncIterable<string>;
}

export function sameAssignment(a: CellAssignment | undefined, b: CellAssignment | undefined): boolean {
  return a?.cell === b?.cell && a?.move?.to === b?.move?.to && a?.move?.id === b?.move?.id;
}

/** The cells in which an assignment holds a place. */
export function placesOf(assignment: CellAssignment | undefined): string[] {
  if (assignment === undefined) return [];
  return assignment.move ? [assignment.cell, assignment.move.to] : [assignment.cell];
}

/** The one place that a change takes, if any, and those that it gives back. */
export function placesChanged({ from, to }: CellChange): { taken: string | undefined; freed: string[] } {
  const before = placesOf(from);
  const after = placesOf(to);
  return {
    taken: after.find((cell) => !before.includes(cell)),
    freed: before.filter((cell) => !after.includes(cell)),
  };
}
