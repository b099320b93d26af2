import { BulkheadConfigError } from '../core/model/config-error.js';
import { describeValue } from '../core/util/describe-value.js';
import type { Steps } from './pacing.js';
import { detached, safeCut } from './text.js';

/** Counts the tokens of a text, synchronously. */
export type CountTokens = (text: string) => number;

export interface Measure {
  /** Estimated from samples when the text is far over the limit. */
  tokens: number;
  fits: boolean;
}

const PIECE_CHARS = 2048;
const SHORTEST_PIECE_CHARS = 768;
const WHOLE_CHARS = 4096;
const SAMPLES = 16;
const SAMPLE_CHARS = 384;
/** Allowed for at each cut that may have changed the count. */
const CUT_MARGIN_TOKENS = 4;
/** No o200k_base token spans the end of this match, so the counts on its two sides add up exactly. */
export const TOKEN_BREAK =
  /[^\s\u0085](?= )|[A-Za-z0-9](?=[\n!-&(-/:-@])|[ぁ-ゖァ-ヺ一-龥](?=[，。、])|\n(?=[ \t]{0,40}[^\s\u0085/])/;

/** Counts tokens in small pieces, and stops soon after a limit, because tokenizers are slow and synchronous. */
export class TokenMeter {
  constructor(
    private readonly countTokens: CountTokens,
    private readonly isO200k: boolean,
  ) {}

  *measure(text: string, limit = Infinity): Steps<Measure> {
    let tokens = 0;
    if (text.length > PIECE_CHARS) {
      let margin = 0;
      for (let start = 0; start < text.length;) {
        yield;
        const { end, exact } = pieceAt(text, start);
        tokens += this.count(text.slice(start, end));
        if (!this.isO200k) margin += 2 * CUT_MARGIN_TOKENS;
        else if (!exact) margin += CUT_MARGIN_TOKENS;
        if (tokens - margin > (this.isO200k ? limit : 2 * limit)) {
          return { tokens: tokens + (yield* this.estimate(text.slice(end))), fits: false };
        }
        start = end;
      }
      // One unbroken run of 100,000 characters would hold the tokenizer for half a second.
      if (this.isO200k && (margin === 0 || text.length > WHOLE_CHARS)) {
        return { tokens, fits: tokens + margin <= limit };
      }
    }
    yield;
    tokens = this.count(text);
    return { tokens, fits: tokens <= limit };
  }

  /**
   * The first of `draft(size)`, for ever smaller sizes, that is within `limit` tokens.
   * Gives undefined when not even `draft(0)` is.
   */
  *fit(
    limit: number,
    size: number,
    draft: (size: number) => Steps<string> | string,
  ): Steps<{ text: string; tokens: number } | undefined> {
    for (let attempt = 0; ; attempt++) {
      const drafted = draft(size);
      const text = typeof drafted === 'string' ? drafted : yield* drafted;
      const { tokens, fits } = yield* this.measure(text, limit);
      if (fits) return { text, tokens };
      if (size <= 0) return undefined;
      // Ever larger steps, so that a draft which barely shrinks with its size still ends soon.
      size = Math.max(0, Math.floor(size * Math.min(1, limit / tokens) * (1 - 0.005 * 2 ** attempt)));
    }
  }

  private *estimate(text: string): Steps<number> {
    const stride = Math.max(SAMPLE_CHARS, Math.ceil(text.length / SAMPLES));
    let tokens = 0;
    for (let start = 0; start < text.length; start += stride) {
      yield;
      const sample = text.slice(start, start + SAMPLE_CHARS);
      tokens += (this.count(sample) * Math.min(stride, text.length - start)) / sample.length;
    }
    return Math.round(tokens);
  }

  private count(text: string): number {
    // Tokenizers cache parts of what they see.
    const tokens = this.countTokens(detached(text));
    if (Number.isFinite(tokens) && tokens >= 0) return tokens;
    throw new BulkheadConfigError(
      `countTokens must return a number of 0 or more, synchronously, but returned ${describeValue(tokens)}.`,
    );
  }
}

function pieceAt(text: string, start: number): { end: number; exact: boolean } {
  const latest = start + PIECE_CHARS;
  if (latest >= text.length) return { end: text.length, exact: true };
  const earliest = start + SHORTEST_PIECE_CHARS;
  const found = text.slice(earliest, latest).search(TOKEN_BREAK);
  return found === -1
    ? { end: safeCut(text, latest), exact: false }
    : { end: earliest + found + 1, exact: true };
}
