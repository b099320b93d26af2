import { stripVTControlCharacters } from 'node:util';
import type { Steps } from '../pacing.js';
import { clip, countNewlines, headOf } from '../text.js';
import type { TokenMeter } from '../token-meter.js';
import { fitPage, gapMark, MAX_CHARS_PER_TOKEN, type Shortener } from './excerpt.js';
import { readDiff, type Diff, type Lines } from './read-diff.js';

const DIFF_START = /^\s*(?:diff -|--- .*\r?\n\+\+\+ |(?:commit|From) [\da-f]{7}|Index: )/;
const GAP_TOKENS = 10;
const MAX_MISSES = 50;

export const beginsLikeDiff = (head: string): boolean => DIFF_START.test(stripVTControlCharacters(head));

/** Every file's name with its counts, then whole hunks under their own headers. */
export const shortenDiff: Shortener = function* (text, maxTokens, meter) {
  const diff = yield* readDiff(text, maxTokens);
  if (diff.files.length === 0) return undefined;
  const { files, fileCount, added, removed } = diff;
  const title = `[${fileCount} ${fileCount === 1 ? 'file' : 'files'}, +${added} -${removed}]`;
  const names = files.map((file) => `${clip(file.name, 300)} +${file.added} -${file.removed}${file.note}`);

  return function* (tokens) {
    const list = yield* fitPage(tokens, Infinity, meter, (chars) => {
      const listed = names.filter((name) => (chars -= name.length + 1) >= 0);
      const more = fileCount - listed.length;
      return [title, ...listed, ...(more > 0 ? [`[… ${more} more files]`] : [])].join('\n');
    });
    const left = tokens - (yield* meter.measure(list)).tokens - GAP_TOKENS;
    const shown = yield* chooseHunks(text, diff, left, meter);
    return shown.size === 0 ? list : `${list}\n${render(shown, diff.lineCount)}`;
  };
};

/** Files take turns, so that one generated file cannot use up the room. */
function* chooseHunks(
  text: string,
  { hunks }: Diff,
  tokens: number,
  meter: TokenMeter,
): Steps<Map<Lines, string>> {
  const textOf = ({ start, end }: Lines): string =>
    stripVTControlCharacters(text.slice(start, Math.min(end, start + tokens * MAX_CHARS_PER_TOKEN)));
  const shown = new Map<Lines, string>();
  let [left, misses] = [tokens, 0];
  for (const { body, headers } of hunks.toSorted((a, b) => a.turn - b.turn)) {
    const parts = [...headers, body].filter((part) => !shown.has(part));
    if (parts.some(({ start, end }) => end - start > left * MAX_CHARS_PER_TOKEN)) continue;
    const { tokens: cost, fits } = yield* meter.measure(parts.map(textOf).join('\n'), left - GAP_TOKENS);
    if (!fits && ++misses > MAX_MISSES) break;
    if (!fits) continue;
    left -= cost + GAP_TOKENS;
    for (const part of parts) shown.set(part, textOf(part));
  }
  if (shown.size > 0 || !hunks[0] || tokens <= 0) return shown;

  // No hunk fits, as in a large new file. The start of one says more than nothing.
  const { body, headers } = hunks[0];
  const above = headers.map((header) => `${textOf(header)}\n`).join('');
  const page = yield* fitPage(tokens, Infinity, meter, (chars) => above + headOf(textOf(body), chars));
  const start = page.slice(above.length, page.lastIndexOf('\n'));
  if (!start.includes('\n')) return shown;
  for (const header of headers) shown.set(header, textOf(header));
  return shown.set(body, start);
}

function render(shown: Map<Lines, string>, lineCount: number): string {
  const parts: string[] = [];
  let next = 1;
  for (const [{ number }, text] of [...shown].sort(([a], [b]) => a.number - b.number)) {
    if (number > next) parts.push(gapMark(next, number - 1));
    parts.push(text);
    next = number + countNewlines(text) + 1;
  }
  if (next <= lineCount) parts.push(gapMark(next, lineCount));
  return parts.join('\n');
}
