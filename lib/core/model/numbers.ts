import type { Duration } from './duration.js';

/** A number, or a numeric string as it comes from the environment. */
export type Numeric = number | string;

/** An allowance of `tokens` that starts full and refills steadily over `per`. */
export interface QuotaOptions {
  tokens: Numeric;
  per: Duration;
}
