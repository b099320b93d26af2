import { isAbsent, type Column } from './columns.js';
import type { LogRecord } from './line-formats.js';

const MOST_UNPAIRED = 50_000;
export const REQUEST_ID = /(?<=^|[.@])req(uest)?_?id$/i;

/** Joins the two lines that Fastify writes for a request: one with its path, and one with its latency. */
export class LinePairs {
  joined = 0;
  private readonly unpaired = new Map<string, LogRecord>();
  private readonly key: Column[];

  constructor(
    columns: Column[],
    id: string,
    private readonly path: Column,
  ) {
    // Each process numbers its own requests from 1.
    const names = ['$&', 'pid', 'hostname'].map((field) => id.replace(REQUEST_ID, field));
    this.key = columns.filter(({ name }) => names.includes(name));
  }

  /** Takes either line of a request, in either order. Gives both once it has the second. */
  add(record: LogRecord): [start: LogRecord, end: LogRecord] | undefined {
    const key = this.key.map((column) => column.read(record)).join(' ');
    const other = this.unpaired.get(key);
    const isEnd = isAbsent(this.path.read(record));
    this.unpaired.delete(key);
    if (other && isEnd !== isAbsent(this.path.read(other))) {
      this.joined++;
      return isEnd ? [other, record] : [record, other];
    }
    this.unpaired.set(key, record);
    // A request whose client left never gets its second line.
    if (this.unpaired.size > MOST_UNPAIRED)
      for (const oldest of [...this.unpaired.keys()].slice(0, MOST_UNPAIRED / 10))
        this.unpaired.delete(oldest);
    return undefined;
  }
}
