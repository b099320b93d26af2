import { createHash, randomInt } from 'node:crypto';
import type { Cluster, Redis } from 'ioredis';
import * as v from 'valibot';
import type { Duration } from '../core/model/duration.js';
import { duration, optionsObject, parseOptions, wholeNumber } from '../core/config/schema.js';
import { withTimeout } from '../core/util/promises.js';
import { ARTIFACT_KEYS, COMMIT, READ_FIELD, WRITE_PIECE } from './artifact-scripts.js';
import { Connection, type Script } from './connection.js';
import { checkClient, prefixOption } from './store-options.js';

/** The options of `RedisArtifactStore`. */
export interface RedisArtifactStoreOptions {
  /** Starts every key. Processes with the same prefix share their artifacts. Default `'bulkhead'`. */
  prefix?: string;
  /** The largest single artifact, in bytes. A larger output is still capped, but not saved. Default 128 MiB. */
  maxArtifactBytes?: number;
  /** All artifacts together, in bytes. The largest scope loses its oldest first. Default 1 GiB. */
  maxTotalBytes?: number;
  /** How long an artifact that this store saves is kept. Default `'24h'`. */
  maxAge?: Duration;
  /** How long Redis may take to answer one command. Default `'5s'`. */
  timeout?: Duration;
}

const schema = optionsObject({
  prefix: prefixOption,
  maxArtifactBytes: v.optional(wholeNumber(1), 128 * 2 ** 20),
  maxTotalBytes: v.optional(wholeNumber(1), 2 ** 30),
  maxAge: v.optional(duration(1, Number.MAX_SAFE_INTEGER), '24h'),
  timeout: v.optional(duration(1), '5s'),
});

/** Small enough that one piece holds up neither Redis nor the other commands of this client. */
const PIECE_CHARS = 131_072;
// Decimal, because a tokenizer packs more bits of it into a token than of hex or base64.
const PATH = /^redis-v1-(\d{30})\.txt$/;

/** An `ArtifactStore` that all replicas share. The client stays yours, and is never closed. */
export class RedisArtifactStore {
  private readonly options: v.InferOutput<typeof schema>;
  private readonly base: string;
  private readonly writePiece: Script;
  private readonly readField: Script;
  private readonly commit: Script;

  constructor(client: Redis | Cluster, options: RedisArtifactStoreOptions = {}) {
    checkClient(client, 'RedisArtifactStore');
    this.options = parseOptions(schema, options, 'RedisArtifactStore');
    this.base = `${this.options.prefix}:${ARTIFACT_KEYS}`;
    const connection = new Connection(client);
    this.writePiece = this.timed(connection.define(WRITE_PIECE));
    this.readField = this.timed(connection.define(READ_FIELD));
    this.commit = this.timed(connection.define(COMMIT));
  }

  /** Saves `text` and gives its path. It appears whole or not at all. */
  async save(text: string, { scope }: { scope?: string } = {}): Promise<string> {
    const { maxArtifactBytes, maxTotalBytes, maxAge } = this.options;
    const maxBytes = Math.min(maxArtifactBytes, maxTotalBytes);
    const bytes = text.length > maxBytes ? Infinity : Buffer.byteLength(text);
    if (bytes > maxBytes) {
      const message = `An artifact may have at most ${maxBytes} bytes. Raise maxArtifactBytes and maxTotalBytes to keep this one.`;
      throw Object.assign(new RangeError(message), { code: 'ARTIFACT_TOO_LARGE' });
    }
    const id = Array.from({ length: 30 }, () => randomInt(10)).join('');
    const owner = digestOf(scope);
    let count = 0;
    for (const piece of piecesOf(text)) await this.writePiece([this.textKey(owner, id)], [count++, piece]);
    const isWhole = await this.commit(
      [this.base],
      [owner, id, bytes, count, Math.ceil(maxAge), maxTotalBytes],
    );
    if (!Number(isWhole)) throw new Error('Redis lost a part of the artifact while it was being saved.');
    return `redis-v1-${id}.txt`;
  }

  /** The text at `path`, or undefined unless it is an unexpired artifact of this prefix and this scope. */
  async open(path: string, { scope }: { scope?: string } = {}): Promise<AsyncIterable<string> | undefined> {
    const [, id] = PATH.exec(path) ?? [];
    if (id === undefined) return undefined;
    const key = this.textKey(digestOf(scope), id);
    const count = await this.readField([key], ['count']);
    return count === null ? undefined : { [Symbol.asyncIterator]: () => this.read(key, Number(count)) };
  }

  private async *read(key: string, count: number): AsyncGenerator<string> {
    for (let index = 0; index < count; index++) {
      const piece = await this.readField([key], [index]);
      if (typeof piece !== 'string') throw new Error('The artifact expired while it was being read.');
      yield piece;
    }
  }

  private textKey(owner: string, id: string): string {
    return `${this.base}:text:${owner}:${id}`;
  }

  private timed(script: Script): Script {
    const { timeout } = this.options;
    return (keys, args) =>
      withTimeout(script(keys, args), timeout, () => {
        throw new Error(`Redis did not answer RedisArtifactStore within ${timeout} ms.`);
      });
  }
}

/** Scopes are often private, so Redis sees a digest. JSON keeps "no scope" apart from every string. */
function digestOf(scope: string | undefined): string {
  return createHash('sha256')
    .update(JSON.stringify(scope ?? null))
    .digest('hex')
    .slice(0, 32);
}

function* piecesOf(text: string): Generator<string> {
  for (let start = 0, end; start < text.length; start = end) {
    end = start + PIECE_CHARS;
    // Half a surrogate pair has no UTF-8.
    if ((text.codePointAt(end - 1) ?? 0) > 0xffff) end++;
    yield text.slice(start, end);
  }
}
