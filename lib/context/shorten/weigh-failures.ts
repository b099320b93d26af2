import type { Steps } from '../pacing.js';
import type { LineSpan } from './line-span.js';
import { showLine } from './log-lines.js';
import type { Occurrence, ScannedLog } from './scan-log.js';
import { NONZERO_EXIT, PROMPTS } from './signals.js';

/** The output of a command: the offset of its prompt, and its last line. */
export type Command = { start: number; last: LineSpan; isNamed: boolean };
export type Failure = Occurrence & { weight: number; alike?: number };

/** A longer search would hold the event loop. */
const SEARCHED_CHARS = 2_000_000;

/** The commands whose failure the log reports by name. With none, the last few that end in an exit code or end the log. */
export function* failedCommands(log: ScannedLog, end: LineSpan): Steps<Command[]> {
  const commands: Command[] = [];
  const exits = log.groups.filter(({ template }) => NONZERO_EXIT.test(template.replaceAll('#', '1')));
  for (const last of [...exits.flatMap(({ samples }) => samples).slice(-50), end]) {
    yield;
    const above = log.text.slice(Math.max(0, last.start - SEARCHED_CHARS), last.start);
    const name = last !== end && /"([^"]{1,40})/.exec(showLine(log, last, 400))?.[1];
    const isNamed = !!name && above.includes(`$ ${name}`);
    const prompt = Math.max(...(isNamed ? [`$ ${name}`] : PROMPTS).map((mark) => above.lastIndexOf(mark)));
    commands.push({ start: prompt < 0 ? 0 : last.start - above.length + prompt, last, isNamed });
  }
  const named = commands.sort((a, b) => a.last.number - b.last.number).filter(({ isNamed }) => isNamed);
  return named.length > 0 ? named : commands.slice(-4);
}

/** The lines that report a failure, best first: in a command that failed, near its end, and unlike the others. */
export function weighFailures({ groups }: ScannedLog, commands: Command[]): Failure[] {
  const [sizes, ranks] = [new Map<string, number>(), new Map<string, number>()];
  for (const { family, count } of groups) countUp(sizes, family, count);
  const failures = groups.flatMap(({ samples, strength, family, count }) => {
    const rarity = 0.6 + 0.4 / (1 + sizes.get(family)! / 20);
    const novelty = 0.3 + 0.7 / (1 + (countUp(ranks, family) - 1) / 3);
    let repeats = 0;
    return samples.map((line, index) => {
      const next = commands.find(({ last }) => line.number <= last.number);
      const near = next ? 1 / (1 + (next.last.number - line.number) / 200) : 0;
      const outside = commands[0]!.isNamed ? 0.2 + 0.3 * near : 0.55;
      const place = next && next.start <= line.end ? (0.75 + 0.25 * near) / Math.sqrt(++repeats) : outside;
      const alike = index === 0 && count > 2 ? count : undefined;
      return { ...line, weight: strength * rarity * novelty * place, alike };
    });
  });
  return failures.sort((a, b) => b.weight - a.weight);
}

export function countUp(counts: Map<string, number>, key: string, by = 1): number {
  return counts.set(key, (counts.get(key) ?? 0) + by).get(key)!;
}
