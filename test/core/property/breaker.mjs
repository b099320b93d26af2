/** The model of a circuit breaker. */
export class Breaker {
  /** A new object with each change of state, so that a call is judged only in the state that admitted it. */
  #phase = { state: 'closed', since: 0, admitted: 0, calls: [] };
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

  /** Says whether that opened the circuit. */
  record(phase, outcome, ms) {
    if (phase !== this.#phase || phase.state === 'open') return false;
    if (outcome === 'ignored') {
      phase.admitted--;
      return false;
    }
    const { now } = this.clock;
    const { slowCallRateThreshold, slowCallDurationThreshold } = this.options;
    const last = phase.calls.at(-1)?.second ?? -Infinity;
    phase.calls.push({
      failed: outcome === 'failure',
      slow: slowCallRateThreshold !== undefined && ms > slowCallDurationThreshold,
      // Calls leave a window by time together with the first of their second.
      second: now - last < 1000 ? last : now,
    });
    this.#slide();
    this.#judge();
    return this.#phase.state === 'open';
  }

  configure(options) {
    const { state } = this;
    if (state === 'closed' && options.slidingWindowType !== this.options.slidingWindowType)
      this.#phase = { ...this.#phase, calls: [] };
    this.#slide();
    this.options = options;
    this.#slide();
    if (state === 'half-open') this.#judge();
  }

  get #isByTime() {
    return this.#phase.state === 'closed' && this.options.slidingWindowType === 'time';
  }

  #slide() {
    const { calls } = this.#phase;
    const oldest = this.clock.now - this.#window * 1000;
    this.#phase.calls = this.#isByTime
      ? calls.filter(({ second }) => second > oldest)
      : calls.slice(-this.#window);
  }

  get #window() {
    const { slidingWindowSize, permittedNumberOfCallsInHalfOpenState } = this.options;
    return this.#phase.state === 'closed' ? slidingWindowSize : permittedNumberOfCallsInHalfOpenState;
  }

  #judge() {
    const { state, calls } = this.#phase;
    const { minimumNumberOfCalls, failureRateThreshold, slowCallRateThreshold = Infinity } = this.options;
    const minimum = this.#isByTime ? minimumNumberOfCalls : Math.min(minimumNumberOfCalls, this.#window);
    if (calls.length < (state === 'closed' ? minimum : this.#window)) return;
    const reaches = (key, rate) => calls.filter((call) => call[key]).length * 100 >= rate * calls.length;
    if (reaches('failed', failureRateThreshold) || reaches('slow', slowCallRateThreshold))
      this.#enter('open');
    else if (state === 'half-open') this.#enter('closed');
  }

  #enter(state) {
    this.trippedAt = this.clock.now;
    this.#phase = { state, since: this.clock.now, admitted: 0, calls: [] };
  }
}
