import type { Steps } from '../pacing.js';
import { safeCut } from '../text.js';
import { TOKEN_BREAK } from '../token-meter.js';
import { cleanLine, storedLine } from './clean-line.js';
import type { LineSpan } from './line-span.js';
import type { ScannedLog } from './scan-log.js';
import { CAUSE } from './signals.js';

/** `from`, and then the lines below (`direction` 1) or above (-1) it. */
export function* linesFrom(
  { text, longLines, lineCount }: ScannedLog,
  from: LineSpan,
  direction: 1 | -1,
): Generator<LineSpan> {
  yield from;
  let { start, end } = from;
  for (let number = from.number + direction; number >= 1 && number <= lineCount; number += direction) {
    if (longLines.has(number)) ({ start, end } = longLines.get(number)!);
    else if (direction === 1) [start, end] = [end + 1, text.indexOf('\n', end + 1)];
    else [start, end] = [number === 1 ? 0 : text.lastIndexOf('\n', start - 2) + 1, start - 1];
    yield { number, start, end: end === -1 ? text.length : end };
  }
}

export const FILE_AND_LINE = /\w\.[a-z]{1,6}(?::|\(|", line )\d/;
const HEADING_LINES = 1000;
const BLOCK_LINES = 40;

/** The lines that say where a failure is: the heading that it is indented under, and the first file and line below. */
export function* placesOf(log: ScannedLog, failure: LineSpan): Steps<LineSpan[]> {
  function* find(direction: 1 | -1, maxLines: number, pattern: RegExp): Steps<LineSpan[]> {
    for (const span of linesFrom(log, failure, direction)) {
      if (Math.abs(span.number - failure.number) > maxLines) break;
      if (pattern.test(showLine(log, span, 400))) return span === failure ? [] : [span];
      yield;
    }
    return [];
  }
  return [...(yield* find(-1, HEADING_LINES, /^\S/)), ...(yield* find(1, BLOCK_LINES, FILE_AND_LINE))];
}

const CLEANED_WHOLE_CHARS = 8192;
const RUN_CHARS = 1000;
const BETWEEN_RUNS = new RegExp(`(?<=${TOKEN_BREAK.source})`);

/** The line, cleaned if it is a terminal's. One over `maxChars` keeps its start, its end and what is around the offset `focus`. */
export function showLine(log: ScannedLog, span: LineSpan, maxChars: number, focus = span.start): string {
  const line = clipLine(log, span, maxChars, focus);
  return line.length <= RUN_CHARS ? line : line.split(BETWEEN_RUNS).map(clipRun).join('');
}

/** A long run with no break in it is a blob or filler, which tells a model nothing and is slow to count. */
function clipRun(run: string): string {
  if (run.length <= RUN_CHARS) return run;
  return `${run.slice(0, safeCut(run, RUN_CHARS / 2))} […] ${run.slice(safeCut(run, run.length - RUN_CHARS / 4))}`;
}

function clipLine(
  { text, isTerminal }: ScannedLog,
  { start, end }: LineSpan,
  maxChars: number,
  focus: number,
): string {
  const clean = isTerminal ? cleanLine : storedLine;
  if (end - start <= Math.max(maxChars, CLEANED_WHOLE_CHARS)) {
    const line = clean(text.slice(start, end));
    if (line.length <= maxChars) return line;
  }
  const part = (from: number, to: number): string =>
    clean(text.slice(safeCut(text, Math.round(from)), safeCut(text, Math.round(to))));
  const third = maxChars / 3;
  // In a line of JSON, the level comes long before the error and its stack.
  if (focus > start)
    focus += Math.max(0, text.slice(focus, Math.min(end, focus + CLEANED_WHOLE_CHARS)).search(CAUSE));
  const tail = part(end - third, end);
  if (focus < start + third / 2 || focus > end - third)
    return `${part(start, start + 2 * third)} […] ${tail}`;
  const middle = part(
    Math.max(focus - third / 4, start + third * 0.75),
    Math.min(focus + third, end - third),
  );
  return `${part(start, start + third * 0.75)} […] ${middle} […] ${tail}`;
}
