import type { Steps } from '../pacing.js';
import { cleanLine, storedLine } from './clean-line.js';
import { FILE, FILE_DETAIL, HUNK } from './diff-headers.js';
import { eachLine, type LineSpan } from './line-span.js';

/** Consecutive lines, with the number of the first. */
export type Lines = LineSpan;

interface ChangedFile {
  name: string;
  added: number;
  removed: number;
  note: string;
  hunks: number;
}

/** Only as many files and hunks are listed as could be shown. The counts are of them all. */
export interface Diff {
  files: ChangedFile[];
  /** `turn` is how many hunks of the same file come before it. */
  hunks: { body: Lines; headers: Lines[]; turn: number }[];
  fileCount: number;
  added: number;
  removed: number;
  lineCount: number;
}

const HEAD_CHARS = 1000;
const COMMIT = /^(?:commit|From) [\da-f]{7}/;
/** Enough for the author, the date and the subject. */
const COMMIT_LINES = 5;
const NOTES = Object.entries({
  'new file': ' (new)',
  deleted: ' (deleted)',
  rename: ' (renamed)',
  Binary: ' (binary)',
});

/** Reads a unified diff, or a log of commits with their diffs. */
export function* readDiff(text: string, maxListed: number): Steps<Diff> {
  const diff: Diff = { files: [], hunks: [], fileCount: 0, added: 0, removed: 0, lineCount: 0 };
  const byName = new Map<string, ChangedFile>();
  let commit: Lines | undefined;
  /** The header that is being read, until its file's name is certain. */
  let opened: { name: string; note: string; hasOldName: boolean } | undefined;
  let header: Lines | undefined;
  let file: ChangedFile | undefined;
  let body: Lines | undefined;
  let [oldLeft, newLeft] = [0, 0];

  function endHeader(): void {
    if (!opened) return;
    file = byName.get(opened.name);
    if (!file) {
      file = { name: opened.name, note: opened.note, added: 0, removed: 0, hunks: 0 };
      if (diff.fileCount++ < maxListed) byName.set(file.name, file);
    }
    opened = undefined;
  }

  diff.lineCount = yield* eachLine(text, (span) => {
    const raw = text.slice(span.start, Math.min(span.end, span.start + HEAD_CHARS));
    const line = raw.startsWith('\x1b') ? cleanLine(raw) : storedLine(raw);
    const mark = line[0] ?? ' ';
    // Within a hunk's counts, `--- x` is a removed line and not the header of a file.
    if (body && (mark === '\\' || ((oldLeft > 0 || newLeft > 0) && ' +-'.includes(mark)))) {
      body.end = span.end;
      if (mark === ' ' || mark === '-') oldLeft--;
      if (mark === ' ' || mark === '+') newLeft--;
      if (mark === '+') for (const counts of [diff, file!]) counts.added++;
      if (mark === '-') for (const counts of [diff, file!]) counts.removed++;
      return;
    }
    body = undefined;
    const isOldName = line.startsWith('--- ');
    if (FILE.test(line) || (isOldName && opened?.hasOldName !== false)) {
      endHeader();
      header = { ...span };
      opened = { name: nameIn(line), note: '', hasOldName: isOldName };
    } else if (opened && FILE_DETAIL.test(line)) {
      header!.end = span.end;
      opened.hasOldName ||= isOldName;
      opened.note ||= NOTES.find(([start]) => line.startsWith(start))?.[1] ?? '';
      if (/^(?:--- |\+\+\+ |rename to )(?!\/dev\/null)/.test(line)) opened.name = nameIn(line);
    } else {
      endHeader();
      const hunk = file && HUNK.exec(line);
      if (hunk) {
        [body, oldLeft, newLeft] = [{ ...span }, Number(hunk[1] ?? 1), Number(hunk[2] ?? 1)];
        const turn = file!.hunks++;
        const isListed = diff.hunks.length < (turn === 0 ? 2 : 1) * maxListed;
        if (isListed) diff.hunks.push({ body, headers: commit ? [commit, header!] : [header!], turn });
      } else if (COMMIT.test(line)) [commit, file] = [{ ...span }, undefined];
      else if (commit && !file && span.number < commit.number + COMMIT_LINES) commit.end = span.end;
    }
  });
  endHeader();
  return { ...diff, files: [...byName.values()] };
}

/** The path in `diff --git a/x b/x`, `+++ b/x` or `rename to x`, without a date after it. */
function nameIn(line: string): string {
  if (line.startsWith('rename to ')) return line.slice('rename to '.length);
  const path = /^diff .* ("?b\/.*)/.exec(line)?.[1] ?? line.replace(/^\S+(?: -\S+)* /, '');
  return path.replace(/\t.*/, '').replace(/^("?)[ab]\//, '$1');
}
