// What capping costs: against tokenizing the same text, as the text grows, and to the event loop.
import { interleave, median, ratio, report, ROUNDS, sample } from './harness.mjs';

const SCRIPT = new URL('./context/sample.mjs', import.meta.url);
const STALL_TARGET_MS = 50;

const CASES = {
  'tokenize 10 MB build log': ['tokenize', 'build log', 10],
  'cap 10 MB build log': ['cap', 'build log', 10],
};
/** Slow to set up, so they run in fewer rounds. */
const FURTHER_CASES = {
  'cap 100 MB build log': ['cap', 'build log', 100],
  'tokenize 10 MB of failures': ['tokenize', 'every test fails', 10],
  'cap 10 MB of failures': ['cap', 'every test fails', 10],
  'cap 10 MB of one letter': ['cap', 'one letter', 10],
  'cap 20 logs of 1 MB at once': ['cap', 'build log', 1, 20],
};

const KINDS = ['build log', 'JSON rows', 'JSON test report', 'diff', 'source', 'CSV', 'HTML'];
const SIZE_CASES = Object.fromEntries(
  KINDS.flatMap((input) => [5, 50].map((size) => [`cap ${size} MB ${input}`, ['cap', input, size]])),
);

const measure = (cases, rounds) =>
  interleave(Object.keys(cases), (name) => sample(SCRIPT, ...cases[name]), rounds);

export async function run() {
  const results = {
    ...(await measure(CASES)),
    ...(await measure({ ...FURTHER_CASES, ...SIZE_CASES }, Math.ceil(ROUNDS / 4))),
  };
  const times = (name) => results[name].map(({ cpuMs }) => cpuMs);

  for (const [name, samples] of Object.entries(results)) {
    const [stallMs, cpuStallMs] = ['stallMs', 'cpuStallMs'].map((key) =>
      Math.max(...samples.map((one) => one[key])),
    );
    const verdict = name.startsWith('cap')
      ? `  target <= ${STALL_TARGET_MS}: ${stallMs <= STALL_TARGET_MS ? 'met' : cpuStallMs <= STALL_TARGET_MS ? 'met in CPU time' : 'MISSED'}`
      : '';
    const show = (ms) => `${ms.toFixed(0).padStart(5)} ms`;
    console.log(
      `  ${name.padEnd(30)} ${show(median(times(name)))} of CPU, longest stall ${show(stallMs)}, ${show(cpuStallMs)} of CPU${verdict}`,
    );
  }
  for (const input of ['10 MB build log', '10 MB of failures']) {
    report(`capping / tokenizing, ${input}`, ratio(times(`cap ${input}`), times(`tokenize ${input}`)), {
      atMost: 0.25,
    });
  }
  const growth = (input, small, large) =>
    report(
      `${large} MB / ${small} MB, ${input} (linear is 10)`,
      ratio(times(`cap ${large} MB ${input}`), times(`cap ${small} MB ${input}`)),
      { atMost: 10 },
    );
  growth('build log', 10, 100);
  for (const input of KINDS) growth(input, 5, 50);
}
