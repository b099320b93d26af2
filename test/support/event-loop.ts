import type { BulkheadRegistry } from 'nestjs-bulkhead';
import { eventually } from './nest.js';

const never = new Int32Array(new SharedArrayBuffer(4));

/** Holds the event loop without using a CPU, so that it takes as long on a loaded machine. */
export const block = (ms: number) => void Atomics.wait(never, 0, 0, ms);

/** Blocks the loop, after which a registry with `eventLoop` measures for a minute. */
export async function startMeasuring(registry: BulkheadRegistry) {
  const trigger = registry.create('trigger');
  await eventually(async () => {
    await trigger.execute(() => block(trigger.status().totals.admitted % 10 === 2 ? 150 : 10));
    if (trigger.status().cpu === undefined) throw new Error('Nothing is measured yet.');
  });
}
