// `npm run bench -- shutdown`: the time from SIGTERM to the last waiter's answer, and to the end of the process.
import { interleave, median, ratio, report } from './harness.mjs';
import { terminate } from './shutdown/terminate.mjs';

function show(label, times, atMost) {
  const worst = Math.max(...times);
  const verdict = atMost === undefined ? '' : `  target <= ${atMost}: ${worst <= atMost ? 'met' : 'MISSED'}`;
  console.log(
    `  ${label.padEnd(58)} median ${median(times).toFixed(0)} ms, worst ${worst.toFixed(0)}${verdict}`,
  );
}

export async function run() {
  for (const platform of ['express', 'fastify']) {
    const scenarios = {
      busy: ['500ms', ['hang', 'hang', 'hang', 'hang', 'slow']],
      idle: ['500ms', []],
      bare: ['bare', []],
    };
    const { busy, idle, bare } = await interleave(Object.keys(scenarios), (name) =>
      terminate(platform, ...scenarios[name]),
    );
    const lastRefusal = ({ answers }) => answers.filter(({ status }) => status === 503)[2]?.ms ?? Infinity;
    const exits = (rounds) => rounds.map(({ exit }) => exit.ms);
    const served = busy.filter(({ answers }) => answers.some(({ status }) => status === 200));
    show(`${platform}: three waiters are answered`, busy.map(lastRefusal), 200);
    show(`${platform}: gone, with a hung request and 500 ms`, exits(busy), 1500);
    console.log(
      `  ${platform}: a request that needs 300 ms more succeeded in ${served.length} of ${busy.length}`,
    );
    show(`${platform}: gone, when idle`, exits(idle));
    report(`${platform}: idle, against no BulkheadModule`, ratio(exits(idle), exits(bare)));
  }
}
