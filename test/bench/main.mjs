// `npm run bench` runs every suite but the long `property`; `npm run bench -- <suite> [arguments]` runs one.
import { readdirSync } from 'node:fs';
import { cpus } from 'node:os';
import { ROUNDS } from './harness.mjs';

const suites = readdirSync(new URL('.', import.meta.url))
  .filter((file) => file.endsWith('.bench.mjs'))
  .map((file) => file.replace('.bench.mjs', ''));
const [chosen, ...args] = process.argv.slice(2);

if (chosen !== undefined && !suites.includes(chosen)) {
  console.error(`There is no suite "${chosen}". Choose one of: ${suites.join(', ')}.`);
  process.exit(1);
}
console.log(`Node ${process.version}, ${cpus().length} x ${cpus()[0].model}, ${ROUNDS} rounds`);
for (const suite of chosen ? [chosen] : suites.filter((name) => name !== 'property')) {
  console.log(`\n${suite}`);
  await (await import(`./${suite}.bench.mjs`)).run(args);
}
