// The two well-known algorithms, on the same windows as the library's own. Both judge against the lowest mean seen.
const TOLERANCE = 1.5;

/** Adds one while latency is low, and takes a tenth off while it is high. */
export function aimd() {
  let lowestMs = Infinity;
  return {
    next(limit, { meanMs, peakActive }) {
      lowestMs = Math.min(lowestMs, meanMs);
      return meanMs > TOLERANCE * lowestMs ? Math.min(limit, peakActive) * 0.9 : limit + 1;
    },
  };
}

/** Scales the limit by the ratio of the latencies, and otherwise adds its square root. */
export function gradient() {
  let lowestMs = Infinity;
  return {
    next(limit, { meanMs, peakActive }) {
      lowestMs = Math.min(lowestMs, meanMs);
      const slope = (TOLERANCE * lowestMs) / meanMs;
      return slope < 1 ? Math.min(limit, peakActive) * Math.max(0.5, slope) : limit + Math.sqrt(limit);
    },
  };
}
