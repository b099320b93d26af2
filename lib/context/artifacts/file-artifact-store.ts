import { createReadStream } from 'node:fs';
import { lstat, mkdir, rename, rm, writeFile } from 'node:fs/promises';
import { basename, join, resolve } from 'node:path';
import * as v from 'valibot';
import type { Duration } from '../../core/model/duration.js';
import {
  duration,
  nonEmptyText,
  optionsObject,
  parseOptions,
  wholeNumber,
} from '../../core/config/schema.js';
import { pause } from '../pacing.js';
import { slices } from '../text.js';
import { belongsTo, newArtifactName, parseArtifactName } from './artifact-name.js';
import type { ArtifactStore } from './artifact-store.js';
import { partialName } from './partial-file.js';
import { Retention } from './retention.js';

/** Options of `FileArtifactStore`. */
export interface FileArtifactStoreOptions {
  /** Made on the first save. Default `.artifacts` in the working directory. */
  directory?: string;
  /** The largest single artifact, in bytes. A larger output is still capped, but not saved. Default 128 MiB. */
  maxArtifactBytes?: number;
  /** All artifacts together, in bytes. The largest scope loses its oldest first. Default 1 GiB. */
  maxTotalBytes?: number;
  /** How long an artifact that this store saves is kept. Default `'24h'`. */
  maxAge?: Duration;
}

const WRITE_CHARS = 262_144;

const schema = optionsObject({
  directory: v.optional(nonEmptyText, '.artifacts'),
  maxArtifactBytes: v.optional(wholeNumber(1), 128 * 2 ** 20),
  maxTotalBytes: v.optional(wholeNumber(1), 2 ** 30),
  maxAge: v.optional(duration(1, Number.MAX_SAFE_INTEGER), '24h'),
});

/** Keeps each artifact as a UTF-8 file that only this user can read. Its reference is the file's absolute path. */
export class FileArtifactStore implements ArtifactStore {
  private readonly directory: string;
  private readonly maxBytes: number;
  private readonly maxTotalBytes: number;
  private readonly maxAgeMs: number;

  constructor(options: FileArtifactStoreOptions = {}) {
    const parsed = parseOptions(schema, options, 'FileArtifactStore');
    this.directory = resolve(parsed.directory);
    this.maxBytes = Math.min(parsed.maxArtifactBytes, parsed.maxTotalBytes);
    this.maxTotalBytes = parsed.maxTotalBytes;
    this.maxAgeMs = parsed.maxAge;
    this.retention.refresh();
  }

  /** Saves `text` and gives its path. The file appears whole or not at all. */
  async save(text: string, { scope }: { scope?: string } = {}): Promise<string> {
    this.checkSize(text.length);
    await mkdir(this.directory, { recursive: true, mode: 0o700 });
    // First, so that expired files cannot keep a full disk full.
    await this.retention.sweep();
    await this.retention.ignoreInGit();
    const name = newArtifactName(scope, this.maxAgeMs);
    const path = join(this.directory, name);
    const size = { bytes: 0 };
    try {
      await writeFile(partialName(path), this.encode(text, size), { flag: 'wx', mode: 0o600 });
      await rename(partialName(path), path);
    } catch (error) {
      await rm(partialName(path), { force: true }).catch(() => {});
      throw error;
    }
    await this.retention.add(name, size.bytes, this.maxTotalBytes);
    return path;
  }

  /** The text at `path`, or undefined unless it is an unexpired artifact of this store and this scope. */
  async open(path: string, { scope }: { scope?: string } = {}): Promise<AsyncIterable<string> | undefined> {
    const name = basename(path);
    const file = join(this.directory, name);
    if (!belongsTo(name, scope) || resolve(this.directory, path) !== file) return undefined;
    // Not `stat`: a link that was put in an artifact's place could lead anywhere.
    const stats = await lstat(file).catch(() => undefined);
    const { maxAgeMs = this.maxAgeMs } = parseArtifactName(name)!;
    if (!stats?.isFile() || Date.now() - stats.mtimeMs > maxAgeMs) return undefined;
    return { [Symbol.asyncIterator]: () => createReadStream(file, 'utf8')[Symbol.asyncIterator]() };
  }

  private get retention(): Retention {
    return Retention.of(this.directory, this.maxAgeMs);
  }

  /** In pieces, because encoding 100 MB at once would hold the event loop. */
  private async *encode(text: string, size: { bytes: number }): AsyncGenerator<Buffer> {
    for (const piece of slices(text, WRITE_CHARS)) {
      await pause();
      const bytes = Buffer.from(piece);
      this.checkSize((size.bytes += bytes.length));
      yield bytes;
    }
  }

  private checkSize(bytes: number): void {
    if (bytes <= this.maxBytes) return;
    const message = `An artifact may have at most ${this.maxBytes} bytes. Raise maxArtifactBytes and maxTotalBytes to keep this one.`;
    throw Object.assign(new RangeError(message), { code: 'ARTIFACT_TOO_LARGE' });
  }
}
