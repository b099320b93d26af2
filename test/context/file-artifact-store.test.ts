import { spawnSync } from 'node:child_process';
import {
  cpSync,
  existsSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { basename, join } from 'node:path';
import { text as readAll } from 'node:stream/consumers';
import { FileArtifactStore, type FileArtifactStoreOptions } from 'nestjs-bulkhead/context';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { filesIn, temporaryDirectory } from './fixtures.js';

function setUp(options: FileArtifactStoreOptions = {}) {
  const directory = join(temporaryDirectory(), 'artifacts');
  return { directory, store: new FileArtifactStore({ directory, ...options }) };
}

afterEach(() => void vi.useRealTimers());

describe('FileArtifactStore', () => {
  it('gives back what it saved, also where a surrogate pair meets the end of a write', async () => {
    const { store } = setUp();
    const text = `x${'😀'.repeat(200_000)}`;
    expect((await readAll((await store.open(await store.save(text)))!)) === text).toBe(true);
  });

  it.skipIf(process.platform === 'win32')('keeps its files private', async () => {
    const { store, directory } = setUp();
    expect(statSync(await store.save('secret')).mode & 0o777).toBe(0o600);
    expect(statSync(directory).mode & 0o777).toBe(0o700);
  });

  it('never shows a half-written file under an artifact name', async () => {
    const { store, directory } = setUp();
    await store.save('');
    const sizes = new Set<number>();
    const state = { saving: true };
    const saved = store.save('x'.repeat(3e6)).finally(() => (state.saving = false));
    do {
      await new Promise(setImmediate);
      for (const name of filesIn(directory))
        if (name.endsWith('.txt')) sizes.add(statSync(join(directory, name)).size);
    } while (state.saving);
    await saved;
    expect(sizes).toEqual(new Set([0, 3e6]));
  });

  it('opens an artifact only in its own scope', async () => {
    const { store } = setUp();
    const [hers, shared] = [await store.save('a', { scope: 'ann' }), await store.save('a')];
    expect(await store.open(hers, { scope: 'ann' })).toBeDefined();
    expect(await store.open(hers, { scope: 'bob' })).toBeUndefined();
    expect(await store.open(hers)).toBeUndefined();
    expect(await store.open(shared, { scope: 'ann' })).toBeUndefined();
  });

  it('opens nothing but its own artifacts', async () => {
    const { store, directory } = setUp();
    const link = await store.save('replaced');
    const outside = join(directory, '..', 'outside.txt');
    writeFileSync(outside, 'private');
    writeFileSync(join(directory, 'notes.txt'), 'private');
    rmSync(link);
    symlinkSync(outside, link);
    const ofAnotherStore = await setUp().store.save('private');
    for (const path of [outside, '../outside.txt', 'notes.txt', directory, link, ofAnotherStore, '', '\0']) {
      expect(await store.open(path)).toBeUndefined();
    }
  });

  it('still opens a name of format 1', async () => {
    const directory = temporaryDirectory();
    const path = join(directory, 'v1-123456789012345678901234567890-033238775501956223.txt');
    writeFileSync(path, 'old');
    expect(await readAll((await new FileArtifactStore({ directory }).open(path, { scope: 'ann' }))!)).toBe(
      'old',
    );
  });

  it('deletes the oldest to stay within its size, also with saves at once', async () => {
    const { store, directory } = setUp({ maxTotalBytes: 350 });
    const first = await store.save('x'.repeat(100));
    await Promise.all(Array.from({ length: 10 }, () => store.save('x'.repeat(100))));
    const last = await store.save('x'.repeat(100));
    expect(filesIn(directory)).toHaveLength(3);
    expect([existsSync(first), existsSync(last)]).toEqual([false, true]);
  });

  it('refuses an expired artifact at once, and deletes it at the next save', async () => {
    vi.useFakeTimers({ toFake: ['Date'] });
    const { store } = setUp({ maxAge: '10s' });
    const path = await store.save('old');
    vi.advanceTimersByTime(50_000);
    expect(await store.open(path)).toBeUndefined();
    await store.save('new');
    expect(existsSync(path)).toBe(false);
  });

  it('cleans up after an earlier process, and leaves other files alone', async () => {
    const { store, directory } = setUp();
    const old = await store.save('old');
    for (const path of [old, `${old}.partial`, join(directory, 'notes.txt')]) {
      writeFileSync(path, 'old');
      utimesSync(path, 1, 1);
    }
    const fresh = await new FileArtifactStore({ directory }).save('new');
    expect(filesIn(directory).sort()).toEqual(['notes.txt', basename(fresh)]);
  });

  it('is not staged by git, and hides no other file from it', async () => {
    const { store, directory } = setUp();
    const git = (...args: string[]) =>
      spawnSync('git', args, { cwd: join(directory, '..'), encoding: 'utf8' });
    git('init');
    await store.save('secret');
    writeFileSync(join(directory, 'notes.txt'), '');
    git('add', '-A');
    expect(git('ls-files').stdout).toBe('artifacts/notes.txt\n');
  });

  it("leaves a .gitignore of the user's as it is", async () => {
    const directory = temporaryDirectory();
    writeFileSync(join(directory, '.gitignore'), 'mine');
    await new FileArtifactStore({ directory }).save('');
    expect(readFileSync(join(directory, '.gitignore'), 'utf8')).toBe('mine');
  });

  it('deletes what has expired with no new save: while it runs, and after a restart', async () => {
    const running = await setUp({ maxAge: 200 }).store.save('old');
    const directory = temporaryDirectory();
    const left = join(directory, 'v1-123456789012345678901234567890-033238775501956223.txt');
    writeFileSync(left, 'old');
    utimesSync(left, 1, 1);
    new FileArtifactStore({ directory });
    await expect.poll(() => [running, left].filter(existsSync), { timeout: 5000 }).toEqual([]);
  });

  it('gives each file the maxAge of the store that saved it', async () => {
    vi.useFakeTimers({ toFake: ['Date'] });
    const { store: long, directory } = setUp({ maxAge: '100h' });
    const short = new FileArtifactStore({ directory, maxAge: '1m' });
    const [kept, expired] = [await long.save('a'), await short.save('b')];
    vi.advanceTimersByTime(50 * 3_600_000);
    expect(await long.open(expired)).toBeUndefined();
    await short.save('c');
    expect(await short.open(kept)).toBeDefined();
    expect(existsSync(expired)).toBe(false);
  });

  it('makes room in the largest scope, also among the files of another process', async () => {
    const { store, directory } = setUp();
    const quiet = await store.save('x'.repeat(100), { scope: 'quiet' });
    const moved = temporaryDirectory();
    await store.save('x'.repeat(300), { scope: 'noisy' });
    cpSync(directory, moved, { recursive: true });
    const next = new FileArtifactStore({ directory: moved, maxTotalBytes: 500 });
    for (let saves = 0; saves < 10; saves++)
      expect(existsSync(await next.save('x'.repeat(150), { scope: 'noisy' }))).toBe(true);
    expect(filesIn(moved)).toHaveLength(3);
    expect(filesIn(moved)).toContain(basename(quiet));
  });

  it('clears the partial files of a process that was killed, and not those of one that writes', async () => {
    const directory = temporaryDirectory();
    const script = `
      import { readdirSync } from 'node:fs';
      import { FileArtifactStore } from 'nestjs-bulkhead/context';
      const store = new FileArtifactStore({ directory: process.argv[1] });
      for (let saves = 0; saves < 8; saves++) store.save('x'.repeat(5e6));
      while (!readdirSync(process.argv[1]).some((name) => name.endsWith('.partial'))) await new Promise(setImmediate);
      process.kill(process.pid, 'SIGKILL');`;
    spawnSync(process.execPath, ['--input-type=module', '-e', script, directory]);
    const partials = () => filesIn(directory).filter((name) => name.endsWith('.partial'));
    expect(partials()).not.toEqual([]);
    const writing = new FileArtifactStore({ directory }).save('x'.repeat(5e6));
    for (let saves = 0; saves < 5; saves++) await new FileArtifactStore({ directory }).save('');
    await writing;
    expect(partials()).toEqual([]);
  });

  it('measures one artifact in bytes, and leaves nothing of one that is too large', async () => {
    const { store, directory } = setUp({ maxArtifactBytes: 100 });
    await expect(store.save('é'.repeat(51))).rejects.toThrow('at most 100 bytes');
    expect(filesIn(directory)).toEqual([]);
    await store.save('é'.repeat(50));
  });
});
