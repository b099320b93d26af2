/** The model of a circuit breaker. */
export class Breaker {
  /** A new object with each change of state, so that a call is judged only in the state that admitted it. */
  #phase = { state: 'closed', since: 0, admitted: 0, failed: [] };
  /** The last time at which it was seen not to be closed. */
  trippedAt = -1;

  constructor(options, clock) {
    this.options = options;
    this.clock = clock;
  }

  get state() {
    const { state, since } = this.#phase;
    if (state === 'open' && this.clock.now >= since + this.options.waitDurationInOpenState)
      this.#enter('half-open');
    return this.#phase.state;
  }

  get refuses() {
    const { state } = this;
    return state === 'open' || (state === 'half-open' && this.#phase.admitted >= this.#window);
  }

  /** Returns what `record` needs. */
  admit() {
    if (this.state === 'half-open') this.#phase.admitted++;
    return this.#phase;
  }

  record(phase, outcome) {
    if (phase !== this.#phase || phase.state === 'open') return;
    if (outcome === 'ignored') {
      phase.admitted--;
      return;
    }
    phase.failed.push(outcome === 'failure');
    if (phase.failed.length > this.#window) phase.failed.shift();
    this.#judge();
  }

  configure(options) {
    const { state } = this;
    this.options = options;
    this.#phase.failed = this.#phase.failed.slice(-this.#window);
    if (state === 'half-open') this.#judge();
  }

  get #window() {
    const { slidingWindowSize, permittedNumberOfCallsInHalfOpenState } = this.options;
    return this.#phase.state === 'closed' ? slidingWindowSize : permittedNumberOfCallsInHalfOpenState;
  }

  #judge() {
    const { state, failed } = this.#phase;
    const { minimumNumberOfCalls, failureRateThreshold } = this.options;
    if (failed.length < (state === 'closed' ? Math.min(minimumNumberOfCalls, this.#window) : this.#window))
      return;
    if (failed.filter(Boolean).length * 100 >= failureRateThreshold * failed.length) this.#enter('open');
    else if (state === 'half-open') this.#enter('closed');
  }

  #enter(state) {
    this.trippedAt = this.clock.now;
    this.#phase = { state, since: this.clock.now, admitted: 0, failed: [] };
  }
}
