import { lstat, readdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseArtifactName } from './artifact-name.js';
import { isAbandoned, isPartial } from './partial-file.js';

interface StoredFile {
  owner: string | undefined;
  bytes: number;
  savedAt: number;
  expiresAt: number;
}

/** Other processes may share the directory, but listing it on every save would make saving quadratic. */
const RELIST_MS = 60_000;
/** A file of version 1 may come from a store with the default `maxAge`. */
const VERSION_1_MIN_AGE_MS = 86_400_000;
/** Not `*`: the directory may hold files of the user's too. */
const GITIGNORE = '# Saved tool outputs can hold secrets.\n/v[0-9]-*-*.txt*\n/.gitignore\n';

/** Only directories that hold files, so that many stores on one directory share one list and one timer. */
const byDirectory = new Map<string, Retention>();

/** Deletes the artifacts of one directory when they expire, or when they take too much room. */
export class Retention {
  /** Oldest first. */
  private files = new Map<string, StoredFile>();
  private readonly bytesByOwner = new Map<string | undefined, number>();
  private bytes = 0;
  private hasPartials = false;
  private nextListAt = 0;
  private nextExpiryAt = Infinity;
  private version1AgeMs = VERSION_1_MIN_AGE_MS;
  private timer: NodeJS.Timeout | undefined;
  private last: Promise<unknown> = Promise.resolve();

  private constructor(private readonly directory: string) {}

  static of(directory: string, maxAgeMs: number): Retention {
    const retention = byDirectory.get(directory) ?? new Retention(directory);
    byDirectory.set(directory, retention);
    retention.version1AgeMs = Math.max(retention.version1AgeMs, maxAgeMs);
    return retention;
  }

  /** Lists the directory anew, for what other processes left. It may not exist yet. */
  refresh(): void {
    this.nextListAt = 0;
    this.sweep().catch(() => {});
  }

  /** Deletes what has expired. */
  sweep(): Promise<void> {
    return this.inTurn(async () => {
      if (Date.now() >= this.nextListAt) await this.list();
      if (Date.now() < this.nextExpiryAt) return;
      let next = Infinity;
      for (const [name, { expiresAt }] of this.files) {
        if (Date.now() >= expiresAt) await this.remove(name);
        else next = Math.min(next, expiresAt);
      }
      this.nextExpiryAt = next;
    });
  }

  /** Counts a file that was just saved, and deletes others until all are within `maxBytes`. */
  add(name: string, bytes: number, maxBytes: number): Promise<void> {
    return this.inTurn(async () => {
      this.forget(name);
      this.remember(name, this.describe(name, bytes, Date.now()));
      while (this.bytes > maxBytes) await this.remove(this.oldestOfLargestScope(name));
    });
  }

  /** Keeps the artifacts out of git. A file that is there already is left as it is. */
  async ignoreInGit(): Promise<void> {
    await writeFile(join(this.directory, '.gitignore'), GITIGNORE, { flag: 'wx' }).catch(() => {});
  }

  private inTurn(change: () => Promise<void>): Promise<void> {
    const done = this.last.then(change);
    const last: Promise<void> = done
      .catch(() => {})
      .then(() => {
        if (this.last === last) this.schedule();
      });
    this.last = last;
    return done;
  }

  private schedule(): void {
    clearTimeout(this.timer);
    if (this.files.size === 0 && !this.hasPartials) return void byDirectory.delete(this.directory);
    byDirectory.set(this.directory, this);
    const untilExpiry = Math.max(1000, this.nextExpiryAt - Date.now());
    this.timer = setTimeout(
      () => void this.sweep().catch(() => {}),
      Math.min(RELIST_MS, untilExpiry),
    ).unref();
  }

  private oldestOfLargestScope(spared: string): string {
    const { owner: sparedOwner, bytes: sparedBytes } = this.files.get(spared)!;
    let largest = { owner: sparedOwner, bytes: 0 };
    for (const [owner, bytes] of this.bytesByOwner) {
      const hasOthers = owner !== sparedOwner || bytes > sparedBytes;
      if (hasOthers && bytes > largest.bytes) largest = { owner, bytes };
    }
    for (const [name, { owner }] of this.files) if (owner === largest.owner) return name;
    return spared;
  }

  private describe(name: string, bytes: number, savedAt: number): StoredFile {
    const { owner, maxAgeMs = this.version1AgeMs } = parseArtifactName(name)!;
    return { owner, bytes, savedAt, expiresAt: savedAt + maxAgeMs };
  }

  private remember(name: string, file: StoredFile): void {
    this.files.set(name, file);
    this.count(file.owner, file.bytes);
    this.nextExpiryAt = Math.min(this.nextExpiryAt, file.expiresAt);
  }

  private forget(name: string): void {
    const file = this.files.get(name);
    if (file) this.count(file.owner, -file.bytes);
    this.files.delete(name);
  }

  private count(owner: string | undefined, bytes: number): void {
    this.bytes += bytes;
    this.bytesByOwner.set(owner, (this.bytesByOwner.get(owner) ?? 0) + bytes);
  }

  private remove(name: string): Promise<void> {
    this.forget(name);
    return rm(join(this.directory, name), { force: true });
  }

  private async list(): Promise<void> {
    const found: [string, StoredFile][] = [];
    this.hasPartials = false;
    for (const name of await readdir(this.directory).catch(() => [])) {
      if (!parseArtifactName(name) && !isPartial(name)) continue;
      // Another process may have deleted it since.
      const stats = await lstat(join(this.directory, name)).catch(() => undefined);
      if (!stats?.isFile()) continue;
      if (!isPartial(name)) found.push([name, this.describe(name, stats.size, stats.mtimeMs)]);
      else if (isAbandoned(name, stats.mtimeMs)) await this.remove(name);
      else this.hasPartials = true;
    }
    this.files = new Map();
    this.bytesByOwner.clear();
    this.bytes = 0;
    for (const [name, file] of found.sort(([, a], [, b]) => a.savedAt - b.savedAt)) this.remember(name, file);
    this.nextListAt = Date.now() + RELIST_MS;
    if (found.length > 0) await this.ignoreInGit();
  }
}
