import { paced } from '../pacing.js';
import { headOf, wellFormed } from '../text.js';
import type { TokenMeter } from '../token-meter.js';
import { after, blocks, type Chunks, type Position } from './blocks.js';

const CHARS_PER_TOKEN = 6;

/** The saved text from `from` to the end of `toLine`, or as much as fits, and then where to go on. */
export async function readPage(
  chunks: Chunks,
  from: Position,
  toLine: number,
  maxTokens: number,
  meter: TokenMeter,
): Promise<string> {
  const maxChars = maxTokens * CHARS_PER_TOKEN;
  let start: Position | undefined;
  let text = '';
  for await (const block of blocks(chunks, from)) {
    start ??= block;
    text += block.text;
    if (text.length > maxChars || block.line > toLine) break;
  }
  if (!start) return `[The artifact ends before line ${from.line}, column ${from.column}.]`;

  const { line, column } = start;
  const wanted = text.split('\n', toLine - line + 1 > text.length ? undefined : toLine - line + 1).join('\n');
  const draft = (chars: number): string => {
    const isWhole = chars >= wanted.length;
    const shown = headOf(wanted, chars);
    const next = after({ line, column }, shown);
    const lines = `Lines ${line}-${shown.endsWith('\n') ? next.line - 1 : next.line}`;
    const resume = `fromLine ${next.line}${next.column > 1 ? `, fromColumn ${next.column}` : ''}`;
    const ending = !isWhole
      ? ` Continue with ${resume}.`
      : wanted.length >= text.length
        ? ' End of artifact.'
        : '';
    return wellFormed(`${shown}\n[${lines}.${ending}]`);
  };
  return (await paced(meter.fit(maxTokens, Math.min(maxChars, wanted.length), draft)))?.text ?? '';
}
