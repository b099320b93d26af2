// Arguments choose scenarios, platforms, guards and waits, in any order: `event-loop sync await fastify eventLoop 0ms`.
// One such as `25%` is the part of a core that `by-hand` lets the heavy routes have.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { offerLoad } from './event-loop/load.mjs';
import { SCENARIOS } from './event-loop/scenarios.mjs';
import { interleave, ratio, report, sample } from './harness.mjs';
import { serverCpu } from './http/server-cpu.mjs';

const PLATFORMS = ['express', 'fastify'];
const GUARDS = ['none', 'slots', 'under-pressure', 'toobusy', 'by-hand', 'eventLoop'];
const PARTS = [...Object.keys(SCENARIOS), 'calm', 'queue-order'];
const MAX_P99_MS = 30;
const MIN_CORE = 0.7;

export async function run(args) {
  const waits = args.filter((arg) => /^\d+ms$/.test(arg));
  const share = args.find((arg) => /^\d+%$/.test(arg)) ?? '72%';
  const known = [...PARTS, ...PLATFORMS, ...GUARDS, share];
  const unknown = args.find((arg) => !known.includes(arg) && !waits.includes(arg));
  if (unknown)
    throw new Error(
      `"${unknown}" is neither a wait such as 0ms, a part such as 25%, nor one of: ${known.join(', ')}.`,
    );
  const chosen = (all) =>
    all.some((name) => args.includes(name)) ? all.filter((name) => args.includes(name)) : all;

  for (const part of chosen(PARTS)) {
    if (part === 'calm') await calm(chosen(PLATFORMS));
    else if (part === 'queue-order') await queueOrder();
    else
      for (const platform of chosen(PLATFORMS))
        for (const guard of chosen(GUARDS))
          for (const wait of waits.length > 0 ? waits : ['250ms'])
            if (guard !== 'under-pressure' || platform === 'fastify')
              await overload(part, platform, guard, wait, share);
  }
}

async function overload(scenario, platform, guard, wait, share) {
  const server = fork(new URL('event-loop/server.mjs', import.meta.url), [
    platform,
    guard,
    scenario,
    wait,
    share,
  ]);
  try {
    const [port] = await once(server, 'message');
    const streams = await offerLoad(port, SCENARIOS[scenario].streams, () => server.send('start'));
    const verdict = guard !== 'eventLoop' ? '' : meetsTargets(streams) ? ': met' : ': MISSED';
    console.log(
      `  ${scenario}, ${platform}, ${guard}, ${wait}${verdict}\n    ${streams.map(describe).join('; ')}`,
    );
  } finally {
    server.kill('SIGKILL');
  }
}

function meetsTargets(streams) {
  const floods = streams.filter(({ quiet }) => !quiet);
  if (floods.length === 0) return streams.every(({ refused }) => refused === 0);
  const cores = floods.map(({ core }) => core);
  return (
    streams.every(({ quiet, served }) => !quiet || served === 1) &&
    streams.every(({ route, p99Ms }) => route !== 'cheap' || p99Ms <= MAX_P99_MS) &&
    streams.reduce((sum, { core }) => sum + core, 0) >= MIN_CORE &&
    Math.min(...cores) >= 0.8 * Math.max(...cores)
  );
}

function describe({ route, tenant, quiet, served, refused, p99Ms, onsetMs, core }) {
  const percent = (value) => `${Math.floor(value * 100)}%`;
  const time = (ms) => (ms < Infinity ? `${ms.toFixed(0)} ms` : 'no answer');
  return quiet
    ? `${tenant ?? route} ${percent(served)} served, ${refused} refused, p99 ${time(p99Ms)} (onset ${time(onsetMs)})`
    : `${tenant ?? route} ${percent(core)} of a core`;
}

async function calm(platforms) {
  const server = new URL('http/server.mjs', import.meta.url);
  for (const platform of platforms) {
    const { [platform]: samples } = await interleave([platform], () => serverCpu(server, [platform, 'calm']));
    const of = (variant) => samples.map((figures) => figures[variant]);
    report(`${platform}: calm route with eventLoop / without`, ratio(of('eventLoop'), of('guarded')), {
      atMost: 1.02,
    });
  }
  // Both routes share a process, so the ratio leaves out the monitor's timer.
  const core = await sample(new URL('event-loop/idle.mjs', import.meta.url));
  console.log(`  the monitor of an idle process: ${(core * 100).toFixed(2)}% of a core`);
}

async function queueOrder() {
  const script = new URL('event-loop/queue-order.mjs', import.meta.url);
  const samples = await interleave(['fifo', 'adaptive'], (order) => sample(script, order));
  const of = (order, key) => samples[order].map((figures) => figures[key]);
  const medianOf = (order) =>
    ratio(
      of(order, 'medianOverWork'),
      samples[order].map(() => 1),
    );
  report('fifo: served median / work', medianOf('fifo'));
  report('adaptive: served median / work', medianOf('adaptive'), { atMost: 2 });
  report('adaptive throughput / fifo', ratio(of('adaptive', 'perSecond'), of('fifo', 'perSecond')), {
    atLeast: 0.95,
  });
}
