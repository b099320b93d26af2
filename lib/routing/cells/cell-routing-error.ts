/** Why a tenant could not be routed or moved. */
export type CellRoutingReason =
  | 'all-cells-full'
  | 'cell-full'
  | 'invalid-tenant'
  | 'move-superseded'
  | 'store-unavailable'
  | 'tenant-moving'
  | 'unknown-cell';

/** A tenant could not be routed or moved. The message names the fix, and never the tenant. */
export class CellRoutingError extends Error {
  override readonly name = 'CellRoutingError';
  readonly code = 'BULKHEAD_CELL_ROUTING';

  constructor(
    readonly reason: CellRoutingReason,
    message: string,
    options?: { cause?: unknown },
  ) {
    super(message, options);
  }
}

export function allCellsFull(): CellRoutingError {
  return new CellRoutingError('all-cells-full', 'Every cell is full or draining. Add a cell to make room.');
}
