import { withLineFeeds } from '../line-endings.js';
import { countNewlines, headOf } from '../text.js';
import { fitPage, type Shortener } from './excerpt.js';
import { eachLine } from './line-span.js';

/** One unbroken first page, and where to go on. */
export const shortenFile: Shortener = function* (stored, _maxTokens, meter) {
  const text = yield* withLineFeeds(stored);
  const total = yield* eachLine(text, () => {});
  return (tokens) =>
    fitPage(tokens, text.length, meter, (chars) => {
      const page = headOf(text, chars);
      const line = countNewlines(page) + 1;
      const column = page.length - page.lastIndexOf('\n');
      return column === 1
        ? `${page}[Lines 1-${line - 1} of ${total}. Continue with fromLine ${line}.]`
        : `${page}\n[Lines 1-${line} of ${total}. Continue with fromLine ${line}, fromColumn ${column}.]`;
    });
};
