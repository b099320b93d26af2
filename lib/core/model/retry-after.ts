const SECONDS = /^\d+(\.\d+)?$/;
/** `Date.parse` alone would find a date in almost any text that has a number. */
const HTTP_DATE = /^[a-z]{3,9},? .*\d\d:\d\d:\d\d/i;

/** A `Retry-After` header in milliseconds from now. 0 if it is missing, wrong or past. */
export function parseRetryAfter(header = ''): number {
  const text = header.trim();
  if (SECONDS.test(text)) return Number(text) * 1000;
  if (!HTTP_DATE.test(text)) return 0;
  // HTTP's oldest form of a date ends in its year and names no zone.
  const time = Date.parse(/ \d{4}$/.test(text) ? `${text} GMT` : text);
  return Math.max(0, time - Date.now() || 0);
}
