import { paced, type Steps } from '../pacing.js';
import { wellFormed } from '../text.js';
import type { TokenMeter } from '../token-meter.js';
import { beginsLikeDiff, shortenDiff } from './diff.js';
import type { OutputKind, Shortener } from './excerpt.js';
import { shortenFile } from './file.js';
import { shortenJson } from './json.js';
import { shortenLog } from './log.js';
import { shortenTable } from './table.js';

const HEAD_CHARS = 2000;
const HTML_START = /^\s*(?:<\?xml[^>]*>\s*)?(?:<!--(?:(?!-->)[^])*-->\s*)*<(?:!doctype\s+html|html)[\s>]/i;

const SHORTENERS: Record<OutputKind, () => Shortener | Promise<Shortener>> = {
  log: () => shortenLog,
  json: () => shortenJson,
  diff: () => shortenDiff,
  file: () => shortenFile,
  table: () => shortenTable,
  // Its parser is loaded only by programs that meet a page.
  html: async () => (await import('./html.js')).shortenHtml,
};

/** The part of `text` that matters most, then the first of `notices` that fits, all within `maxTokens`. */
export async function shorten(
  text: string,
  { maxTokens, kind, notices = [''] }: { maxTokens: number; kind?: OutputKind; notices?: string[] },
  meter: TokenMeter,
): Promise<{ text: string; tokens: number }> {
  for (const candidate of kindsToTry(text.slice(0, HEAD_CHARS), kind)) {
    const draft = await paced((await SHORTENERS[candidate]())(text, maxTokens, meter));
    if (!draft) continue;
    for (const notice of notices) {
      const { tokens, fits } = await paced(meter.measure(notice, maxTokens));
      if (!fits) continue;
      const withNotice = function* (size: number): Steps<string> {
        return wellFormed([size > 0 && (yield* draft(size)), notice].filter(Boolean).join('\n'));
      };
      const fitted = await paced(meter.fit(maxTokens, maxTokens - tokens, withNotice));
      if (fitted) return fitted;
    }
    break;
  }
  return { text: '', tokens: 0 };
}

/** A tool of any kind may give its rows, its page or its error as JSON. */
function kindsToTry(head: string, kind: OutputKind | undefined): OutputKind[] {
  if (kind === 'log' || kind === 'file') return [kind];
  const known = kind ?? (beginsLikeDiff(head) ? 'diff' : HTML_START.test(head) ? 'html' : 'log');
  return [...new Set(['json', known, 'log'] as const)];
}
