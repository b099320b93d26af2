import { cleanLine } from './clean-line.js';
import type { LineSpan } from './line-span.js';

/** Lines of a diff, and the header lines without which they would seem to belong elsewhere. */
interface Section {
  from: number;
  to: number;
  headers: LineSpan[];
}

const HEAD_CHARS = 100;
const MAX_FILE_HEADER_LINES = 10;
const MAY_OPEN = new Set(['c', 'd', '-', '@', '\x1b']);
const COMMIT = /^commit [\da-f]{7}/;
export const FILE = /^diff -/;
export const FILE_DETAIL = /^(?:index|old|new|deleted|(?:dis)?similarity|rename|copy|Binary|---|\+\+\+) /;
export const HUNK = /^@@+ -\d+(?:,(\d+))? (?:-[\d,]+ )*\+\d+(?:,(\d+))? @@/;

/** Finds the commit, file and hunk that each line of a unified diff belongs to, wherever in a text the diff is. */
export class DiffHeaders {
  private readonly sections: Section[] = [];
  private commit: LineSpan[] = [];
  private file: LineSpan[] = [];
  /** Up to this line, `--- x` is a removed line and not the header of a file. */
  private hunkReaches = 0;

  constructor(private readonly text: string) {}

  /** Takes every line, in order. */
  add(line: LineSpan): void {
    const { number, start, end } = line;
    const inFileHeader = this.file.at(-1)?.number === number - 1 && this.file.length < MAX_FILE_HEADER_LINES;
    if (!inFileHeader && !MAY_OPEN.has(this.text[start]!)) return;
    const head = this.headOf(start, end);
    const hunk = HUNK.exec(head);
    if (hunk) {
      const [removed, added] = [Number(hunk[1] ?? 1), Number(hunk[2] ?? 1)];
      this.hunkReaches = number + Math.max(removed, added);
      // Either side may end with a note that it has no newline.
      this.sections.push({ from: number, to: number + removed + added + 2, headers: this.headers(line) });
    } else if (inFileHeader && FILE_DETAIL.test(head)) {
      this.file.push(line);
      Object.assign(this.sections.at(-1)!, { to: number, headers: this.headers() });
    } else if (FILE.test(head) || this.opensPlainFile(head, line)) {
      this.file = [line];
      this.sections.push({ from: number, to: number, headers: this.headers() });
    } else if (COMMIT.test(head)) {
      this.commit = [line];
    }
  }

  /** The header lines that must be shown with the line of this number. */
  of(number: number): LineSpan[] {
    let [low, high] = [0, this.sections.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.sections[middle]!.from <= number) low = middle + 1;
      else high = middle;
    }
    const section = this.sections[low - 1];
    return section && number <= section.to ? section.headers : [];
  }

  private headers(...hunk: LineSpan[]): LineSpan[] {
    return [...this.commit, ...this.file, ...hunk];
  }

  private opensPlainFile(head: string, { number, end }: LineSpan): boolean {
    return head.startsWith('--- ') && number > this.hunkReaches && this.headOf(end + 1).startsWith('+++ ');
  }

  private headOf(start: number, end = Infinity): string {
    const head = this.text.slice(start, Math.min(end, start + HEAD_CHARS));
    return head.startsWith('\x1b') ? cleanLine(head) : head;
  }
}
