import { describeValue } from '../../core/util/describe-value.js';
import { chooseColumn, findColumn, isAbsent, listColumns, missingColumn } from './columns.js';
import type { Column, Role } from './columns.js';
import { findLatencyFormat, readLatency, type LatencyChoices } from './latencies.js';
import type { LogRecord } from './line-formats.js';
import { LinePairs, REQUEST_ID } from './line-pairs.js';
import { METHOD, splitRequest } from './requests.js';
import { findDateOrder, readTime, type DateOrder } from './timestamps.js';

/** What the user has said about a log's columns. The rest is worked out. */
export interface ColumnChoices extends LatencyChoices, Partial<Record<`${Role}Column`, string>> {
  dateOrder?: DateOrder;
}

/** One request of a log. */
export interface Call {
  at: number;
  holdMs: number;
  method: string;
  /** Undefined when the log has no paths. */
  path: string | undefined;
  /** NaN when the log has none. */
  status: number;
}

const LONGEST_HOLD_MS = 7 * 86_400_000;

/** Which columns of one log hold what, and in which form, as worked out from its first records. */
export class Layout {
  /** Everything that was worked out, for the user to check. */
  readonly description: string;
  /** Only for a log that has two lines for each request. */
  readonly pairs: LinePairs | undefined;
  private readonly columns: Column[];
  private readonly time: Column;
  private readonly latency: Column;
  private readonly path: Column | undefined;
  private readonly method: Column | undefined;
  private readonly status: Column | undefined;
  private readonly dateOrder: DateOrder | undefined;
  private readonly latencyFormat: LatencyChoices;

  constructor(
    sample: LogRecord[],
    private readonly delimiter: string | undefined,
    private readonly choices: ColumnChoices,
  ) {
    this.columns = listColumns(sample);
    this.path = this.find('path', sample);
    // An application's log has other lines among its requests.
    const requests = sample.filter((record) => !this.path || has(this.path, record));
    const valuesOf = (column: Column): unknown[] =>
      requests.map((record) => column.read(record)).filter((value) => !isAbsent(value));

    this.time = this.findTime(requests) ?? missingColumn('time', this.columns, requests);
    // The names `time` and `request_time` serve for both roles.
    const others = this.columns.filter((column) => !this.time.name.split(' + ').includes(column.name));
    const names = this.columns.map(({ name }) => name);
    const id = names.find((name) => REQUEST_ID.test(name));
    if (id && this.path && !findColumn('latency', others, requests)) {
      const status = this.find('status', sample);
      const ends = sample.filter((record) => has(status, record) && !has(this.path, record));
      if (ends.length > 0) this.pairs = new LinePairs(this.columns, id, this.path);
      requests.push(...ends);
    }
    this.latency = this.find('latency', requests, others) ?? missingColumn('latency', others, requests);
    this.method = this.find('method', requests);
    this.status = this.find('status', requests);
    this.dateOrder = choices.dateOrder ?? findDateOrder(valuesOf(this.time));

    const { note, ...format } = findLatencyFormat(this.latency.name, names, valuesOf(this.latency), choices);
    this.latencyFormat = format;

    const named = (column: Column): string => describeValue(column.name);
    const hasMethod =
      this.method || (this.path && valuesOf(this.path).some((value) => splitRequest(value)?.method));
    this.description = [
      `Time is ${named(this.time)}.`,
      `Latency is ${named(this.latency)}${note}.`,
      this.path
        ? `Path is ${named(this.path)}.`
        : 'No column has paths (see --path-column), so all requests count as one.',
      ...(this.path && !hasMethod
        ? ['No column has methods (see --method-column), so all are taken as GET.']
        : []),
    ].join(' ');
  }

  /** The call that a record tells of, what is wrong with the record, or undefined if it tells of no finished call. */
  read(record: LogRecord): Call | string | undefined {
    if (!this.pairs) return this.readCall(record, record);
    const isEnd = has(this.latency, record) && has(this.status, record);
    const pair = isEnd || has(this.path, record) ? this.pairs.add(record) : undefined;
    return pair && this.readCall(...pair);
  }

  private readCall(start: LogRecord, end: LogRecord): Call | string | undefined {
    const latency = this.latency.read(end);
    const target = this.path?.read(start);
    if (isAbsent(latency) || (this.path && isAbsent(target))) return undefined;

    const time = this.time.read(start);
    const at = readTime(time, this.dateOrder);
    if (Number.isNaN(at)) return `${describeValue(time)} is not a date and time`;
    const holdMs = readLatency(latency, this.latencyFormat, this.delimiter);
    if (!(holdMs >= 0 && holdMs <= LONGEST_HOLD_MS))
      return `${describeValue(latency)} is not a latency of up to a week`;
    const request = splitRequest(target);
    if (this.path && !request) return `${describeValue(target)} is not a path`;
    const method = request?.method ?? (this.method ? this.method.read(start) : 'GET');
    if (typeof method !== 'string' || !METHOD.test(method)) return `${describeValue(method)} is not a method`;
    return {
      at,
      holdMs,
      method: method.toUpperCase(),
      path: request?.path,
      status: Number(this.status?.read(end)),
    };
  }

  private find(role: Role, records: LogRecord[], among = this.columns): Column | undefined {
    const chosen = this.choices[`${role}Column`];
    return chosen === undefined ? findColumn(role, among, records) : chooseColumn(role, chosen, this.columns);
  }

  /** One column, or the date and the time of day where a spreadsheet has them apart. */
  private findTime(records: LogRecord[]): Column | undefined {
    const date = this.find('date', records);
    const clock = this.columns.find(
      (column) =>
        records.slice(0, 10).some((record) => /^\d\d?:\d\d/.test(String(column.read(record)))) &&
        /time/i.test(column.name),
    );
    if (!date || !clock || this.choices.timeColumn !== undefined) return this.find('time', records);
    return {
      name: `${date.name} + ${clock.name}`,
      read: (record) => `${String(date.read(record))} ${String(clock.read(record))}`,
    };
  }
}

function has(column: Column | undefined, record: LogRecord): boolean {
  return !isAbsent(column?.read(record));
}
