/** A mistake in options or in how the library is used. The message names the place, the value and the fix. */
export class BulkheadConfigError extends Error {
  override readonly name = 'BulkheadConfigError';
  readonly code = 'BULKHEAD_CONFIG';
}
