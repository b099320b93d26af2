import { withLineFeeds } from '../line-endings.js';
import { clip } from '../text.js';
import { fitPage, MAX_CHARS_PER_TOKEN, type Shortener } from './excerpt.js';
import { eachLine, type LineSpan } from './line-span.js';

const READ_CHARS = 65_536;
/** A blank line, a rule such as `|---|` or `+===+`, or the count that a database's shell prints. */
const NO_ROW = /^\s*$|^(?=.*[-=─═]{3})[\s|+:=\u2500-\u257F-]+$|^\(\d+ rows?\)|^\d+ rows? in set/;
const OPENS_FIELD = /(?:^\uFEFF?|[,;\t|])"/;

/** The heading, the first rows and the total. */
export const shortenTable: Shortener = function* (stored, maxTokens, meter) {
  const text = yield* withLineFeeds(stored);
  /** The last line of the heading, and of each row that may be shown. */
  const ends: LineSpan[] = [];
  let total = -1;
  let inQuotes = false;
  yield* eachLine(text, (span) => {
    const line = text.slice(span.start, Math.min(span.end, span.start + READ_CHARS));
    if (!inQuotes && NO_ROW.test(line)) return;
    if (!inQuotes) total++;
    // A quoted field of CSV may hold line breaks. A quote inside a field, as in `5" nail`, opens nothing.
    if ((inQuotes || OPENS_FIELD.test(line)) && line.split('"').length % 2 === 0) inQuotes = !inQuotes;
    if (!inQuotes && span.end <= maxTokens * MAX_CHARS_PER_TOKEN) ends.push(span);
  });
  if (total < 0) return undefined;

  return (tokens) =>
    fitPage(tokens, text.length, meter, (chars) => {
      const whole = ends.filter(({ end }) => end <= chars);
      const shown = Math.max(0, whole.length - 1);
      const last = whole.at(-1);
      // Part of a row shows more of the table than none.
      const page = shown > 0 ? text.slice(0, last!.end) : clip(text, chars);
      return `${page}\n[… ${total - shown} more rows, ${total} in total. Continue with fromLine ${(last?.number ?? 0) + 1}.]`;
    });
};
