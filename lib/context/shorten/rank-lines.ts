import type { Steps } from '../pacing.js';
import type { LineSpan } from './line-span.js';
import { linesFrom, placesOf, showLine } from './log-lines.js';
import type { ScannedLog } from './scan-log.js';
import { PASSED, shapeOf, Strength, templateOf } from './signals.js';
import { countUp, failedCommands, weighFailures, type Failure } from './weigh-failures.js';

export type RankedLine = LineSpan & Partial<Failure> & { text: string; template: string; value: number };

/** A group this large is shown by example, with its count. */
const FLOOD = 100;

/** The lines that may be worth showing in `maxTokens`, best first. Blank lines are among them, with no value. */
export function* rankLines(log: ScannedLog, maxTokens: number): Steps<RankedLine[]> {
  const lines = new Map<number, RankedLine>();
  const visit = ({ number, start, end }: LineSpan): RankedLine => {
    if (lines.has(number)) return lines.get(number)!;
    const text = showLine(log, { number, start, end }, 400);
    const line = { number, start, end, text, template: templateOf(shapeOf(text)), value: 0 };
    return lines.set(number, line).get(number)!;
  };
  // Reasons add up, but many weak ones must not outweigh a strong one.
  const lend = (line: RankedLine, value: number): number =>
    (line.value = (line.value ** 4 + value ** 4) ** 0.25);
  /** Lends `value` to the lines from `from` on. It is halved after `halfChars` characters. */
  function* spread(from: LineSpan, direction: 1 | -1, value: number, halfChars: number): Steps<void> {
    const seen = new Set<string>();
    let distance = 0;
    for (const span of linesFrom(log, from, direction)) {
      const line = visit(span);
      if (span !== from || !line.weight) lend(line, value / (1 + distance / halfChars));
      distance += 4 + line.text.length * (seen.has(line.template) ? 0.4 : 1);
      if (distance > (maxTokens * value * halfChars) / 100) return;
      seen.add(line.template);
      yield;
    }
  }

  const [firstLine, lastLine] = log.ends;
  const commands = yield* failedCommands(log, lastLine);
  for (const failure of weighFailures(log, commands).slice(0, Math.max(50, maxTokens / 20))) {
    const line = Object.assign(visit(failure), failure);
    lend(line, failure.weight);
    yield* spread(line, 1, 0.8 * failure.weight, 400);
    yield* spread(line, -1, 0.7 * failure.weight, 200);
    if (failure.weight < 0.25) continue;
    for (const place of yield* placesOf(log, line)) lend(visit(place), 0.9 * failure.weight);
  }
  for (const { last } of commands) yield* spread(last, -1, 0.6, 1500);
  if (commands.at(-1)!.last.number < log.lineCount) yield* spread(lastLine, -1, 0.15, 800);
  const hasFailure = log.groups.some(({ strength }) => strength >= Strength.failure);
  yield* spread(firstLine, 1, commands[0]!.start > 0 ? 0.1 : 0.6, hasFailure ? 30 : 1500);
  if (log.errors.first && log.errors.first.start >= commands[0]!.start) lend(visit(log.errors.first), 1);
  return yield* discountUsual([...lines.values()].sort(byValue), log);
}

const byValue = (a: RankedLine, b: RankedLine): number => b.value - a.value || a.number - b.number;

/** A line is worth less if better ones say the same or open with the same word, or if it is long. */
function* discountUsual(lines: RankedLine[], { groups, lineCount }: ScannedLog): Steps<RankedLine[]> {
  // Among this many failures, spare room is better left empty than filled with pieces of more cases.
  const isFlooded = groups.some(({ count, strength }) => count >= FLOOD && strength >= Strength.failure);
  const counts = new Map<string, number>();
  for (const line of lines) {
    yield;
    const { text, template } = line;
    const [equal, alike] = [countUp(counts, `=${text}`), countUp(counts, `~${template}`)];
    if (line.alike || (line.number === lineCount && text !== '')) continue;
    const isSpent = text === '' || equal > 3 || (isFlooded && alike > (line.weight ? 10 : 4));
    line.value *= isSpent ? 0 : (Math.min(1, 5 / alike) / equal) * (PASSED.test(text) ? 0.4 : 1);
    if (isSpent || (line.weight ?? 0) > 0.25) continue;
    const opening = countUp(counts, /[\p{L}\p{So}]+|$/u.exec(text)![0]);
    line.value *= Math.sqrt(Math.min(1, 5 / opening) * Math.min(1, 100 / text.length));
  }
  return lines.sort(byValue);
}
