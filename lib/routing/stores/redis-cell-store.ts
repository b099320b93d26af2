import { randomBytes } from 'node:crypto';
import * as v from 'valibot';
import { nonEmptyText, optionsObject, parseOptions } from '../../core/config/schema.js';
import {
  placesChanged,
  placesOf,
  type CellAssignment,
  type CellChange,
  type CellStore,
  type CellUsage,
} from '../cells/cell-store.js';
import { CELL_SCRIPT, LOST_ASSIGNMENTS, TOKEN_LENGTH } from './redis-cell-script.js';

/** What `RedisCellStore` uses of an ioredis `Redis` or `Cluster`. */
export interface RedisCellClient {
  readonly status: string;
  defineCommand(name: string, definition: { lua: string; numberOfKeys: number }): void;
  disconnect(reconnect: boolean): void;
}

/** Options of `RedisCellStore`. */
export interface RedisCellStoreOptions {
  /** Begins every key. Each set of cells needs its own. Default: `'bulkhead:cells'`. */
  prefix?: string;
}

const clientSchema = v.custom<RedisCellClient>(
  (client) => typeof (client as RedisCellClient | null)?.defineCommand === 'function',
  'must be an ioredis Redis or Cluster',
);

const optionsSchema = optionsObject({
  prefix: v.optional(
    v.pipe(
      nonEmptyText,
      v.check((prefix) => !/[{}]/.test(prefix), 'must not contain braces, as it becomes the hash tag'),
    ),
    'bulkhead:cells',
  ),
});

const COMMAND = 'bulkheadCells';

type Reply<T> = [historyLength: number, latestTokens: string, result: T];
type ScriptedClient = RedisCellClient & { [COMMAND]<T>(...keysAndArguments: string[]): Promise<Reply<T>> };

/** Keeps cell assignments in Redis, which must persist its data and evict nothing. You own the client. */
export class RedisCellStore implements CellStore {
  readonly #client: ScriptedClient;
  readonly #keys: string[];
  /** The end of the history, as last seen. A Redis that lacks it has lost changes. */
  #seen = { length: 0, token: '' };

  constructor(client: RedisCellClient, options: RedisCellStoreOptions = {}) {
    this.#client = parseOptions(clientSchema, client, "RedisCellStore's client") as ScriptedClient;
    // The hash tag puts the keys in one slot, which a script needs on Redis Cluster.
    const { prefix } = parseOptions(optionsSchema, options, '');
    this.#keys = ['assignments', 'counts', 'draining', 'history'].map((name) => `{${prefix}}:v1:${name}`);
    // Auto-pipelining chooses a node by the first argument, which is a key only if their number is fixed.
    client.defineCommand(COMMAND, { lua: CELL_SCRIPT, numberOfKeys: this.#keys.length });
  }

  async get(tenant: string): Promise<CellAssignment | undefined> {
    return decode(await this.#run<string>('get', tenant));
  }

  async replace(change: CellChange): Promise<CellAssignment | undefined> {
    const { tenant, from, to, capacity } = change;
    const { taken = '', freed } = placesChanged(change);
    return decode(
      await this.#run<string>('replace', tenant, encode(from), encode(to), taken, `${capacity}`, ...freed),
    );
  }

  async usage(): Promise<ReadonlyMap<string, CellUsage>> {
    const [counts, draining] = await this.#run<[string[], string[]]>('usage');
    const usage = new Map(draining.map((cell) => [cell, { tenants: 0, draining: true }]));
    for (const [cell, count] of pairs(counts))
      usage.set(cell, { tenants: Number(count), draining: usage.has(cell) });
    return usage;
  }

  async setDraining(cell: string, draining: boolean): Promise<void> {
    await this.#run('setDraining', cell, String(draining));
  }

  async *tenantsIn(cell: string): AsyncIterable<string> {
    let cursor = '0';
    do {
      const [next, page] = await this.#run<[string, string[]]>('scan', cursor);
      for (const [tenant, value] of pairs(page)) if (placesOf(decode(value)).includes(cell)) yield tenant;
      cursor = next;
    } while (cursor !== '0');
  }

  async #run<T>(operation: string, ...args: string[]): Promise<T> {
    const { length, token } = this.#seen;
    const newToken = randomBytes(TOKEN_LENGTH).toString('base64url').slice(0, TOKEN_LENGTH);
    const [historyLength, latestTokens, result] = await this.#client
      [COMMAND]<T>(...this.#keys, `${length}`, token, newToken, operation, ...args)
      .catch((error: Error) => {
        // A primary that was demoted keeps its connections, and only a new one finds the new primary.
        if (error.message.includes('READONLY') && this.#client.status === 'ready')
          this.#client.disconnect(true);
        throw error;
      });
    this.#follow(historyLength, latestTokens);
    return result;
  }

  /** The script checked what we had seen when the call was sent. This checks what other replies have shown since. */
  #follow(length: number, latestTokens: string): void {
    const at = this.#seen.length - TOKEN_LENGTH - (length - latestTokens.length);
    if (at >= 0 && !latestTokens.startsWith(this.#seen.token, at)) throw new Error(LOST_ASSIGNMENTS);
    this.#seen = { length, token: latestTokens.slice(-TOKEN_LENGTH) };
  }
}

function encode(assignment: CellAssignment | undefined): string {
  if (!assignment) return '';
  const { cell, move } = assignment;
  return JSON.stringify(move ? [cell, move.to, move.id] : [cell]);
}

function decode(value: string): CellAssignment | undefined {
  if (!value) return undefined;
  const [cell, to, id] = JSON.parse(value) as [string] | [string, string, string];
  return to === undefined ? { cell } : { cell, move: { to, id: id! } };
}

function* pairs(flat: string[]): Iterable<[string, string]> {
  for (let index = 0; index < flat.length; index += 2) yield [flat[index]!, flat[index + 1]!];
}
