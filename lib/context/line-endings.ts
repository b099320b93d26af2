import type { Steps } from './pacing.js';
import { countNewlines, slices } from './text.js';

/** How much of a text decides its line ending. Excerpts and the artifact tools must number lines alike. */
const HEAD_CHARS = 16_384;
const LONE_CR = /\r(?!\n)/g;

/** On a terminal a lone CR redraws the line instead. */
function endsLinesInCr(text: string): boolean {
  const head = text.slice(0, HEAD_CHARS);
  return !head.includes('\x1b') && (head.match(LONE_CR)?.length ?? 0) > countNewlines(head);
}

/** Gives a function that turns the lone CRs of consecutive pieces into line feeds. */
function crToLf(): (piece: string) => string {
  let followsCr = false;
  return (piece) => {
    const rest = followsCr && piece.startsWith('\n') ? piece.slice(1) : piece;
    followsCr = piece.endsWith('\r');
    return rest.replace(/\r\n?/g, '\n');
  };
}

/** `text`, with line feeds if its lines end in CR. */
export function* withLineFeeds(text: string): Steps<string> {
  if (!endsLinesInCr(text)) return text;
  const convert = crToLf();
  const pieces: string[] = [];
  for (const piece of slices(text, HEAD_CHARS)) {
    yield;
    pieces.push(convert(piece));
  }
  return pieces.join('');
}

/** The same for a text that comes in chunks. It gives pieces of at most `length` characters. */
export async function* piecesWithLineFeeds(
  chunks: AsyncIterable<string> | Iterable<string>,
  length: number,
): AsyncGenerator<string> {
  let head = '';
  let convert: ((piece: string) => string) | undefined;
  function* pieces(text: string): Generator<string> {
    convert ??= endsLinesInCr(text) ? crToLf() : (piece) => piece;
    for (const piece of slices(text, length)) yield convert(piece);
  }
  for await (const chunk of chunks) {
    if (convert) yield* pieces(chunk);
    else if ((head += chunk).length >= HEAD_CHARS) yield* pieces(head);
  }
  if (!convert) yield* pieces(head);
}
