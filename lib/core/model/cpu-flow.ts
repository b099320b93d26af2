/** The mean time that recent calls took on the event loop. */
export class CallCost {
  /** Undefined until a call has been measured. */
  msPerCall: number | undefined = undefined;
  ms = 0;
  calls = 0;

  /** Updates the mean, and keeps this fraction of the past. */
  age(kept: number): void {
    if (this.calls >= 1) this.msPerCall = this.ms / this.calls;
    this.ms *= kept;
    this.calls *= kept;
  }
}

/** The calls that one tenant makes on one compartment from one calling compartment. Flows share its CPU evenly. */
export class CpuFlow {
  /** Its recent time on the event loop. */
  usedMs = 0;
  /** Its waiters that have a deadline. */
  waiters = 0;
  lastEmptyAt = 0;
  floodedAt = -Infinity;
  readonly cost = new CallCost();

  constructor(
    /** The CPU account of the compartment that the calls are made on. */
    readonly account: object,
    readonly key: string | number,
  ) {}
}
