/** The model of a quota. */
export class Bucket {
  constructor(options, clock) {
    this.options = options;
    this.clock = clock;
    this.spent = 0;
    this.at = clock.now;
  }

  get tokens() {
    const { tokens, per } = this.options;
    return tokens - Math.max(0, this.spent - ((this.clock.now - this.at) * tokens) / per);
  }

  spend(amount) {
    this.spent = Math.max(0, this.options.tokens - this.tokens + amount);
    this.at = this.clock.now;
  }

  configure(options) {
    this.spend(0);
    this.options = options;
  }

  msUntil(cost) {
    return ((Math.min(cost, this.options.tokens) - this.tokens) * this.options.per) / this.options.tokens;
  }
}
