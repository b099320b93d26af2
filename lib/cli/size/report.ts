import { inspect } from 'node:util';
import Table from 'cli-table3';
import type { Advice } from './advice.js';
import type { LogAdvice } from './log-advice.js';
import { clockTime, counted, figure, timeSpan } from '../text.js';

const BORDERS =
  'top top-mid top-left top-right bottom bottom-mid bottom-left bottom-right left right middle'.split(' ');

/** The advice for a rate and a latency, as text. */
export function describeAdvice(advice: Advice, processes: number): string {
  const { callsPerSecond, holdMs, slotsAtPeak, maxConcurrentCalls, refusedShare, hang } = advice;
  const isRaised = maxConcurrentCalls > Math.ceil(slotsAtPeak * 1.5);
  const rate = `${counted(callsPerSecond, 'call')} a second`;
  return [
    table(
      [
        ['At peak', counted(slotsAtPeak, 'slot'), `${rate} x ${timeSpan(holdMs)}${inEach(processes)}`],
        [
          'Advised',
          counted(maxConcurrentCalls, 'slot'),
          isRaised ? 'over 50% headroom, which a pool this small needs to refuse under 1%' : '50% headroom',
        ],
        ['Refused', percent(refusedShare), 'of calls at peak, if they arrive at random and none may wait'],
        [
          'In a hang',
          counted(hang.slots, 'slot'),
          `${rate} x ${timeSpan(hang.holdMs)}, if there were no limit`,
        ],
      ],
      [1],
    ),
    '',
    `{ maxConcurrentCalls: ${maxConcurrentCalls} }`,
  ].join('\n');
}

/** The advice from a log, as text that ends with the options to paste. */
export function describeLogAdvice(
  { endpoints, advice, calls, from, to, windowMs, notes }: LogAdvice,
  processes: number,
): string {
  const header = ['Endpoint', 'Requests', 'Peak/s', 'Hold', 'At peak', 'Advised', 'Refused'];
  const rows = advice.map((row) => [
    row.endpoint ?? 'All requests',
    figure(row.calls),
    figure(row.callsPerSecond),
    timeSpan(row.holdMs),
    figure(row.slotsAtPeak),
    figure(row.maxConcurrentCalls),
    percent(row.refusedShare),
    figure(row.hang.slots),
  ]);
  const entries = Object.entries(endpoints).map(
    ([key, { maxConcurrentCalls }]) => `  ${inspect(key)}: { maxConcurrentCalls: ${maxConcurrentCalls} },`,
  );
  return [
    `${counted(calls, 'request')} from ${clockTime(Date.parse(from))} to ${clockTime(Date.parse(to))} UTC.`,
    `Slots for each endpoint's busiest ${timeSpan(windowMs)}${inEach(processes)}:`,
    '',
    table([[...header, `In a ${timeSpan(advice[0]!.hang.holdMs)} hang`], ...rows], [1, 2, 3, 4, 5, 6, 7]),
    '',
    ...notes,
    '',
    ...(entries.length > 0
      ? ['endpoints: {', ...entries, '},']
      : [`{ maxConcurrentCalls: ${advice[0]!.maxConcurrentCalls} }`]),
  ].join('\n');
}

function inEach(processes: number): string {
  return processes === 1 ? '' : `, in each of ${figure(processes)} processes`;
}

function percent(share: number): string {
  return share < 0.0001 ? '<0.01%' : `${(share * 100).toFixed(2)}%`;
}

function table(rows: string[][], rightAligned: number[]): string {
  const lines = new Table({
    colAligns: rows[0]!.map((_, column) => (rightAligned.includes(column) ? 'right' : 'left')),
    chars: Object.fromEntries(BORDERS.map((part) => [part, ''])),
    style: { compact: true, border: [], 'padding-left': 0, 'padding-right': 2 },
  });
  lines.push(...rows);
  return lines.toString().replaceAll(/ +$/gm, '');
}
