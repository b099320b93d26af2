// The cost of a call, against the peers. Arguments choose jobs: uncontended, burst, heap, rejection, children, scale.
import { interleave, median, ratio, report, ROUNDS, sample } from './harness.mjs';

const SCRIPT = new URL('core/sample.mjs', import.meta.url);
const IN_CONTEXT = 'general path in a context';

async function compare(title, job, names, calls, rounds = ROUNDS) {
  const results = await interleave(names, (name) => sample(SCRIPT, job, name, calls), rounds);
  const figures = names.map((name) => `${name} ${median(results[name]).toFixed(0)}`);
  console.log(`${title}, ${job === 'heap' ? 'bytes' : 'ns of CPU'}: ${figures.join(', ')}`);
  return results;
}

// Heap figures hardly vary, and the largest sizes take seconds.
const FEW = Math.min(ROUNDS, 3);

const jobs = {
  async uncontended() {
    const names = ['ours', 'cockatiel', 'async-sema', 'p-limit', 'general path', IN_CONTEXT, 'all on'];
    const results = await compare('An uncontended call', 'uncontended', names, 500_000);
    report('ours / cockatiel', ratio(results.ours, results.cockatiel), { atMost: 1 });
    for (const base of ['general path', 'ours'])
      report(`tenants, priority, parent and breaker on / ${base}`, ratio(results['all on'], results[base]), {
        atMost: 3,
      });
    report('AsyncLocalStorage alone / general path', ratio(results[IN_CONTEXT], results['general path']));
  },
  async burst() {
    const title = 'Each of 100,000 calls at once, at limit 10';
    const results = await compare(title, 'burst', ['ours', 'async-sema', 'p-limit', 'all on'], 100_000);
    const slow = await compare(title, 'burst', ['cockatiel'], 100_000, 1);
    const [fastest] = ['async-sema', 'p-limit'].sort((a, b) => median(results[a]) - median(results[b]));
    report(`ours / ${fastest}`, ratio(results.ours, results[fastest]), { atMost: 0.9 });
    report('ours / cockatiel (one sample)', ratio([median(results.ours)], slow.cockatiel));
    report('tenants, priority, parent and breaker on / ours', ratio(results['all on'], results.ours));
  },
  async heap() {
    const names = ['ours', 'cockatiel', 'async-sema', 'p-limit', 'all on'];
    const results = await compare('Heap for each of 100,000 waiters', 'heap', names, 100_000, FEW);
    report('ours / cockatiel', ratio(results.ours, results.cockatiel), { atMost: 1 });
  },
  async rejection() {
    const results = await compare('A rejection', 'rejection', ['ours', 'cockatiel', 'opossum'], 30_000);
    report('ours / cockatiel', ratio(results.ours, results.cockatiel), { atMost: 0.4 });
  },
  async children() {
    console.log('One tenant at its limit, waiting in every child of a parent, ns of CPU for a call');
    const results = await interleave(
      [10, 100, 1000],
      (size) => sample(SCRIPT, 'children', 'ours', size),
      FEW,
    );
    console.log(
      Object.entries(results)
        .map(([size, costs]) => `  ${size}: ${median(costs).toFixed(0)}`)
        .join(''),
    );
    report('1,000 children / 10', ratio(results[1000], results[10]), { atMost: 3 });
  },
  async scale() {
    console.log('The cost of each call at ten times the size');
    const sizes = { uncontended: 500_000, burst: 100_000, heap: 100_000, rejection: 30_000 };
    for (const [job, calls] of Object.entries(sizes)) {
      const results = await interleave([calls, 10 * calls], (size) => sample(SCRIPT, job, 'ours', size), FEW);
      report(`${job}: ${10 * calls} calls / ${calls}`, ratio(results[10 * calls], results[calls]));
    }
  },
};

export async function run(chosen) {
  for (const name of chosen.length > 0 ? chosen : Object.keys(jobs)) {
    if (!Object.hasOwn(jobs, name))
      throw new Error(`There is no job "${name}". Choose from: ${Object.keys(jobs).join(', ')}.`);
    await jobs[name]();
  }
}
