// `sample.mjs <scenario as JSON>` prints, for each contender, its answers within the deadline in each phase.
import { setTimeout as sleep } from 'node:timers/promises';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import { offer, withBackend } from './client.mjs';
import * as rivals from './rivals.mjs';

const { contenders, serviceMs, deadlineMs, callsPerSecond, phaseSeconds, phases, ceiling, hitShare } =
  JSON.parse(process.argv[2]);

function compartmentFor(name) {
  const isFixed = typeof name === 'number';
  const options = isFixed ? { maxConcurrentCalls: name } : { maxConcurrentCalls: ceiling, adaptive: true };
  const compartment = new BulkheadRegistry().create('backend', options);
  // There is no public way to change the algorithm.
  if (name in rivals) compartment.node.limits.own[0].estimate.algorithm = rivals[name]();
  return compartment;
}

const results = await withBackend(serviceMs, async (connect) => {
  const lanes = contenders.map((name) => ({
    compartment: compartmentFor(name),
    backend: connect(),
    inTime: phases.map(() => 0),
  }));
  function callAll(phase) {
    const isCacheHit = Math.random() < hitShare;
    for (const { compartment, backend, inTime } of lanes) {
      const start = performance.now();
      compartment.execute(isCacheHit ? () => {} : backend.call).then(
        () => phase !== undefined && performance.now() - start <= deadlineMs && inTime[phase]++,
        () => {},
      );
    }
  }

  // A warm-up at a light load, which is not counted.
  for (const { backend } of lanes) backend.setWorkers(phases[0]);
  await offer(100, 5, () => callAll(undefined));
  for (const [phase, workers] of phases.entries()) {
    for (const { backend } of lanes) backend.setWorkers(workers);
    await offer(callsPerSecond, phaseSeconds, () => callAll(phase));
  }
  await sleep(deadlineMs);
  return Object.fromEntries(contenders.map((name, index) => [name, lanes[index].inTime]));
});
console.log(JSON.stringify(results));
