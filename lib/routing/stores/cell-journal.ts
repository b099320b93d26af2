// The file is a JSON text sequence (RFC 7464) that only grows. The system orders appends, and each record is a
// conditional change, so processes agree by replaying it and need no lock that a crash could leave behind.
import { createHash, type Hash } from 'node:crypto';
import { constants, type Stats } from 'node:fs';
import { open, type FileHandle } from 'node:fs/promises';
import { dirname } from 'node:path';
import { CellTable } from './cell-table.js';
import { formatLine, HEADER, isUnfinishedWrite, parseLine, type JournalRecord } from './journal-line.js';

const CHUNK_BYTES = 256 * 1024;

/** One file of cell changes, and the table that they lead to. Calls to `sync` must not overlap. */
export class CellJournal {
  readonly #table = new CellTable();
  /** The checksum of the bytes before `#offset`. */
  readonly #hash = createHash('sha256');
  #offset = 0;
  #lines = 0;
  /** The bytes that end at `#offset`. */
  #lastLine: Buffer = Buffer.alloc(0);
  #lastStats: Stats | undefined;
  readonly #path: string;

  constructor(path: string) {
    this.#path = path;
  }

  /** Appends the records durably, and gives the table with all that any process has written so far. */
  async sync(records: JournalRecord[]): Promise<CellTable> {
    const { O_RDONLY, O_RDWR, O_APPEND, O_CREAT } = constants;
    // A file that has gone is an outage. Starting a new one would give every tenant another cell.
    const create = this.#lastStats ? 0 : O_CREAT;
    const file = await open(this.#path, (records.length > 0 ? O_RDWR | O_APPEND : O_RDONLY) | create, 0o600);
    try {
      // Reading first keeps us from writing to a file that is not ours.
      await this.#catchUp(file);
      if (records.length > 0) await this.#commit(file, records);
      return this.#table;
    } finally {
      await file.close();
    }
  }

  async #commit(file: FileHandle, records: JournalRecord[]): Promise<void> {
    const isNew = this.#lines === 0;
    await this.#append(file, isNew ? [HEADER, ...records] : records);
    await this.#catchUp(file);
    await this.#append(file, [{ ...HEADER, lines: this.#lines, sha256: checksum(this.#hash) }]);
    await file.datasync();
    if (isNew) await syncDirectory(dirname(this.#path));
    await this.#catchUp(file);
  }

  async #append(file: FileHandle, records: JournalRecord[]): Promise<void> {
    const bytes = Buffer.from(records.map(formatLine).join(''));
    // A partial write is never continued, because another process may have appended after the part that was written.
    const { bytesWritten } = await file.write(bytes);
    if (bytesWritten < bytes.length)
      throw new Error(`${this.#path} took only part of a write. Is the disk full?`);
  }

  async #catchUp(file: FileHandle): Promise<void> {
    const stats = await file.stat();
    if (!(await this.#holdsAllThatWasRead(file, stats)))
      throw new Error(
        `${this.#path} is damaged: it has been ${stats.size === 0 ? 'emptied' : 'cut short, changed or replaced'} ` +
          'since this process read it. Put it back, or see "Recovering a store" in docs/routing/cells.md.',
      );
    this.#lastStats = stats;
    while (this.#offset < stats.size) {
      const chunk = await read(file, this.#offset, Math.min(CHUNK_BYTES, stats.size - this.#offset));
      if (!chunk.includes('\n')) return this.#readLastLine(file, chunk);
      for (let start = 0, end; (end = chunk.indexOf('\n', start)) !== -1; start = end + 1) {
        this.#apply(chunk.toString('utf8', start, end));
        this.#lastLine = chunk.subarray(start, end + 1);
        this.#hash.update(this.#lastLine);
        this.#offset += this.#lastLine.length;
        this.#lines++;
      }
    }
  }

  /** After an append the last line is proof enough. After any other change the whole file is compared. */
  async #holdsAllThatWasRead(file: FileHandle, { ino, size, mtimeMs }: Stats): Promise<boolean> {
    const last = this.#lastStats;
    const { length } = this.#lastLine;
    if (!(await read(file, this.#offset - length, length)).equals(this.#lastLine)) return false;
    if (!last || (ino === last.ino && (size > last.size || mtimeMs === last.mtimeMs))) return true;
    const hash = createHash('sha256');
    for (let start = 0; start < this.#offset; start += CHUNK_BYTES)
      hash.update(await read(file, start, Math.min(CHUNK_BYTES, this.#offset - start)));
    return checksum(hash) === checksum(this.#hash);
  }

  /** A line with no ending is still being written, or its writer died, or an editor took the ending off. */
  async #readLastLine(file: FileHandle, bytes: Buffer): Promise<void> {
    const line = bytes.toString();
    if (bytes.length === CHUNK_BYTES || !isUnfinishedWrite(line)) throw this.#damaged();
    if (!parseLine(line)) return;
    // Unless its line is ended, the next append makes a whole record look unfinished. A write at a fixed place,
    // unlike an append, may be repeated by another process.
    const editable = await open(this.#path, 'r+');
    await editable.write('\n', this.#offset + bytes.length).finally(() => editable.close());
    await this.#catchUp(file);
  }

  #apply(line: string): void {
    const record = parseLine(line);
    if (!record || (this.#lines === 0 && !('format' in record))) throw this.#damaged();
    if ('tenant' in record) return this.#table.replace(record);
    if ('cell' in record) return this.#table.setDraining(record.cell, record.draining);
    // A header may come more than once: each process that finds the file empty writes it.
    const { version, lines = -1, sha256 } = record;
    if (version !== HEADER.version)
      throw new Error(
        `${this.#path} has format version ${version}, and this release reads version ${HEADER.version}. Upgrade nestjs-bulkhead.`,
      );
    // A checksum of fewer lines was overtaken by another process's append. The next one covers those lines too.
    if (lines > this.#lines || (lines === this.#lines && sha256 !== checksum(this.#hash)))
      throw new Error(
        `${this.#path} is damaged before line ${this.#lines + 1}, whose checksum does not match. Restore a backup.`,
      );
  }

  #damaged(): Error {
    return new Error(
      this.#lines === 0
        ? `${this.#path} is not a file of cell assignments, or is damaged at line 1. Give FileCellStore a path of its own.`
        : `${this.#path} is damaged at line ${this.#lines + 1}. Repair that line, or restore a backup.`,
    );
  }
}

async function read(file: FileHandle, position: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, position);
  return buffer.subarray(0, bytesRead);
}

function checksum(hash: Hash): string {
  return hash.copy().digest('hex').slice(0, 16);
}

/** A new file survives a power cut only once its directory is on disk. Windows cannot open a directory. */
async function syncDirectory(path: string): Promise<void> {
  if (process.platform === 'win32') return;
  const directory = await open(path);
  await directory.sync().finally(() => directory.close());
}
