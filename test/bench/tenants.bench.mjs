// What tenants gain, and what they cost. Arguments choose jobs: noisy, provider, time, shares, million, many, unused.
import { interleave, median, ratio, report, sample } from './harness.mjs';

const NOISY = new URL('tenants/noisy.mjs', import.meta.url);
const CALLS = new URL('core/sample.mjs', import.meta.url);
const PROVIDER = new URL('tenants/provider.mjs', import.meta.url);
const FAIRNESS = new URL('tenants/fairness.mjs', import.meta.url);
const MILLION = new URL('tenants/million.mjs', import.meta.url);

const verdict = (isMet) => (isMet ? 'met' : 'MISSED');
const samples = async (script, ...args) => (await interleave(['all'], () => sample(script, ...args))).all;

/** Prints the range of all samples, each of which must be within the target. */
function reportRange(label, values, [min, max]) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const target = `target ${min} to ${max}: ${verdict(low >= min && high <= max)}`;
  console.log(`  ${label.padEnd(58)} ${low.toPrecision(3)} to ${high.toPrecision(3)}  ${target}`);
}

async function compareWithAlone(script) {
  const results = await interleave(['alone', 'noisy'], (name) => sample(script, name));
  const total = (key) => results.noisy.reduce((sum, result) => sum + result[key], 0);
  const p99 = (name) => results[name].map((result) => result.p99);
  console.log(
    `  refused: ${total('refused')} of ${total('calls')}  target 0: ${verdict(total('refused') === 0)}`,
  );
  const label = `p99 beside it / alone (${median(p99('alone')).toFixed(0)} ms)`;
  report(label, ratio(p99('noisy'), p99('alone')), { atMost: 1.5 });
}

const jobs = {
  async noisy() {
    console.log('Nine quiet tenants, while one offers 20 times the capacity');
    await compareWithAlone(NOISY);
    const unguarded = await sample(NOISY, 'unguarded');
    console.log(`  refused without partitions (one sample): ${unguarded.refused} of ${unguarded.calls}`);
  },
  async provider() {
    console.log('A quiet tenant behind a provider, while another offers 20 times its capacity over HTTP');
    await compareWithAlone(PROVIDER);
  },
  async time() {
    console.log('A tenant with calls of 500 ms and one with calls of 10 ms, both always waiting');
    const percentages = (await samples(FAIRNESS, 'time', 500, 10, 1)).map(({ timeOfA }) => timeOfA * 100);
    reportRange("the slow one's % of the slot time, with fairness: 'time'", percentages, [45, 55]);
    const { timeOfA } = await sample(FAIRNESS, 'turns', 500, 10, 1);
    console.log(`  with 'turns' (one sample): ${(timeOfA * 100).toFixed(0)}%`);
  },
  async shares() {
    console.log('Tenants with shares of 3 and 1, both always waiting');
    const starts = (await samples(FAIRNESS, 'turns', 20, 20, 3)).map(({ startsRatio }) => startsRatio);
    reportRange('ratio of starts', starts, [2.7, 3.3]);
    const time = (await samples(FAIRNESS, 'time', 100, 10, 3)).map(({ timeOfA }) => timeOfA / (1 - timeOfA));
    reportRange("ratio of slot time, with 'time' and calls of 100 and 10 ms", time, [2.7, 3.3]);
  },
  async million() {
    console.log('A million tenants, each seen once with a quota and a breaker');
    const results = await samples(MILLION);
    const all = (key) => results.map((result) => result[key]);
    reportRange('MB of heap left', all('megabytes'), [0, 50]);
    report('CPU for the last calls / the first', ratio(all('last'), all('first')), { atMost: 2 });
    console.log(
      `  the heaviest is first in topPartitions: ${verdict(all('top').every((key) => key === 'heaviest'))}`,
    );
  },
  async many() {
    console.log('CPU for each of 100,000 waiters');
    const results = await interleave(['many tenants', 'one tenant'], (name) =>
      sample(CALLS, 'burst', name, 100_000),
    );
    report('100,000 tenants / one', ratio(results['many tenants'], results['one tenant']), { atMost: 2 });
  },
  async unused() {
    console.log('An uncontended call in a plain compartment');
    const results = await interleave(['beside all on', 'ours'], (name) =>
      sample(CALLS, 'uncontended', name, 1e6),
    );
    report(
      'when another compartment uses the features / when none does',
      ratio(results['beside all on'], results.ours),
    );
  },
};

export async function run(chosen) {
  for (const name of chosen.length > 0 ? chosen : Object.keys(jobs)) {
    if (!Object.hasOwn(jobs, name))
      throw new Error(`There is no job "${name}". Choose from: ${Object.keys(jobs).join(', ')}.`);
    await jobs[name]();
  }
}
