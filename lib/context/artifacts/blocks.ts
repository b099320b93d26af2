import { piecesWithLineFeeds } from '../line-endings.js';
import { pause } from '../pacing.js';
import { countNewlines, safeCut } from '../text.js';

/** A place in an artifact. Both count from 1. */
export interface Position {
  line: number;
  column: number;
}

export interface Block extends Position {
  text: string;
}

export type Chunks = AsyncIterable<string> | Iterable<string>;

const BLOCK_CHARS = 16_384;

/** The position that follows `text`, which begins at `from`. */
export function after(from: Position, text: string): Position {
  const newlines = countNewlines(text);
  if (newlines === 0) return { line: from.line, column: from.column + text.length };
  return { line: from.line + newlines, column: text.length - text.lastIndexOf('\n') };
}

/**
 * An artifact from `from` on, in small blocks of whole lines.
 * A line too long for one block is split, and its parts share `overlap` characters.
 */
export async function* blocks(chunks: Chunks, from: Position, overlap = 0): AsyncGenerator<Block> {
  let position: Position = { line: 1, column: 1 };
  let pending = '';
  for await (const piece of piecesWithLineFeeds(chunks, BLOCK_CHARS)) {
    await pause();
    pending += piece;
    const lineEnd = pending.lastIndexOf('\n') + 1;
    if (lineEnd === 0 && pending.length < BLOCK_CHARS) continue;
    yield* trimmed({ ...position, text: pending.slice(0, lineEnd || undefined) }, from);
    const consumed = lineEnd || safeCut(pending, pending.length - overlap);
    position = after(position, pending.slice(0, consumed));
    pending = pending.slice(consumed);
  }
  yield* trimmed({ ...position, text: pending }, from);
}

/** What `block` holds at or after `from`, if anything. */
function trimmed(block: Block, from: Position): Block[] {
  let start = 0;
  for (let line = block.line; line < from.line; line++) {
    start = block.text.indexOf('\n', start) + 1;
    if (start === 0) return [];
  }
  if (block.line <= from.line) {
    const newline = block.text.indexOf('\n', start);
    const skipped = Math.max(0, from.column - (start === 0 ? block.column : 1));
    start = safeCut(block.text, Math.min(start + skipped, newline === -1 ? Infinity : newline));
  }
  if (start >= block.text.length) return [];
  return [{ ...after(block, block.text.slice(0, start)), text: block.text.slice(start) }];
}
