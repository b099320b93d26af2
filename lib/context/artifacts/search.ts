import { createContext, Script, type Context } from 'node:vm';
import { paced, pause } from '../pacing.js';
import { isTerminalOutput, storedLine, visibleText } from '../shorten/clean-line.js';
import { wellFormed } from '../text.js';
import type { TokenMeter } from '../token-meter.js';
import { blocks, type Block, type Chunks, type Position } from './blocks.js';

interface Match extends Position {
  shown: string;
}

const BLOCK_TIMEOUT_MS = 20;
/** Processor time, because a busy machine can take the processor away for a whole timeout. */
const BLOCK_CPU_MS = 100;
const SEARCH_TIMEOUT_MS = 10_000;
const OVERLAP_CHARS = 256;
const SHOWN_CHARS = 240;

// Only `vm` can interrupt a regular expression. The script is fixed: the pattern never becomes code.
let interruptible: { script: Script; context: Context } | undefined;

/** The lines that match `pattern`, with their numbers, within `maxTokens`. */
export async function search(
  chunks: Chunks,
  pattern: string,
  from: Position,
  maxTokens: number,
  meter: TokenMeter,
): Promise<string> {
  const { expression, isPlain } = compile(pattern);
  const deadline = performance.now() + SEARCH_TIMEOUT_MS;
  const matches: Match[] = [];
  let stoppedAt: Position | undefined;
  let chars = 0;
  for await (const block of blocks(chunks, from, OVERLAP_CHARS)) {
    if (chars > maxTokens * 6 || performance.now() > deadline) {
      stoppedAt = block;
      break;
    }
    const found = await withTimeout(() =>
      matchesIn(block, expression, Math.min(SHOWN_CHARS, maxTokens >> 2)),
    );
    if (!found) return '[This pattern is too slow. Use a simpler one, without nested repeats.]';
    const last = matches.at(-1);
    for (const match of found) {
      // The parts of a long line overlap.
      if (last?.line === match.line && match.column <= last.column) continue;
      matches.push(match);
      chars += match.shown.length;
    }
  }
  if (isPlain && matches.length === 0 && !stoppedAt) {
    return '[0 matches as plain text. The pattern is not a valid JavaScript regular expression.]';
  }

  const draft = (count: number): string => {
    const next = matches[count] ?? stoppedAt;
    const ending = next
      ? `[Continue with fromLine ${next.line}, fromColumn ${next.column}.]`
      : `[${count} ${count === 1 ? 'match' : 'matches'}.]`;
    return wellFormed([...matches.slice(0, count).map(({ shown }) => shown), ending].join('\n'));
  };
  return (await paced(meter.fit(maxTokens, matches.length, draft)))?.text ?? '';
}

/** Models search for `parse(` and `test[1]` as often as for real expressions, so the plain text matches too. */
function compile(pattern: string): { expression: RegExp; isPlain: boolean } {
  const plain = pattern.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
  try {
    // A leading `.*` finds the same lines, in quadratic time. `(?i)` is how other languages ignore case.
    const { source } = new RegExp(pattern.replace(/^\(\?i\)/, '').replace(/^\.\*\??(?=.)/, ''));
    return { expression: new RegExp(`${source}|${plain}`, 'gi'), isPlain: false };
  } catch {
    return { expression: new RegExp(plain, 'gi'), isPlain: true };
  }
}

function matchesIn(block: Block, expression: RegExp, shownChars: number): Match[] {
  return block.text
    .replace(/\n$/, '')
    .split('\n')
    .flatMap((raw, index) => {
      const from = { line: block.line + index, column: index === 0 ? block.column : 1 };
      return matchesInLine(storedLine(raw), from, expression, shownChars);
    });
}

/** A model may search for what an excerpt showed it, or for what is stored. */
function matchesInLine(raw: string, from: Position, expression: RegExp, shownChars: number): Match[] {
  const { line } = from;
  const stored = { text: raw, rawOffset: (offset: number) => offset };
  const visible = visibleText(raw);
  const views =
    visible.text === raw ? [stored] : isTerminalOutput(raw) ? [visible, stored] : [stored, visible];
  const view = views.find(({ text }) => text.search(expression) !== -1);
  if (!view) return [];
  const whole = view === stored ? raw : views[0]!.text;
  if (from.column === 1 && whole.length <= shownChars) return [{ ...from, shown: `${line}: ${whole}` }];

  const { text, rawOffset } = view;
  const matches: Match[] = [];
  expression.lastIndex = 0;
  for (let found = expression.exec(text); found; found = expression.exec(text)) {
    const start = Math.max(0, found.index - Math.floor(shownChars / 3));
    const end = (expression.lastIndex = start + shownChars);
    const column = from.column + rawOffset(found.index);
    const part = `${start > 0 ? '[…] ' : ''}${text.slice(start, end)}${end < text.length ? ' […]' : ''}`;
    matches.push({ line, column, shown: `${line}:${column}: ${part}` });
  }
  return matches;
}

async function withTimeout<Result>(work: () => Result): Promise<Result | undefined> {
  const { script, context } = (interruptible ??= { script: new Script('work()'), context: createContext() });
  for (let spentMs = 0; spentMs < BLOCK_CPU_MS;) {
    await pause();
    const before = process.cpuUsage();
    try {
      context.work = work;
      return script.runInContext(context, { timeout: BLOCK_TIMEOUT_MS }) as Result;
    } catch (error) {
      if ((error as { code?: string }).code !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
      spentMs += Math.max(1, process.cpuUsage(before).user / 1000);
    } finally {
      context.work = undefined;
    }
  }
  return undefined;
}
