import { inspect } from 'node:util';

/** A short, one-line form of a user's value for an error message. */
export function describeValue(value: unknown): string {
  return inspect(value, { depth: 0, breakLength: Infinity, maxStringLength: 80, maxArrayLength: 5 });
}
