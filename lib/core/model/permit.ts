/** One admitted call. It should live exactly as long as the work does. */
export interface Permit extends Disposable {
  /** Aborts on the caller's cancel, at the call's `deadline`, after `maxCallDuration`, or when a cluster lease is lost. */
  readonly signal: AbortSignal;
  /** Gives the slot back. A second call does nothing. */
  release(): void;
  /** Settles the estimated `cost` against the real one. It may be called after `release`. */
  setCost(cost: number): void;
  /** Tells the breaker and the adaptive limit that the work failed, which `execute` does by itself. */
  fail(error: unknown): void;
}
