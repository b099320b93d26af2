import type { Steps } from '../pacing.js';
import { cleanLine, isTerminalOutput } from './clean-line.js';
import { DiffHeaders } from './diff-headers.js';
import { BLOCK_CHARS, HintScanner } from './hints.js';
import type { LineSpan } from './line-span.js';
import { familyOf, shapeOf, Strength, strengthOf, templateOf } from './signals.js';

export interface Occurrence extends LineSpan {
  /** Offset of the words that marked it, so that a very long line can be cut around them. */
  focus: number;
  shape: string;
}

/** Lines that report the same thing. */
export interface FailureGroup {
  strength: number;
  count: number;
  template: string;
  family: string;
  /** The first few, later ones that quote something new, and the last. */
  samples: Occurrence[];
}

export interface ScannedLog {
  text: string;
  lineCount: number;
  ends: [first: LineSpan, last: LineSpan];
  /** By number, because searching for the other end of a 100 MB line would hold the event loop. */
  longLines: Map<number, LineSpan>;
  groups: FailureGroup[];
  /** The lines that name a cause. */
  errors: { first?: LineSpan; count: number };
  /** Only then are its lines cleaned before they are shown. */
  isTerminal: boolean;
  diffHeaders: DiffHeaders;
}

const GRADED_CHARS = 400;
const GRADED_LINES = 4000;
const FIRST_SAMPLES = 4;
const MAX_SAMPLES = 12;
const GROUPS_PER_FAMILY = 60;
const GROUPS_PER_END = 400;

/** Finds and groups the lines that report a failure, in one pass. */
export function* scanLog(text: string): Steps<ScannedLog> {
  const groups = new FailureGroups();
  const longLines = new Map<number, LineSpan>();
  const diffHeaders = new DiffHeaders(text);
  let isTerminal = false;
  let first: LineSpan | undefined;
  let line: LineSpan = { number: 0, start: 0, end: -1 };
  const scanner = new HintScanner((end, hintAt) => {
    line = { number: line.number + 1, start: line.end + 1, end };
    first ??= line;
    if (hintAt !== -1) groups.add(text, line, hintAt);
    if (end - line.start > BLOCK_CHARS) longLines.set(line.number, line);
    diffHeaders.add(line);
  });
  for (let offset = 0; offset < text.length; offset += BLOCK_CHARS) {
    yield;
    scanner.scanBlock(text, offset);
    isTerminal ||= isTerminalOutput(text.slice(offset, offset + BLOCK_CHARS));
  }
  if (line.end + 1 < text.length || !first) scanner.flush(text.length);
  const summary = { lineCount: line.number, groups: groups.all(), errors: groups.errors };
  return { ...summary, text, ends: [first!, line], longLines, isTerminal, diffHeaders };
}

class FailureGroups {
  readonly errors: ScannedLog['errors'] = { count: 0 };
  private readonly byStrength = new Map<number, Map<string, FailureGroup>>();
  private readonly familySizes = new Map<string, number>();
  /** Grading is the dear part, and most lines of a large log have been seen before. */
  private readonly graded = new Map<string, { shape: string; group?: FailureGroup }>();

  add(text: string, { number, start, end }: LineSpan, focus: number): void {
    const from = Math.max(start, focus - GRADED_CHARS);
    const raw = text.slice(from, Math.min(end, focus + 4 * GRADED_CHARS));
    const key = shapeOf(raw);
    let graded = this.graded.get(key);
    if (!graded) {
      const line = cleanLine(raw);
      const shape = line === raw ? key : shapeOf(line);
      const strength = strengthOf(line, raw);
      graded = { shape, group: strength > 0 ? this.groupFor(strength, shape) : undefined };
      if (this.graded.size >= GRADED_LINES) this.graded.clear();
      this.graded.set(key, graded);
    }
    const { group, shape } = graded;
    if (!group) return;
    group.count++;
    const occurrence = { number, start, end, focus, shape };
    if (group.strength === Strength.cause && this.errors.count++ === 0) this.errors.first = occurrence;
    const { samples } = group;
    const previous = samples.length > FIRST_SAMPLES ? samples.pop() : undefined;
    const isNew =
      previous && samples.length < MAX_SAMPLES && samples.every((one) => one.shape !== previous.shape);
    if (isNew) samples.push(previous);
    samples.push(occurrence);
  }

  all(): FailureGroup[] {
    return [...this.byStrength.values()].flatMap((groups) => [...groups.values()]);
  }

  private groupFor(strength: number, shape: string): FailureGroup {
    let groups = this.byStrength.get(strength);
    if (!groups) this.byStrength.set(strength, (groups = new Map()));
    const template = templateOf(shape);
    const known = groups.get(template);
    if (known) return known;

    const family = familyOf(template);
    const rankInFamily = this.familySizes.get(family) ?? 0;
    // A family that never repeats itself exactly is still one flood, and must not push out a lone error.
    const key = rankInFamily < GROUPS_PER_FAMILY ? template : family;
    let group = groups.get(key);
    if (group) return group;
    if (groups.size >= 3 * GROUPS_PER_END) this.forgetMiddle(groups);
    this.familySizes.set(family, rankInFamily + 1);
    group = { strength, count: 0, template, family, samples: [] };
    groups.set(key, group);
    return group;
  }

  /** The first failures and the last are the ones that explain a run. */
  private forgetMiddle(groups: Map<string, FailureGroup>): void {
    for (const key of [...groups.keys()].slice(GROUPS_PER_END, -GROUPS_PER_END)) groups.delete(key);
    this.familySizes.clear();
    this.graded.clear();
  }
}
