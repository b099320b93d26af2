/** Milliseconds, or a string such as `'250ms'`, `'1.5s'`, `'2m'`, `'1h'`, `'7d'` or `'PT0.5S'`. */
export type Duration = number | string;

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const WITH_UNIT = /^(\d+(?:\.\d+)?|\.\d+) ?(ms|s|m|h|d)?$/;
const ISO_8601 =
  /^p(?=.*\d)(?:(\d+)d)?(?:t(?:(\d+(?:\.\d+)?)h)?(?:(\d+(?:\.\d+)?)m)?(?:(\d+(?:\.\d+)?)s)?)?$/;

/** Gives NaN for anything that is not a duration. */
export function toMilliseconds(duration: Duration): number {
  if (typeof duration === 'number') return duration;
  const text = duration.trim().toLowerCase();
  const plain = WITH_UNIT.exec(text);
  if (plain) return scale(plain[1], plain[2] ?? 'ms');
  const iso = ISO_8601.exec(text);
  return iso ? scale(iso[1], 'd') + scale(iso[2], 'h') + scale(iso[3], 'm') + scale(iso[4], 's') : NaN;
}

function scale(amount: string | undefined, unit: string): number {
  // Rounded, so that '1.1s' is 1100 and not 1100.0000000000002.
  return Math.round(Number(amount ?? 0) * UNIT_MS[unit]! * 1e6) / 1e6;
}
