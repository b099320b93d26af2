import type { Steps } from '../pacing.js';
import type { TokenMeter } from '../token-meter.js';

export const OUTPUT_KINDS = ['log', 'json', 'diff', 'file', 'table', 'html'] as const;

/** What a tool's output is, which decides how it is shortened. */
export type OutputKind = (typeof OUTPUT_KINDS)[number];

/** Writes an excerpt of about `tokens`. The caller measures it, and asks for less if it is over. */
export type Draft = (tokens: number) => Steps<string>;

/** Reads an output of one kind, once. Gives undefined if the text is not of that kind. */
export type Shortener = (text: string, maxTokens: number, meter: TokenMeter) => Steps<Draft | undefined>;

/** Stands for lines that are left out. Their numbers are those of the artifact. */
export function gapMark(from: number, to: number): string {
  return from === to ? `[… line ${from}]` : `[… lines ${from}-${to}]`;
}

/** Few texts have more characters to a token, so a draft starts from this many. */
export const MAX_CHARS_PER_TOKEN = 8;

/** The longest of `page(chars)` that is within `tokens`, or nothing. */
export function* fitPage(
  tokens: number,
  available: number,
  meter: TokenMeter,
  page: (chars: number) => string,
): Steps<string> {
  return (yield* meter.fit(tokens, Math.min(available, tokens * MAX_CHARS_PER_TOKEN), page))?.text ?? '';
}
