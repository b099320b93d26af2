import { didYouMean } from '../../core/config/did-you-mean.js';
import { describeValue } from '../../core/util/describe-value.js';
import { looksLikeLatency, splitUnit } from './latencies.js';
import type { LogRecord } from './line-formats.js';
import { METHOD, splitRequest } from './requests.js';
import { looksLikeTime } from './timestamps.js';

/** What a column can tell. `date` goes with a time of day that has a column of its own. */
export type Role = 'time' | 'date' | 'latency' | 'method' | 'path' | 'status';

/** A column of CSV, or a field of JSON at any depth. */
export interface Column {
  /** With dots between the steps: `req.url`. */
  name: string;
  read(record: LogRecord): unknown;
}

/** For each role, the names that it goes by, best first, and a test of a value. */
const ROLES: Record<Role, { names: string[]; fits: (value: unknown) => boolean }> = {
  time: {
    names: words(`starttime startedat start startutc timestamp time ts datetime timeiso8601 timelocal msec
      requesttime requesttimeepoch requestedat receivedat eventtime timegenerated createdat date epoch t`),
    fits: looksLikeTime,
  },
  date: { names: ['date', 'day'], fits: (value) => looksLikeTime(`${String(value)} 00:00`) },
  latency: {
    names: words(`requesttime targetprocessingtime backendprocessingtime responsetime requestduration duration
      responselatency latency requestlatency elapsed elapsedtime timetaken took totaltime processingtime
      responseduration resptime rt numberwithunit numberwithdecimals upstreamresponsetime time lastnumber`),
    fits: looksLikeLatency,
  },
  method: {
    names: words('method requestmethod httpmethod verb requestverb csmethod'),
    fits: (value) => METHOD.test(String(value)),
  },
  path: {
    names:
      words(`route httproute routepath resourcepath endpoint originalurl path requestpath urlpath requesturi
      url requesturl uri csuristem target request requestline resource resourcename routekey`),
    fits: (value) => splitRequest(value) !== undefined,
  },
  status: {
    names: words(
      'status statuscode responsecode responsestatus httpstatus elbstatuscode downstreamstatus scstatus code',
    ),
    fits: (value) => /^([1-5]\d\d|0)(\.0)?$/.test(String(value)),
  },
};
const MOST_COLUMNS_LISTED = 12;
/** The columns that a log must have, and what to tell whoever lacks one. */
const REQUIRED = {
  time: {
    meaning: 'the date and time of each request',
    example: '2026-03-14T10:00:05Z',
    hint: 'If the names look wrong, the file has no header. For morgan, put :date[iso] first in the format.',
  },
  latency: {
    meaning: 'how long each request took',
    example: '120ms',
    hint: 'For nginx, add $request_time to the log_format; for morgan, ":response-time ms".',
  },
};
const DEEPEST_FIELD = 6;
const MOST_COLUMNS = 2000;

function words(text: string): string[] {
  return text.split(/\s+/);
}

/** Whether a log gives no value here. A load balancer writes -1 for a request that reached no target. */
export function isAbsent(value: unknown): boolean {
  return value == null || value === '' || value === '-' || value === -1 || value === '-1';
}

/** Whether a name is one that some role goes by. */
export function isKnownColumn(name: string): boolean {
  return Object.values(ROLES).some(({ names }) => rankOf(name, names) < Infinity);
}

/** Every column that the records have. */
export function listColumns(records: LogRecord[]): Column[] {
  const columns = new Map<string, Column>();
  function visit(node: unknown, steps: string[]): void {
    if (node === undefined) return;
    if (typeof node === 'object' && node !== null) {
      if (steps.length >= DEEPEST_FIELD || Array.isArray(node)) return;
      for (const [key, child] of Object.entries(node)) visit(child, [...steps, key]);
    } else if (columns.size < MOST_COLUMNS && !columns.has(steps.join('.'))) {
      columns.set(steps.join('.'), { name: steps.join('.'), read: (record) => readField(record, steps) });
    }
  }
  for (const record of records) visit(record, []);
  return [...columns.values()];
}

/** The column with the best name for a role, among those whose values mostly fit it. */
export function findColumn(role: Role, columns: Column[], records: LogRecord[]): Column | undefined {
  const { names, fits } = ROLES[role];
  const candidates = columns
    // Skips a request's headers and query, because the sender chooses their names.
    .filter(({ name }) => !/(^|\.)(headers|query|params|body)\./i.test(name))
    .map((column) => ({ column, rank: rankOf(column.name, names) }))
    .filter(({ rank }) => rank < Infinity)
    .map(({ column, rank }) => {
      const values = records.map((record) => column.read(record)).filter((value) => !isAbsent(value));
      const fitting = values.filter(fits).length;
      return { column, rank, fitting: fitting * 2 >= values.length ? fitting : 0 };
    });
  // Skips a field that few lines have, such as the duration of a query.
  const most = Math.max(1, ...candidates.map(({ fitting }) => fitting));
  return candidates.filter(({ fitting }) => fitting * 2 >= most).sort((a, b) => a.rank - b.rank)[0]?.column;
}

/** The column that the user named with `--<role>-column`. */
export function chooseColumn(role: Role, name: string, columns: Column[]): Column {
  // A column that holds a whole line has been split into fields.
  const names = [name.toLowerCase(), `${name.toLowerCase()}.request`];
  const column = columns.find((candidate) => names.includes(candidate.name.toLowerCase()));
  if (column) return column;
  const known = columns.map((candidate) => describeValue(candidate.name));
  throw new Error(
    `--${role}-column is ${describeValue(name)}, which is not a column.${didYouMean(name, known)}`,
  );
}

/** Throws, with why no column has this role. */
export function missingColumn(role: keyof typeof REQUIRED, columns: Column[], records: LogRecord[]): never {
  const { meaning, example, hint } = REQUIRED[role];
  for (const column of columns.filter(({ name }) => rankOf(name, ROLES[role].names) < Infinity)) {
    const value = records.map((record) => column.read(record)).find((each) => !isAbsent(each));
    if (value !== undefined)
      throw new Error(
        `The column ${describeValue(column.name)} has ${describeValue(value)}, which cannot be read as ${meaning}. Write it like ${example}, or name another with --${role}-column. ${hint}`,
      );
  }
  const names = columns.slice(0, MOST_COLUMNS_LISTED).map(({ name }) => describeValue(name));
  const listed = names.join(', ') + (columns.length > names.length ? ' and more' : '');
  throw new Error(
    `None of the columns ${listed} seems to hold ${meaning}. Name one with --${role}-column. ${hint}`,
  );
}

/** Lower is better. Only the last step of a name counts, without its unit; of equals the shallower wins. */
function rankOf(name: string, names: string[]): number {
  const steps = name.split('.');
  const rank = names.indexOf(splitUnit(steps.at(-1)!).stem);
  return rank === -1 ? Infinity : rank + steps.length / 100;
}

function readField(record: LogRecord, steps: string[]): unknown {
  let node: unknown = record;
  for (const step of steps) node = (node as LogRecord | null | undefined)?.[step];
  return typeof node === 'string' ? node.trim() : node;
}
