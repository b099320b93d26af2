// Stands in for lib/core/event-loop/thread-times.ts.
import type { loop as simulated } from './simulated-loop.js';

// Not imported, since the loop's file loads the library, which loads this one.
const loop = (): typeof simulated => (globalThis as any).simulatedLoop;

export const idleMs = () => loop().idleMs;
export const descheduledMs = () => loop().descheduledMs;

export const real = {
  now: () => loop().time,
  setTimeout: (run: () => void, ms: number) => setTimeout(run, ms),
  clearTimeout: (timer: NodeJS.Timeout) => clearTimeout(timer),
  setImmediate: (run: () => void) => setImmediate(run),
};

export class FullCollections {
  msBetween = (from: number, to: number) => loop().collectedMs(from, to);
  stop() {}
}
