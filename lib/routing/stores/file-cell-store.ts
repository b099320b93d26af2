import { resolve } from 'node:path';
import { nonEmptyText, optionsObject, parseOptions } from '../../core/config/schema.js';
import {
  placesOf,
  type CellAssignment,
  type CellChange,
  type CellStore,
  type CellUsage,
} from '../cells/cell-store.js';
import { CellJournal } from './cell-journal.js';
import type { CellTable } from './cell-table.js';
import type { JournalRecord } from './journal-line.js';

/** Options of `FileCellStore`. */
export interface FileCellStoreOptions {
  /** The file, on a local disk. It is created on first use; its directory must exist. */
  path: string;
}

const schema = optionsObject({ path: nonEmptyText });

/** Keeps cell assignments in a file that the processes of one machine can share. It needs no closing. */
export class FileCellStore implements CellStore {
  readonly #journal: CellJournal;
  #latest: Promise<unknown> = Promise.resolve();
  #next: { records: JournalRecord[]; table: Promise<CellTable> } | undefined;

  constructor(options: FileCellStoreOptions) {
    this.#journal = new CellJournal(resolve(parseOptions(schema, options, '').path));
  }

  /** Reads the file now, not on the first lookup. At start-up it finds a bad path early, and spares requests the wait. */
  async load(): Promise<void> {
    await this.#sync();
  }

  async get(tenant: string): Promise<CellAssignment | undefined> {
    return (await this.#sync()).assignments.get(tenant);
  }

  async replace({ tenant, from, to, capacity }: CellChange): Promise<CellAssignment | undefined> {
    return (await this.#sync({ tenant, from, to, capacity })).assignments.get(tenant);
  }

  async usage(): Promise<ReadonlyMap<string, CellUsage>> {
    return new Map((await this.#sync()).usage);
  }

  async setDraining(cell: string, draining: boolean): Promise<void> {
    await this.#sync({ cell, draining });
  }

  async *tenantsIn(cell: string): AsyncIterable<string> {
    for (const [tenant, assignment] of (await this.#sync()).assignments)
      if (placesOf(assignment).includes(cell)) yield tenant;
  }

  /** Calls that arrive while the file is being synced are batched into the next write and flush. */
  #sync(record?: JournalRecord): Promise<CellTable> {
    if (!this.#next) {
      const records: JournalRecord[] = [];
      const table = this.#latest.then(() => {
        this.#next = undefined;
        return this.#journal.sync(records);
      });
      this.#next = { records, table };
      this.#latest = table.catch(() => undefined);
    }
    if (record) this.#next.records.push(record);
    return this.#next.table;
  }
}
