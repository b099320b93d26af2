import { clearLine } from 'node:readline';
import { readAccessLog } from './access-log.js';
import { advise, type Advice } from './advice.js';
import type { Call, ColumnChoices } from './layout.js';
import { findNormalPeak } from './normal-peak.js';
import { clockTime, counted, timeSpan } from '../text.js';
import type { Series } from './timeline.js';
import { Traffic } from './traffic.js';

/** Durations are in milliseconds. */
export interface LogFlags extends ColumnChoices {
  hang: number;
  processes: number;
  window: number;
  keepOutages?: true;
  prefix?: string;
  route?: string[];
}

interface EndpointAdvice extends Advice {
  /** `METHOD /path`, or null for a log that has no paths. */
  endpoint: string | null;
  calls: number;
  /** When its busiest window began, in ISO 8601. */
  peakAt: string;
  /** Left out of the advice, as in or next to an outage. */
  outageCalls: number;
}

/** The advice from a log. This is what `--json` prints. */
export interface LogAdvice {
  /** For the option `endpoints`. */
  endpoints: Record<string, { maxConcurrentCalls: number }>;
  /** The endpoint that needs the most slots comes first. */
  advice: EndpointAdvice[];
  calls: number;
  from: string;
  to: string;
  windowMs: number;
  notes: string[];
}

const MOST_ENDPOINTS = 200;
const FEW_CALLS = 100;

export async function adviseFromLogs(files: string[], flags: LogFlags): Promise<LogAdvice> {
  const traffic = new Traffic(flags.prefix ?? '', flags.route ?? []);
  const notes = await readLogs(files, flags, traffic);
  const { timeline, withoutPath } = traffic;
  const summary = traffic.summarise();
  const allSeries: [string | null, Series][] = [...summary.endpoints];
  if (withoutPath.size > 0) allSeries.push([null, withoutPath]);
  if (allSeries.length === 0) throw new Error(`No request is left to size. ${summary.notes.join(' ')}`);
  if (timeline.first === timeline.last)
    throw new Error('Every request has the same time, so there is no rate to measure. Give a longer log.');
  notes.push(...summary.notes);

  const windowMs = Math.ceil(flags.window / timeline.resolutionMs) * timeline.resolutionMs;
  if (windowMs > flags.window)
    notes.push(
      `This log is counted in steps of ${timeSpan(timeline.resolutionMs)}, so a shorter peak does not show.`,
    );

  const sized = allSeries.map(([endpoint, series]) => {
    const peak = findNormalPeak(series, timeline, windowMs, flags.keepOutages);
    const advice: EndpointAdvice = {
      endpoint,
      ...advise(rounded(peak.callsPerSecond / flags.processes), rounded(peak.holdMs), flags.hang),
      calls: peak.calls,
      peakAt: new Date(peak.at).toISOString(),
      outageCalls: peak.outage?.calls ?? 0,
    };
    return { advice, outage: peak.outage, name: endpoint ?? 'The log' };
  });
  sized.sort((a, b) => b.advice.slotsAtPeak - a.advice.slotsAtPeak || (a.name < b.name ? -1 : 1));
  const rest = sized.splice(MOST_ENDPOINTS);
  const advice = sized.map((entry) => entry.advice);

  for (const { name, outage } of sized)
    if (outage)
      notes.push(
        `${name} has an outage from about ${clockTime(outage.at)}. Left out ${counted(outage.calls, 'request')} in or next to slow or failing stretches; --keep-outages counts them.`,
      );
  if (rest.length > 0)
    notes.push(`Left out ${counted(rest.length, 'quieter endpoint')}. The key '*' covers them.`);
  const rough = advice.filter(({ calls }) => calls < FEW_CALLS).length;
  if (rough > 0)
    notes.push(`The advice is rough for ${counted(rough, 'endpoint')} with under ${FEW_CALLS} requests.`);

  return {
    endpoints: Object.fromEntries(
      advice.flatMap(({ endpoint, maxConcurrentCalls }) =>
        endpoint ? [[endpoint, { maxConcurrentCalls }]] : [],
      ),
    ),
    advice,
    calls: timeline.calls,
    from: new Date(timeline.first).toISOString(),
    to: new Date(timeline.last).toISOString(),
    windowMs: Math.round(Math.min(windowMs, timeline.spanMs)),
    notes,
  };
}

async function readLogs(files: string[], choices: ColumnChoices, traffic: Traffic): Promise<string[]> {
  const { stderr } = process;
  let calls = 0;
  function onCall(call: Call): void {
    traffic.add(call);
    // Progress shows in place on a terminal, and seldom elsewhere.
    if (++calls === 100_000 || calls % (stderr.isTTY ? 100_000 : 1_000_000) === 0)
      stderr.write(`Read ${counted(calls, 'request')}${stderr.isTTY ? '\r' : '\n'}`);
  }
  const notes: string[] = [];
  try {
    for (const file of new Set(files)) notes.push(...(await readAccessLog(file, choices, onCall)));
  } finally {
    if (stderr.isTTY) clearLine(stderr, 0);
  }
  return [...new Set(notes)];
}

/** A measurement is good for three digits at best, and a rate of 300.003 should not cost a slot. */
function rounded(measured: number): number {
  return Number(measured.toPrecision(3));
}
