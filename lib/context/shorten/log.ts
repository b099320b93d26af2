import { withLineFeeds } from '../line-endings.js';
import type { Steps } from '../pacing.js';
import type { TokenMeter } from '../token-meter.js';
import { gapMark, type Shortener } from './excerpt.js';
import { showLine } from './log-lines.js';
import { rankLines, type RankedLine } from './rank-lines.js';
import { scanLog, type ScannedLog } from './scan-log.js';

const LINE_CHARS = 700;
/** Few tools print a total, and this many may not all be shown. */
const MANY_ERRORS = 10;
const SMALLEST_LINE_TOKENS = 12;
/** A gap this short costs less to show than to mark. */
const BRIDGED_CHARS = 40;
const BRIDGED_LINES = 6;

/** The lines of a log that matter most, in their order, with the numbers of those left out. */
export const shortenLog: Shortener = function* (text, maxTokens, meter) {
  const log = yield* scanLog(yield* withLineFeeds(text));
  const excerpt = new LogExcerpt(log, yield* rankLines(log, maxTokens), meter);
  return (tokens) => excerpt.draft(tokens);
};

class LogExcerpt {
  private readonly byNumber: Map<number, RankedLine>;
  private readonly costs = new Map<string, number>();

  constructor(
    private readonly log: ScannedLog,
    private readonly ranked: RankedLine[],
    private readonly meter: TokenMeter,
  ) {
    this.byNumber = new Map(ranked.map((line) => [line.number, line]));
  }

  *draft(tokens: number): Steps<string> {
    const shown = new Map<number, string>();
    const gapCost = yield* this.cost(gapMark(this.log.lineCount >> 1, this.log.lineCount));
    const lineChars = Math.max(tokens, (tokens * 5) / this.log.lineCount);
    const total =
      this.log.errors.count >= MANY_ERRORS ? `\n[${this.log.errors.count} error lines in all]` : '';
    let left = tokens - gapCost - (yield* this.cost(total));
    let misses = 0;

    for (const line of this.ranked) {
      if (line.value === 0 || misses > 20) break;
      if (shown.has(line.number)) continue;
      const bridges = [this.bridge(line, -1, shown), this.bridge(line, 1, shown)];
      const bridged = bridges.flatMap((bridge) => bridge ?? []);
      let overhead = gapCost * (bridges.filter((bridge) => !bridge).length - 1);
      const headers = this.missingHeaders(line, shown);
      if (headers.length > 0) overhead += gapCost;
      for (const { text } of [...bridged, ...headers]) overhead += yield* this.cost(text);

      const fitted = yield* this.fitLine(
        line,
        Math.max(lineChars, 1.5 * tokens * line.value),
        left - overhead,
      );
      if (!fitted) {
        misses++;
        continue;
      }
      left -= fitted.cost + overhead;
      shown.set(line.number, fitted.text);
      for (const { number, text } of [...bridged, ...headers]) shown.set(number, text);
    }
    return shown.size === 0 ? '' : render(shown, this.log) + total;
  }

  /** Without them, a line of a diff would stand under the header of another file or hunk. */
  private missingHeaders(line: RankedLine, shown: Map<number, string>): { number: number; text: string }[] {
    return this.log.diffHeaders
      .of(line.number)
      .filter(({ number }) => number !== line.number && !shown.has(number))
      .map((header) => ({ number: header.number, text: showLine(this.log, header, LINE_CHARS) }));
  }

  /** The few short lines that join `line` to one that is shown, or to an end of the log. */
  private bridge(line: RankedLine, direction: 1 | -1, shown: Map<number, string>): RankedLine[] | undefined {
    const between: RankedLine[] = [];
    let chars = 0;
    for (let number = line.number + direction; ; number += direction) {
      if (shown.has(number) || number < 1 || number > this.log.lineCount) return between;
      const next = this.byNumber.get(number);
      if (!next || next.alike || between.length >= BRIDGED_LINES) return undefined;
      chars += next.text.length;
      if (chars > BRIDGED_CHARS) return undefined;
      between.push(next);
    }
  }

  /** A long line is cut to fit `tokens`; a short one is shown whole or not at all. */
  private *fitLine(
    line: RankedLine,
    chars: number,
    tokens: number,
  ): Steps<{ text: string; cost: number } | undefined> {
    const count = line.alike ? ` [${line.alike} like this]` : '';
    for (;;) {
      const text = showLine(this.log, line, chars, line.focus) + count;
      const cost = yield* this.cost(text);
      if (cost <= tokens) return { text, cost };
      if (tokens < SMALLEST_LINE_TOKENS || line.text.length < 200 || chars < SMALLEST_LINE_TOKENS)
        return undefined;
      chars = Math.min(chars, text.length) * (tokens / cost) * 0.95;
    }
  }

  private *cost(text: string): Steps<number> {
    if (text === '') return 0;
    let cost = this.costs.get(text);
    if (cost === undefined) this.costs.set(text, (cost = (yield* this.meter.measure(`${text}\n`)).tokens));
    return cost;
  }
}

function render(shown: Map<number, string>, { lineCount, isTerminal }: ScannedLog): string {
  const lines: string[] = [];
  let next = 1;
  for (const [number, text] of [...shown].sort(([a], [b]) => a - b)) {
    if (number > next) lines.push(gapMark(next, number - 1));
    if (text !== '' || lines.at(-1) || !isTerminal) lines.push(text);
    next = number + 1;
  }
  if (next <= lineCount) lines.push(gapMark(next, lineCount));
  return lines.join('\n');
}
