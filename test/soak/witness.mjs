// Runs the sample's dependencies apart from the shop and its clients, and counts the requests that they are working on.
import { startStandIns } from '../../dist/sample-app/upstream/stand-ins.js';

const HANG_MS = 10_000;
const limits = {};
const peaks = {};
const passed = [];
const calls = {};

function onLoad(route, running) {
  calls[route] = (calls[route] ?? 0) + 1;
  peaks[route] = Math.max(peaks[route] ?? 0, running);
  if (running > limits[route] && passed.length < 5) passed.push(`${route}: ${running} of ${limits[route]}`);
}

const dependencies = await startStandIns(HANG_MS, onLoad, Number(process.argv[2]));

process.on('message', (changedLimits) => {
  Object.assign(limits, changedLimits);
  process.send({ peaks, passed, calls });
});
process.on('disconnect', () => process.exit());
process.send(dependencies);
