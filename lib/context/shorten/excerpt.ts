import type { Steps } from '../pacing.js';
import type { TokenMeter } from '../token-meter.js';

export const OUTPUT_KINDS = ['log', 'json', 'diff', 'file', 'table', 'html'] as const;

/** What a tool's output is, which decides how it is shortened. */
export type OutputKind = (typeof OUTPUT_KINDS)[number];

/** Writes an excerpt of about `tokens`. The caller measures it, and asks for less if it is over. */
export type Draft = (tokens: number) => Steps<string>;

/** Reads an output of one kind, once. Gives undefined if the text is not of that kind. */
export type Shortener = (text: string, maxTokens: number, meter: TokenMeter) => Steps<Draft | undefined>;
