/** A seeded generator (mulberry32). */
export class Random {
  constructor(seed) {
    // Neighbouring seeds would otherwise begin with related numbers.
    this.state = Math.imul(seed ^ (seed >>> 15), 0x2c1b3c6d);
  }

  /** From 0 up to 1. */
  next() {
    let bits = (this.state = (this.state + 0x6d2b79f5) | 0);
    bits = Math.imul(bits ^ (bits >>> 15), bits | 1);
    bits ^= bits + Math.imul(bits ^ (bits >>> 7), bits | 61);
    return ((bits ^ (bits >>> 14)) >>> 0) / 2 ** 32;
  }

  chance(probability) {
    return this.next() < probability;
  }

  /** Both ends included. */
  between(min, max) {
    return min + Math.floor(this.next() * (max - min + 1));
  }

  /** Undefined for an empty list. */
  pick(values) {
    return values[Math.floor(this.next() * values.length)];
  }
}
