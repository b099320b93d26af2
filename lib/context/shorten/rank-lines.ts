import type { Steps } from '../pacing.js';
import type { LineSpan } from './line-span.js';
import { firstLine, lastLine, neighbour, showLine } from './log-lines.js';
import type { FailureGroup, Occurrence, ScannedLog } from './scan-log.js';
import { endsFailedCommand, endsPassedCommand, shapeOf, Strength, templateOf } from './signals.js';

export interface RankedLine extends LineSpan {
  text: string;
  template: string;
  value: number;
  focus?: number;
  /** On the line that stands for a group: how many lines the group has. */
  alike?: number;
}

/** How a line lends value to those beside it: `share` of its own, halved after `halfChars` characters. */
interface Spread {
  direction: 1 | -1;
  share: number;
  halfChars: number;
}

const BELOW_FAILURE: Spread = { direction: 1, share: 0.8, halfChars: 400 };
const ABOVE_FAILURE: Spread = { direction: -1, share: 0.5, halfChars: 150 };
const ABOVE_EXIT: Spread = { direction: -1, share: 0.7, halfChars: 1000 };
const TAIL: Spread = { direction: -1, share: 0.5, halfChars: 800 };
const HEAD: Spread = { direction: 1, share: 0.35, halfChars: 80 };
const HEAD_WITHOUT_FAILURE: Spread = { ...TAIL, direction: 1 };

/** A group this large is shown by example, with its count. */
const FLOOD = 20;
const RANKED_CHARS = 400;
const CHARS_PER_TOKEN = 5;

/** The lines that may be worth showing in `maxTokens`, best first. Blank lines are among them, with no value. */
export function* rankLines(log: ScannedLog, maxTokens: number): Steps<RankedLine[]> {
  const lines = new Map<number, RankedLine>();
  const reach = maxTokens * CHARS_PER_TOKEN;
  const failures = log.groups.filter((group) => group.strength >= Strength.failure);
  const isFlooded = failures.some(({ count }) => count >= FLOOD);
  const counted = new Set(
    failures
      .filter(({ count }) => isFlooded && count > 2)
      .map(({ samples }) => templateOf(samples[0]!.shape)),
  );

  const visit = (span: LineSpan): RankedLine => {
    let line = lines.get(span.number);
    if (!line) {
      const { number, start, end } = span;
      const text = showLine(log, span, RANKED_CHARS);
      line = { number, start, end, text, template: templateOf(shapeOf(text)), value: 0 };
      lines.set(number, line);
    }
    return line;
  };

  function* spread(from: LineSpan | undefined, weight: number, how: Spread, maxChars: number): Steps<void> {
    const seen = new Set<string>();
    let distance = 0;
    // A stack trace or an excerpt of source hangs below its error, indented.
    let inBlock = how === BELOW_FAILURE;
    let ownIndent = -Infinity;
    let inFlood = false;
    for (let span = from; span && distance < maxChars; span = neighbour(log, span, how.direction)) {
      const line = visit(span);
      const isRepeat = seen.has(line.template);
      seen.add(line.template);
      if (counted.has(line.template)) {
        // A failure's title is above it and further left, its details below and further right. Any other counted
        // line begins another case, and spare room is better left empty than filled with pieces of those.
        const indent = how.direction * line.text.search(/\S/);
        inFlood ||= indent <= ownIndent;
        if (inFlood && how !== TAIL && how !== ABOVE_EXIT) return;
        ownIndent = indent;
      }
      if (!inFlood || !(isRepeat || counted.has(line.template)))
        line.value = Math.max(line.value, (weight * how.share) / (1 + distance / how.halfChars));
      if (span === from) continue;
      if (how === ABOVE_EXIT && endsPassedCommand(line.text)) return;
      inBlock &&= !/^[A-Za-z$]/.test(line.text);
      // Repeats are passed over cheaply, to reach what lies behind a wall of them.
      distance += 4 + line.text.length * (isRepeat ? 0.2 : 1) * (inBlock ? 0.4 : 1);
      yield;
    }
  }

  const seeds = log.groups
    .flatMap((group) => seedsOf(group, log, isFlooded))
    .sort((a, b) => b.weight - a.weight);
  for (const { occurrence, weight, alike } of seeds.slice(0, Math.max(50, maxTokens / 20))) {
    const line = visit(occurrence);
    Object.assign(line, { value: Math.max(line.value, weight), focus: occurrence.focus, alike });
    const above = endsFailedCommand(line.text) ? ABOVE_EXIT : ABOVE_FAILURE;
    for (const how of [BELOW_FAILURE, above]) {
      const maxChars = Math.min(reach, how.halfChars * 8 * weight);
      yield* spread(line, weight, how, maxChars);
    }
  }
  yield* spread(lastLine(log), 1, TAIL, reach);
  yield* spread(firstLine(log), 1, failures.length > 0 ? HEAD : HEAD_WITHOUT_FAILURE, reach);

  return yield* discountRepeats([...lines.values()]);
}

interface Seed {
  occurrence: Occurrence;
  weight: number;
  alike: number | undefined;
}

function seedsOf(group: FailureGroup, log: ScannedLog, isFlooded: boolean): Seed[] {
  const { samples, last, count, strength, rankInFamily } = group;
  const occurrences = !last || samples.includes(last) ? samples : [...samples, last];
  // The hundredth distinct cause is still worth a line. The hundredth title of a failed test is not.
  const floor = strength === Strength.cause ? 0.6 : 0.2;
  const novelty = floor + (1 - floor) / (1 + rankInFamily / 6);
  // A run stops soon after what broke it, while it survived the errors long before.
  const lateness = (line: LineSpan): number => 0.6 + 0.4 / (1 + (log.lineCount - line.number) / 200);
  return occurrences.flatMap((occurrence, index) => {
    const quotesNew = occurrences.findIndex(({ shape }) => shape === occurrence.shape) === index;
    if (isFlooded && count > 2 && !quotesNew) return [];
    const repeat = index === 0 ? 1 : quotesNew ? 0.9 - index / 30 : occurrence === last ? 0.7 : 0.5;
    const alike = index === 0 && count > 2 ? count : undefined;
    return { occurrence, weight: strength * novelty * lateness(occurrence) * repeat, alike };
  });
}

function* discountRepeats(lines: RankedLine[]): Steps<RankedLine[]> {
  const byValue = (a: RankedLine, b: RankedLine): number => b.value - a.value || a.number - b.number;
  const templates = new Map<string, number>();
  const texts = new Map<string, number>();
  for (const line of lines.sort(byValue)) {
    yield;
    const sameTemplate = countUp(templates, line.template);
    const sameText = countUp(texts, line.text);
    if (line.alike) continue;
    line.value *= line.text === '' || sameText > 3 ? 0 : Math.min(1, 5 / sameTemplate);
  }
  return lines.sort(byValue);
}

function countUp(counts: Map<string, number>, key: string): number {
  const count = (counts.get(key) ?? 0) + 1;
  counts.set(key, count);
  return count;
}
