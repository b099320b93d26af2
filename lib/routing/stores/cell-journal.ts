// The file is a JSON text sequence (RFC 7464) that only grows. The system orders appends, and each record is a
// conditional change, so processes agree by replaying it and need no lock that a crash could leave behind.
import { constants } from 'node:fs';
import { open, type FileHandle } from 'node:fs/promises';
import { dirname } from 'node:path';
import * as v from 'valibot';
import { CellTable } from './cell-table.js';

const HEADER = { format: 'nestjs-bulkhead/cells', version: 1 };
const RECORD_START = '\x1e';
const CHUNK_BYTES = 256 * 1024;

const assignment = v.optional(
  v.strictObject({ cell: v.string(), move: v.optional(v.strictObject({ to: v.string(), id: v.string() })) }),
);
const recordSchema = v.union([
  v.strictObject({ tenant: v.string(), from: assignment, to: assignment, capacity: v.number() }),
  v.strictObject({ cell: v.string(), draining: v.boolean() }),
  v.object({ format: v.literal(HEADER.format), version: v.number() }),
]);

export type JournalRecord = v.InferOutput<typeof recordSchema>;

/** One file of cell changes, and the table that they lead to. Calls to `sync` must not overlap. */
export class CellJournal {
  #table = new CellTable();
  #offset = 0;
  #lines = 0;
  /** The bytes that end at `#offset`. */
  #lastLine = Buffer.alloc(0);
  #inode: number | undefined;
  readonly #path: string;

  constructor(path: string) {
    this.#path = path;
  }

  /** Appends the records durably, and gives the table with all that any process has written so far. */
  async sync(records: JournalRecord[]): Promise<CellTable> {
    const { O_RDONLY, O_RDWR, O_APPEND, O_CREAT } = constants;
    // A file that has gone is an outage. Starting a new one would give every tenant another cell.
    const create = this.#inode === undefined ? O_CREAT : 0;
    const file = await open(this.#path, (records.length > 0 ? O_RDWR | O_APPEND : O_RDONLY) | create, 0o600);
    try {
      // Reading first keeps us from writing to a file that is not ours.
      await this.#catchUp(file);
      if (records.length > 0) {
        await this.#append(file, records);
        await this.#catchUp(file);
      }
      return this.#table;
    } finally {
      await file.close();
    }
  }

  async #append(file: FileHandle, records: JournalRecord[]): Promise<void> {
    const isNew = this.#lines === 0;
    const lines = (isNew ? [HEADER, ...records] : records).map(
      (each) => `${RECORD_START}${JSON.stringify(each)}\n`,
    );
    const bytes = Buffer.from(lines.join(''));
    // One write, never continued: another process may have appended after the part that was written.
    const { bytesWritten } = await file.write(bytes);
    if (bytesWritten < bytes.length)
      throw new Error(`${this.#path} took only part of a write. Is the disk full?`);
    await file.datasync();
    if (isNew) await syncDirectory(dirname(this.#path));
  }

  async #catchUp(file: FileHandle): Promise<void> {
    const { ino, size } = await file.stat();
    if (size === 0 && this.#lines > 0)
      throw new Error(`${this.#path} has been emptied. Restore a backup, or tenants would be assigned anew.`);
    if (ino !== this.#inode || !(await this.#hasLastLine(file))) this.#startOver(ino);
    while (this.#offset < size) {
      const buffer = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, size - this.#offset));
      const chunk = buffer.subarray(0, (await file.read(buffer, 0, buffer.length, this.#offset)).bytesRead);
      if (this.#offset === 0 && chunk.toString('utf8', 0, 1) !== RECORD_START) throw this.#damaged();
      if (!chunk.includes('\n')) {
        if (chunk.length === CHUNK_BYTES) throw this.#damaged();
        return; // The rest is still being written, or its writer died.
      }
      for (let start = 0, end; (end = chunk.indexOf('\n', start)) !== -1; start = end + 1) {
        this.#apply(chunk.toString('utf8', start, end));
        this.#lastLine = chunk.subarray(start, end + 1);
        this.#offset += this.#lastLine.length;
        this.#lines++;
      }
    }
  }

  /** A backup that is copied over the file keeps its inode, and may have grown past `#offset` since. */
  async #hasLastLine(file: FileHandle): Promise<boolean> {
    const { length } = this.#lastLine;
    const { buffer } = await file.read(Buffer.alloc(length), 0, length, this.#offset - length);
    return buffer.equals(this.#lastLine);
  }

  /** The file is new to us, or a backup has taken its place. */
  #startOver(inode: number): void {
    this.#table = new CellTable();
    this.#offset = 0;
    this.#lines = 0;
    this.#lastLine = Buffer.alloc(0);
    this.#inode = inode;
  }

  #apply(line: string): void {
    const record = this.#parse(line);
    if ('format' in record) {
      // It may come more than once: each process that finds the file empty writes it.
      if (record.version === HEADER.version) return;
      throw new Error(
        `${this.#path} has format version ${record.version}, and this release reads version ${HEADER.version}. Upgrade nestjs-bulkhead.`,
      );
    }
    if (this.#lines === 0) throw this.#damaged();
    if ('tenant' in record) this.#table.replace(record);
    else this.#table.setDraining(record.cell, record.draining);
  }

  #parse(line: string): JournalRecord {
    try {
      // What precedes the last start is a record that a crash cut short. Nobody was told that it was stored.
      return v.parse(recordSchema, JSON.parse(line.slice(line.lastIndexOf(RECORD_START) + 1)));
    } catch {
      throw this.#damaged();
    }
  }

  #damaged(): Error {
    return new Error(
      this.#lines === 0
        ? `${this.#path} is not a file of cell assignments. Give FileCellStore a path of its own.`
        : `${this.#path} is damaged at line ${this.#lines + 1}. Repair that line, or restore a backup.`,
    );
  }
}

/** A new file survives a power cut only once its directory is on disk. Windows cannot open a directory. */
async function syncDirectory(path: string): Promise<void> {
  if (process.platform === 'win32') return;
  const directory = await open(path);
  await directory.sync().finally(() => directory.close());
}
