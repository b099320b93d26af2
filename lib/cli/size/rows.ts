import { createInterface } from 'node:readline';
import { PassThrough } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { parse as parseStream, type Options, type Parser } from 'csv-parse';
import { parse } from 'csv-parse/sync';
import { parseLine, unwrap, type LogRecord } from './line-formats.js';

/** Takes a line that is not blank: its record, what is wrong with it, or undefined for other output. */
export type OnRow = (row: LogRecord | string | undefined, line: number) => void;
type Text = Iterable<string> | AsyncIterable<string>;

interface Header {
  names: string[];
  delimiter: string;
  line: number;
}

const LONGEST_LINE = 1_000_000;
const HEADER_WITHIN_LINES = 50;
const CSV: Options = {
  record_delimiter: ['\r\n', '\n', '\r'],
  relax_quotes: true,
  relax_column_count: true,
  ltrim: true,
  max_record_size: LONGEST_LINE,
};

/** The line, and the delimiter, that give the most columns with known names. Exports often have a title above. */
export function findHeader(lines: string[], isKnown: (name: string) => boolean): Header | undefined {
  let best: Header | undefined;
  let bestScore = 0;
  for (const [at, text] of lines.slice(0, HEADER_WITHIN_LINES).entries()) {
    if (parseLine(text.trim())) break;
    // A torn line of JSON is no header, whatever names it holds.
    if (text.includes('":')) continue;
    for (const delimiter of [',', ';', '\t', '|']) {
      const names = cellsOf(text, delimiter);
      // With no known names, the widest line is taken, so that the error can list the columns.
      const score = new Set(names.filter(isKnown)).size + 1 - 1 / new Set(names).size;
      if (names.length < 2 || score <= bestScore) continue;
      best = { names, delimiter, line: at + 1 };
      bestScore = score;
    }
  }
  // What an application prints as it starts has commas too.
  return bestScore < 1 && lines.some((text) => parseLine(text.trim())) ? undefined : best;
}

function cellsOf(line: string, delimiter: string): string[] {
  try {
    return (parse(line, { ...CSV, delimiter })[0] ?? []).map((cell) => cell.trim());
  } catch {
    return [];
  }
}

/** Reads the text below a header. Rows are numbered as in a spreadsheet. */
export function readCsv(text: Text, { names, delimiter, line }: Header, onRow: OnRow): Promise<void> {
  function onCells(cells: string[]): void {
    line++;
    const filled = cells.findLastIndex((cell) => cell.trim() !== '') + 1;
    if (filled === 0 || cells.every((cell, at) => cell.trim() === names[at])) return;
    const record: LogRecord = {};
    // Of two columns with one name, the first counts.
    for (let at = 0; at < names.length; at++) record[names[at]!] ??= cells[at];
    // A delimiter that should have been quoted pushes some cells into the wrong columns.
    onRow(filled > names.length ? 'it has more cells than the header' : unwrap(record), line);
  }
  return pipeline(text, parseStream({ ...CSV, delimiter }), async (parser) => {
    // Takes all that is ready, rather than await each row.
    for await (const first of parser)
      for (let cells = first; cells; cells = (parser as Parser).read()) onCells(cells as string[]);
  });
}

/** Reads JSON Lines or a text format. */
export async function readLines(text: Text, onRow: OnRow): Promise<void> {
  let line = 0;
  let unfinished = 0;
  const reader = createInterface({ input: new PassThrough(), crlfDelay: Infinity }).on(
    'line',
    (untrimmed) => {
      const trimmed = untrimmed.trim();
      line++;
      unfinished = 0;
      if (trimmed)
        onRow(parseLine(trimmed) ?? (trimmed.startsWith('{"') ? 'it is not valid JSON' : undefined), line);
    },
  );
  // Not piped, so that an error in `onRow` comes out here.
  for await (const piece of text) {
    unfinished += piece.length;
    reader.write(piece);
    if (unfinished > LONGEST_LINE)
      throw new Error('A line has over a million characters. A log has one request on each line.');
  }
  reader.write('\n');
}
