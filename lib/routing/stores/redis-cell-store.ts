import * as v from 'valibot';
import { nonEmptyText, optionsObject, parseOptions } from '../../core/schema.js';
import {
  placesChanged,
  placesOf,
  type CellAssignment,
  type CellChange,
  type CellStore,
  type CellUsage,
} from '../cells/cell-store.js';

/** The commands that `RedisCellStore` sends. An ioredis `Redis` or `Cluster` has them. */
export interface RedisCellClient {
  hget(key: string, field: string): Promise<string | null>;
  hscan(key: string, cursor: string, count: 'COUNT', size: number): Promise<[string, string[]]>;
  eval(script: string, keyCount: number, ...keysAndArguments: string[]): Promise<unknown>;
}

/** Options of `RedisCellStore`. */
export interface RedisCellStoreOptions {
  /** Begins every key. Each set of cells needs its own. Default: `'bulkhead:cells'`. */
  prefix?: string;
}

const clientSchema = v.custom<RedisCellClient>(
  (client) => typeof (client as RedisCellClient | null)?.hscan === 'function',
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

// Each script gets the same keys: assignments, counts, draining. An empty string is no assignment, or no cell.
const REPLACE = `
local tenant, from, to, taken, capacity = unpack(ARGV, 1, 5)
local current = redis.call('HGET', KEYS[1], tenant) or ''
if current ~= from then return current end
if taken ~= '' then
  local count = tonumber(redis.call('HGET', KEYS[2], taken) or 0)
  if count >= tonumber(capacity) or redis.call('SISMEMBER', KEYS[3], taken) == 1 then return current end
  redis.call('HINCRBY', KEYS[2], taken, 1)
end
for freed = 6, #ARGV do redis.call('HINCRBY', KEYS[2], ARGV[freed], -1) end
if to == '' then redis.call('HDEL', KEYS[1], tenant) else redis.call('HSET', KEYS[1], tenant, to) end
return to`;
const USAGE = `return { redis.call('HGETALL', KEYS[2]), redis.call('SMEMBERS', KEYS[3]) }`;
const SET_DRAINING = `return redis.call(ARGV[2] == 'true' and 'SADD' or 'SREM', KEYS[3], ARGV[1])`;

/** Keeps cell assignments in Redis, which must persist its data and evict nothing. You own the client. */
export class RedisCellStore implements CellStore {
  readonly #client: RedisCellClient;
  readonly #keys: [assignments: string, counts: string, draining: string];

  constructor(client: RedisCellClient, options: RedisCellStoreOptions = {}) {
    this.#client = parseOptions(clientSchema, client, "RedisCellStore's client");
    // The hash tag puts the keys in one slot, which a script needs on Redis Cluster.
    const start = `{${parseOptions(optionsSchema, options, '').prefix}}:v1`;
    this.#keys = [`${start}:assignments`, `${start}:counts`, `${start}:draining`];
  }

  async get(tenant: string): Promise<CellAssignment | undefined> {
    return decode(await this.#client.hget(this.#keys[0], tenant));
  }

  async replace(change: CellChange): Promise<CellAssignment | undefined> {
    const { tenant, from, to, capacity } = change;
    const { taken = '', freed } = placesChanged(change);
    return decode(
      await this.#run<string>(REPLACE, tenant, encode(from), encode(to), taken, `${capacity}`, ...freed),
    );
  }

  async usage(): Promise<ReadonlyMap<string, CellUsage>> {
    const [counts, draining] = await this.#run<[string[], string[]]>(USAGE);
    const usage = new Map(draining.map((cell) => [cell, { tenants: 0, draining: true }]));
    for (const [cell, count] of pairs(counts))
      usage.set(cell, { tenants: Number(count), draining: usage.has(cell) });
    return usage;
  }

  async setDraining(cell: string, draining: boolean): Promise<void> {
    await this.#run(SET_DRAINING, cell, String(draining));
  }

  async *tenantsIn(cell: string): AsyncIterable<string> {
    let cursor = '0';
    do {
      const [next, page] = await this.#client.hscan(this.#keys[0], cursor, 'COUNT', 1000);
      for (const [tenant, value] of pairs(page)) if (placesOf(decode(value)).includes(cell)) yield tenant;
      cursor = next;
    } while (cursor !== '0');
  }

  #run<T>(script: string, ...args: string[]): Promise<T> {
    return this.#client.eval(script, this.#keys.length, ...this.#keys, ...args) as Promise<T>;
  }
}

function encode(assignment: CellAssignment | undefined): string {
  if (!assignment) return '';
  const { cell, move } = assignment;
  return JSON.stringify(move ? [cell, move.to, move.id] : [cell]);
}

function decode(value: string | null): CellAssignment | undefined {
  if (!value) return undefined;
  const [cell, to, id] = JSON.parse(value) as [string] | [string, string, string];
  return to === undefined ? { cell } : { cell, move: { to, id: id! } };
}

function* pairs(flat: string[]): Iterable<[string, string]> {
  for (let index = 0; index < flat.length; index += 2) yield [flat[index]!, flat[index + 1]!];
}
