/**
 * Has the library's `thread` read a simulated loop, and use the global timers, which the caller fakes. Returns the
 * function that undoes it.
 */
export function simulateThread(thread, loop) {
  const real = { ...thread };
  Object.assign(thread, {
    now: () => performance.now(),
    setTimeout: (run, ms) => setTimeout(() => run(), ms),
    clearTimeout: (timer) => clearTimeout(timer),
    setImmediate: (run) => setImmediate(() => run()),
    idleMs: () => loop.idleMs,
    descheduledMs: () => loop.descheduledMs ?? 0,
    watchCollections: () => ({ msBetween: (from, to) => loop.collectedMs?.(from, to) ?? 0, stop() {} }),
  });
  return () => void Object.assign(thread, real);
}
