// Taken now, so that a fake clock installed later cannot keep the cached time from expiring.
const nextTick = process.nextTick.bind(process);

/** Reads this close together come from a tight loop of calls that do almost nothing. */
const TIGHT_MS = 0.05;
const TIGHT_READS_BEFORE_CACHING = 64;
/** Even, so that real reads fall on the starts and on the ends of calls in turn. */
const CACHED_READS = 32;

let cached = 0;
let tightReads = 0;
let cachedReadsLeft = 0;

/** Monotonic milliseconds. Everything that decides admission reads this. */
export function now(): number {
  return (cached = performance.now());
}

/**
 * The time for statistics. It is exact, except in a tight loop of calls, where reading the clock would cost as much as
 * the calls do. There it may be a few calls old.
 */
export function recentNow(): number {
  return cachedReadsLeft-- > 0 ? cached : refresh();
}

function refresh(): number {
  const before = cached;
  tightReads = now() - before < TIGHT_MS ? tightReads + 1 : 0;
  if (tightReads === TIGHT_READS_BEFORE_CACHING) nextTick(stopCaching);
  cachedReadsLeft = tightReads >= TIGHT_READS_BEFORE_CACHING ? CACHED_READS : 0;
  return cached;
}

function stopCaching(): void {
  tightReads = cachedReadsLeft = 0;
}
