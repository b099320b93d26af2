import { getSystemErrorMap } from 'node:util';
import { describeValue } from '../../core/util/describe-value.js';
import { checkIsText } from '../input.js';
import { counted } from '../text.js';
import { isKnownColumn } from './columns.js';
import { Layout, type Call, type ColumnChoices } from './layout.js';
import type { LogRecord } from './line-formats.js';
import { readText } from './log-text.js';
import { findHeader, readCsv, readLines, type OnRow } from './rows.js';

const SAMPLE_LINES = 5000;
/** A log may have a torn line or two. More than this share means that it is being misread. */
const MOST_UNREADABLE = 0.05;
const FORMATS =
  'It must be CSV with a header, JSON Lines, or a log of morgan, nginx, Envoy or an AWS load balancer.';

type OnCall = (call: Call) => void;
type ReadRows = (onRow: OnRow) => Promise<void>;

/** Passes each request of a log to `onCall`. Returns notes on how the log was read, and what was passed over. */
export async function readAccessLog(file: string, choices: ColumnChoices, onCall: OnCall): Promise<string[]> {
  const name = file === '-' ? 'Standard input' : describeValue(file);
  try {
    const { layout, readRows } = await open(file, choices);
    const notes = await readCalls(layout, readRows, onCall);
    return [layout.description, ...notes.map((note) => `${name}: ${note}`)];
  } catch (cause) {
    throw new Error(`${name}: ${explain(cause as NodeJS.ErrnoException)}`, { cause });
  }
}

/** Tells a log's format and layout from its first lines. */
async function open(file: string, choices: ColumnChoices): Promise<{ layout: Layout; readRows: ReadRows }> {
  const [pieces, whole] = await readText(file);
  const head = pieces.join('');
  checkIsText(head);
  if (head.trim() === '') throw new Error('It is empty.');
  if (/^\s*(\[\s*[[{\]]|\{\s*[\r\n])/.test(head))
    throw new Error(
      "It is one JSON document, not JSON Lines. Put each request on a line, as jq -c '.[]' does.",
    );

  const lines = head.split(/(?<=\n|\r(?!\n))/, SAMPLE_LINES);
  const chosen = Object.entries(choices).flatMap(([flag, name]) =>
    flag.endsWith('Column') ? String(name).toLowerCase() : [],
  );
  const header = findHeader(lines, (name) => isKnownColumn(name) || chosen.includes(name.toLowerCase()));
  // `whole` begins with these pieces, and must begin below the header.
  if (header) pieces.splice(0, Infinity, head.slice(lines.splice(0, header.line).join('').length));
  const rowsOf =
    (text: string[] | typeof whole): ReadRows =>
    (onRow) =>
      header ? readCsv(text, header, onRow) : readLines(text, onRow);

  const sample: LogRecord[] = [];
  let damage: string | undefined;
  await rowsOf(lines)((row, line) => {
    if (typeof row === 'object') sample.push(row);
    else if (row) damage ??= `Line ${line} could not be read: ${row}.`;
    // The sample may end inside a quoted cell. Real damage shows again when the whole is read.
  }).catch((error: Error) => (damage = explain(error)));
  if (sample.length === 0) throw new Error(`${damage ?? 'It has no requests.'} ${FORMATS}`);
  return { layout: new Layout(sample, header?.delimiter, choices), readRows: rowsOf(whole) };
}

async function readCalls(layout: Layout, readRows: ReadRows, onCall: OnCall): Promise<string[]> {
  let calls = 0;
  let others = 0;
  let unreadable = 0;
  let firstUnreadable = '';
  await readRows((row, line) => {
    let call: Call | string | undefined;
    try {
      call = typeof row === 'object' ? layout.read(row) : row;
    } catch (cause) {
      throw new Error(`Line ${line}: ${(cause as Error).message}`, { cause });
    }
    if (call === undefined) others++;
    else if (typeof call === 'object') {
      calls++;
      onCall(call);
    } else if (unreadable++ === 0) firstUnreadable = `The first is line ${line}: ${call}.`;
  });

  others -= layout.pairs?.joined ?? 0;
  const damage = `${counted(unreadable, 'line')} could not be read. ${firstUnreadable}`;
  if (unreadable > (calls === 0 ? 0 : Math.max(2, (calls + unreadable) * MOST_UNREADABLE)))
    throw new Error(damage);
  if (calls === 0) throw new Error(`No line has a finished request. ${layout.description}`);
  return [
    ...(others > 0 ? [`Passed over ${counted(others, 'line')} with no finished request.`] : []),
    ...(unreadable > 0 ? [damage] : []),
  ];
}

function explain({ code, errno, message, syscall }: NodeJS.ErrnoException): string {
  if (syscall) return `It cannot be read: ${getSystemErrorMap().get(errno!)?.[1] ?? code}.`;
  if (code?.startsWith('Z_')) return `Its gzip data is damaged or cut short: ${message}.`;
  if (code === 'CSV_QUOTE_NOT_CLOSED' || code === 'CSV_MAX_RECORD_SIZE')
    return 'A quoted cell is never closed, or a row has over a million characters. Export the log again, as UTF-8 text.';
  return code?.startsWith('CSV_') ? `It is not valid CSV: ${describeValue(message)}. ${FORMATS}` : message;
}
