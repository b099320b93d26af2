import { paced, type Steps } from '../pacing.js';
import { wellFormed } from '../text.js';
import type { TokenMeter } from '../token-meter.js';
import type { OutputKind } from './excerpt.js';
import { JsonExcerpt } from './json-excerpt.js';
import { LogExcerpt } from './log-excerpt.js';

/** The part of `text` that matters most, then the first of `notices` that fits, all within `maxTokens`. */
export function shorten(
  text: string,
  { maxTokens, notices = [''] }: { maxTokens: number; kind?: OutputKind; notices?: string[] },
  meter: TokenMeter,
): Promise<{ text: string; tokens: number }> {
  return paced(fit(text, maxTokens, notices, meter));
}

function* fit(
  text: string,
  maxTokens: number,
  notices: string[],
  meter: TokenMeter,
): Steps<{ text: string; tokens: number }> {
  const excerpt =
    (yield* JsonExcerpt.of(text, maxTokens, meter)) ?? (yield* LogExcerpt.of(text, maxTokens, meter));
  for (const notice of notices) {
    const { tokens, fits } = yield* meter.measure(notice, maxTokens);
    if (!fits) continue;
    const fitted = yield* meter.fit(maxTokens, maxTokens - tokens, function* (size) {
      return wellFormed([yield* excerpt.draft(size), notice].filter(Boolean).join('\n'));
    });
    if (fitted) return fitted;
  }
  return { text: '', tokens: 0 };
}
