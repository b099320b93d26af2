import { Parser } from 'htmlparser2';
import { clip, headOf, slices } from '../text.js';
import { fitPage, MAX_CHARS_PER_TOKEN, type Shortener } from './excerpt.js';

const UNREAD = /^(?:script|style|template|svg|nav)$/;
const HEADING = /^(?:h[1-6]|title)$/;
const BLOCK =
  /^(?:address|article|aside|blockquote|body|br|caption|d[dlt]|details|div|figcaption|footer|form|h[1-6r]|header|li|main|[ou]l|option|p|pre|section|summary|table|title|tr)$/;
/** The parser's time for each tag grows with its depth. */
const MAX_DEPTH = 512;
const HEADING_CHARS = 200;
const PIECE_CHARS = 4096;

/** A page's title and text, and then the headings of the text that did not fit. */
export const shortenHtml: Shortener = function* (html, maxTokens, meter) {
  const page = new PageText(maxTokens * MAX_CHARS_PER_TOKEN);
  const parser = new Parser(page);
  for (const piece of slices(html, PIECE_CHARS)) {
    yield;
    if (page.depth > MAX_DEPTH) break;
    parser.write(piece);
  }
  const isWhole = page.depth <= MAX_DEPTH;
  parser.end();
  page.endLine();
  const { text, headings, headingCount } = page;
  if (text === '') return undefined;

  return (tokens) =>
    fitPage(tokens, Infinity, meter, (chars) => {
      if (isWhole && !page.isFull && chars >= text.length) return text.trimEnd();
      const allChars = headings.reduce((sum, { line }) => sum + line.length + 1, 0);
      const shown = headOf(text, chars - Math.min(chars >> 1, allChars));
      const later = headings.filter(({ at }) => at >= shown.length);
      let room = chars - shown.length;
      const listed = later.filter(({ line }) => (room -= line.length + 1) >= 0).map(({ line }) => line);
      const more = headingCount - headings.length + later.length - listed.length;
      return [
        shown.trimEnd(),
        '[… more text]',
        ...listed,
        ...(more > 0 ? [`[… ${more} more headings]`] : []),
      ].join('\n');
    });
};

/** Collects what a reader sees, a line for each block. Text and headings each stop at `maxChars`. */
class PageText {
  text = '';
  readonly headings: { at: number; line: string }[] = [];
  headingCount = 0;
  depth = 0;
  isFull = false;
  private line = '';
  private heading: string | undefined;
  private unreadAt = Infinity;
  private inPre = false;

  constructor(private readonly maxChars: number) {}

  onopentag(name: string, attributes: Record<string, string>): void {
    if (++this.depth > this.unreadAt) return;
    if (UNREAD.test(name) || 'hidden' in attributes) this.unreadAt = this.depth;
    else if (BLOCK.test(name) && this.heading === undefined) this.endLine();
    else if (name === 'br') this.ontext(' ');
    else if ((name === 'td' || name === 'th') && this.line.trim() !== '') this.ontext(' | ');
    if (this.depth === this.unreadAt) return;
    if (HEADING.test(name)) this.heading = name;
    this.inPre ||= name === 'pre';
  }

  onclosetag(name: string): void {
    if (this.depth === this.unreadAt) this.unreadAt = Infinity;
    else if (this.depth < this.unreadAt && (this.heading ? HEADING : BLOCK).test(name)) this.endLine();
    this.inPre &&= name !== 'pre';
    this.depth--;
  }

  ontext(text: string): void {
    if (this.depth >= this.unreadAt || (this.isFull && !this.heading)) return;
    if (this.line.length <= this.maxChars) this.line += this.inPre ? text : text.replace(/\s+/g, ' ');
  }

  endLine(): void {
    const { heading } = this;
    let line = this.inPre ? this.line.trimEnd() : this.line.replace(/ +/g, ' ').trim();
    [this.line, this.heading] = ['', undefined];
    if (line === '') return;
    if (heading) {
      line = `${heading === 'title' ? 'Title:' : '#'.repeat(Number(heading[1]))} ${clip(line, HEADING_CHARS)}`;
      if (this.headingCount++ < this.maxChars / 16) this.headings.push({ at: this.text.length, line });
    }
    if (!this.isFull) this.text += `${line}\n`;
    this.isFull = this.text.length > this.maxChars;
  }
}
