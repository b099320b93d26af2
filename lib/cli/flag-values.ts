// Parsers for the values of flags. Commander puts the flag and its value in front of each message.
import { InvalidArgumentError } from 'commander';
import { toMilliseconds } from '../core/model/duration.js';

const SECONDS_IN = { s: 1, sec: 1, second: 1, m: 60, min: 60, minute: 60, h: 3600, hour: 3600 };

/** Calls a second. */
export function rate(value: string): number {
  const [, amount, per = 's'] = /^(\d*\.?\d+) ?(?:\/ ?([a-z]+))?$/.exec(value.trim().toLowerCase()) ?? [];
  const perSecond = Number(amount) / SECONDS_IN[per as keyof typeof SECONDS_IN];
  if (perSecond > 0 && perSecond <= 1e9) return perSecond;
  throw new InvalidArgumentError(
    'Give a rate such as 300 or 18000/min, above 0 and up to a billion a second.',
  );
}

/** Milliseconds. */
export function duration(value: string): number {
  // A bare number is milliseconds, as in the options. Whoever writes 0.5 more likely means seconds.
  if (/^\s*\d*\.\d+\s*$/.test(value))
    throw new InvalidArgumentError(`It needs a unit: ${value}s or ${value}ms.`);
  const ms = toMilliseconds(value);
  if (ms > 0 && ms <= 86_400_000) return ms;
  throw new InvalidArgumentError('Give a duration such as 100ms, 0.5s or 2m, above 0 and up to a day.');
}

export function countUpTo(most: number): (value: string) => number {
  return (value) => {
    if (/^[1-9]\d*$/.test(value) && Number(value) <= most) return Number(value);
    throw new InvalidArgumentError(`Give a whole number from 1 to ${most}.`);
  };
}

/** Unlike commander's `choices`, in any letter case. */
export function oneOf(...choices: string[]): (value: string) => string {
  return (value) => {
    if (choices.includes(value.toLowerCase())) return value.toLowerCase();
    throw new InvalidArgumentError(`Give one of ${choices.join(', ')}.`);
  };
}

export function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}
