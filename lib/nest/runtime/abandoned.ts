/** How long work keeps its slot when nobody waits for it any more, and nothing shows that it has ended. */
const ABANDONED_AFTER_MS = 30_000;

/** The timer keeps no process alive. */
export function onceAbandoned(listener: () => void): NodeJS.Timeout {
  return setTimeout(listener, ABANDONED_AFTER_MS).unref();
}

const LEAVING_TOGETHER_MS = 5;

/** Clients that leave together are noticed one by one. A slot that is freed at once would start one of the others. */
export function afterOthersLeft(listener: () => void): void {
  setTimeout(() => setImmediate(listener), LEAVING_TOGETHER_MS);
}
