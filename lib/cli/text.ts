/** Prints a result, as JSON or in words. */
export function print<T>(result: T, asJson: boolean | undefined, describe: (result: T) => string): void {
  console.log(asJson ? JSON.stringify(result, null, 2) : describe(result));
}

/** A number with its thousands grouped, and no more digits than a reader needs. */
export function figure(value: number | bigint): string {
  return value.toLocaleString(
    'en-US',
    value < 1000 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 },
  );
}

/** `1 line`, `2,000 lines`. */
export function counted(count: number | bigint, noun: string): string {
  return `${figure(count)} ${noun}${Number(count) === 1 ? '' : 's'}`;
}

/** `100 ms`, `1.5 s`. */
export function timeSpan(ms: number): string {
  return ms < 1000 ? `${figure(ms)} ms` : `${figure(ms / 1000)} s`;
}

/** `2026-03-02 10:00:00`, in UTC. */
export function clockTime(epochMs: number): string {
  return new Date(epochMs).toISOString().slice(0, 19).replace('T', ' ');
}
