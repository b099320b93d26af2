const rateOf = ({ tokens, per }) => tokens / per;

/** The model of a quota. */
export class Bucket {
  constructor(options, clock) {
    this.options = options;
    this.clock = clock;
    this.spent = 0;
    this.leftOut = undefined;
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

  /** A change makes no debt, and none last longer. What that leaves out counts again at the next change. */
  configure(options) {
    const { options: before, tokens, leftOut } = this;
    if (options.tokens === before.tokens && options.per === before.per) return;
    const stillLeftOut = leftOut ? leftOut.options.tokens - leftOut.tokens : 0;
    const spent = before.tokens - tokens + stillLeftOut;
    const debt = Math.max(0, -tokens);
    const longestDebt = Math.min(debt, (debt * rateOf(options)) / rateOf(before));
    this.options = options;
    this.spent = Math.min(spent, options.tokens + longestDebt);
    this.at = this.clock.now;
    this.leftOut = new Bucket(stillLeftOut > 0 ? leftOut.options : before, this.clock);
    this.leftOut.spend(spent - this.spent);
  }

  msUntil(cost) {
    return ((Math.min(cost, this.options.tokens) - this.tokens) * this.options.per) / this.options.tokens;
  }
}
