import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import {
  appendFileSync,
  existsSync,
  mkdtempSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Logger } from '@nestjs/common';
import fc from 'fast-check';
import { CellRouter, FileCellStore } from 'nestjs-bulkhead/routing';
import { afterAll, describe, expect, it } from 'vitest';
import { behavesAsCellStore } from './store-behaviour.js';

Logger.overrideLogger(false);
const folder = mkdtempSync(join(tmpdir(), 'bulkhead-cells-'));
afterAll(() => rmSync(folder, { recursive: true }));

let files = 0;
function newFile(content?: string) {
  const path = join(folder, `${files++}.cells`);
  if (content !== undefined) writeFileSync(path, content);
  return path;
}

const cells = ['a', 'b'].map((id) => ({ id, capacity: 5000 }));
const newRouter = (path: string) =>
  new CellRouter({ cells, store: new FileCellStore({ path }), cacheDuration: 0, storeTimeout: '25s' });

// Users have files like this one. Every later release must read it.
const VERSION_1 = [
  '{"format":"nestjs-bulkhead/cells","version":1}',
  '{"tenant":"acme","to":{"cell":"a"},"capacity":2}',
  '{"tenant":"acme","from":{"cell":"a"},"to":{"cell":"a","move":{"to":"b","id":"m1"}},"capacity":1}',
  '{"tenant":"refused","to":{"cell":"b"},"capacity":1}',
  '{"tenant":"gone","to":{"cell":"a"},"capacity":2}',
  '{"tenant":"gone","from":{"cell":"a"},"capacity":0}',
  '{"cell":"a","draining":true}',
].map((record) => `\x1e${record}\n`);

describe('as a cell store', () => {
  behavesAsCellStore(() => {
    const where = { path: newFile() };
    return { where, open: () => new FileCellStore(where) };
  });
});

it('reads format version 1', async () => {
  const store = new FileCellStore({ path: newFile(VERSION_1.join('')) });
  expect(await Promise.all(['acme', 'refused', 'gone'].map((tenant) => store.get(tenant)))).toEqual([
    { cell: 'a', move: { to: 'b', id: 'm1' } },
    undefined,
    undefined,
  ]);
  expect(Object.fromEntries(await store.usage())).toEqual({
    a: { tenants: 1, draining: true },
    b: { tenants: 1, draining: false },
  });
});

it('writes format version 1, with checksums in the form of headers', async () => {
  const path = newFile();
  const store = new FileCellStore({ path });
  await store.replace({ tenant: 'acme', to: { cell: 'a' }, capacity: 2 });
  await store.setDraining('a', true);
  const withChecksum = (text: string, lines: number) => {
    const sha256 = createHash('sha256').update(text).digest('hex').slice(0, 16);
    return `${text}\x1e{"format":"nestjs-bulkhead/cells","version":1,"lines":${lines},"sha256":"${sha256}"}\n`;
  };
  expect(readFileSync(path, 'utf8')).toBe(
    withChecksum(withChecksum(VERSION_1[0]! + VERSION_1[1], 2) + VERSION_1[6], 4),
  );
});

it('goes on from a write that was cut short at any byte', async () => {
  const whole = VERSION_1[0]! + VERSION_1[1];
  for (let length = 0; length < whole.length - 1; length++) {
    const path = newFile(whole.slice(0, length));
    expect(await newRouter(path).cellFor('globex')).toBe('a');
    expect(await newRouter(path).status()).toMatchObject([{ tenants: 1 }, { tenants: 0 }]);
  }
});

it('keeps a last record whose line ending was removed', async () => {
  const path = newFile(VERSION_1.slice(0, 2).join('').trimEnd());
  const routers = [newRouter(path), newRouter(path)];
  expect(await Promise.all(routers.map((router) => router.find('acme')))).toEqual(['a', 'a']);
  await routers[0]!.cellFor('globex');
  expect(await newRouter(path).status()).toMatchObject([{ tenants: 1 }, { tenants: 1 }]);
});

it('picks up a record that was half written when it last looked', async () => {
  const path = newFile(VERSION_1[0] + VERSION_1[1]!.slice(0, 20));
  const store = new FileCellStore({ path });
  expect(await store.get('acme')).toBeUndefined();
  appendFileSync(path, VERSION_1[1]!.slice(20));
  expect(await store.get('acme')).toEqual({ cell: 'a' });
});

it('reads a file of many chunks', async () => {
  const path = newFile();
  const tenants = Array.from({ length: 2000 }, (_, index) => `${'東'.repeat(100)}${index}`);
  const [writer, reader] = [newRouter(path), newRouter(path)];
  const placed = await Promise.all(tenants.map((tenant) => writer.cellFor(tenant)));
  expect(await Promise.all(tenants.map((tenant) => reader.find(tenant)))).toEqual(placed);
});

it.each([
  ['another kind of file', '{"name":"my-app"}', 'is not a file of cell assignments'],
  [
    'a later format',
    VERSION_1[0]!.replace(':1', ':2'),
    'has format version 2, and this release reads version 1',
  ],
  ['a zeroed record', VERSION_1.with(3, '\0'.repeat(VERSION_1[3]!.length)).join(''), 'is damaged at line 4'],
  ['a blanked record', VERSION_1.with(3, ' '.repeat(VERSION_1[3]!.length)).join(''), 'is damaged at line 4'],
  ['a zeroed end', VERSION_1.with(6, '\x1e{"cell\0\0\0').join(''), 'is damaged at line 7'],
  ['a damaged line', VERSION_1.join('').replace('"refused"', 'refused"'), 'is damaged at line 4'],
])('refuses %s, and leaves it as it is', async (_name, content, message) => {
  const path = newFile(content);
  const store = new FileCellStore({ path });
  await expect(store.load()).rejects.toThrow(message);
  await expect(store.setDraining('a', true)).rejects.toThrow(message);
  expect(readFileSync(path, 'utf8')).toBe(content);
});

it('treats a file that has gone as an outage, not as a new start', async () => {
  const path = newFile();
  const router = newRouter(path);
  await router.move('acme', 'b');
  renameSync(path, `${path}.away`);
  expect(await router.cellFor('acme')).toBe('b');
  await expect(router.cellFor('globex')).rejects.toMatchObject({ reason: 'store-unavailable' });
  expect(existsSync(path)).toBe(false);
  renameSync(`${path}.away`, path);
  expect(await router.cellFor('globex')).toBe('a');
});

const tenants = Array.from({ length: 10 }, (_, index) => `t${index}`);

/** A router that has put every tenant in cell b, where an empty store would not. */
async function fileInUse() {
  const path = newFile();
  const router = newRouter(path);
  for (const tenant of tenants) await router.move(tenant, 'b');
  return { path, router, whole: readFileSync(path) };
}

it.each<[string, (path: string, whole: Buffer) => unknown]>([
  ['cut short', (path, whole) => writeFileSync(path, whole.subarray(0, whole.length / 2))],
  ['zeroed in the middle', (path, whole) => writeFileSync(path, Buffer.from(whole).fill(0, 200, 300))],
  ['replaced by an old backup', (path) => renameSync(newFile(VERSION_1.join('')), path)],
  [
    'deleted, and started again by another router',
    async (path) => {
      rmSync(path);
      const other = newRouter(path);
      for (const tenant of [...tenants, 'more']) await other.cellFor(tenant);
    },
  ],
])('keeps its answers and assigns nobody while the file is %s', async (_name, damage) => {
  const { path, router, whole } = await fileInUse();
  await damage(path, whole);
  const damaged = readFileSync(path);
  for (const tenant of tenants) expect(await router.cellFor(tenant)).toBe('b');
  await expect(router.cellFor('globex')).rejects.toThrow(`${path} is damaged`);
  expect(readFileSync(path)).toEqual(damaged);
  renameSync(newFile(whole.toString()), path);
  expect(await router.cellFor('globex')).toBe('a');
});

it('names any damage to its records when it is opened, or loses nothing', async () => {
  const { whole } = await fileInUse();
  const records = whole.subarray(0, whole.lastIndexOf('\x1e'));
  const lines = whole.toString().split(/(?<=\n)/);
  const overwritten = fc
    .tuple(
      fc.nat(records.length - 80),
      fc.integer({ min: 1, max: 80 }),
      fc.constantFrom('\0', ' ', 'a', '\n'),
    )
    .map(([at, length, byte]) =>
      Buffer.from(whole)
        .fill(byte, at, at + length)
        .toString(),
    );
  const lineRemoved = fc.nat(lines.length - 1).map((at) => lines.toSpliced(at, 1).join(''));
  await fc.assert(
    fc.asyncProperty(fc.oneof(overwritten, lineRemoved), async (content) => {
      const router = newRouter(newFile(content));
      const found = await Promise.all(tenants.map((tenant) => router.find(tenant))).catch(String);
      expect(String(found)).toMatch(/^b(,b){9}$|is damaged/);
    }),
    { seed: 11, numRuns: 200 },
  );
});

it('places 100,000 new tenants at once in a small heap', async () => {
  const program = `
    import { CellRouter, FileCellStore } from 'nestjs-bulkhead/routing';
    const cells = Array.from({ length: 10 }, (_, index) => ({ id: 'c' + index, capacity: 10_000 }));
    const router = new CellRouter({ cells, store: new FileCellStore({ path: process.argv[1] }) });
    await Promise.all(Array.from({ length: 100_000 }, (_, index) => router.cellFor('t' + index)));
    console.log((await router.status()).map(({ tenants }) => tenants).join());`;
  const flags = ['--max-old-space-size=192', '--input-type=module', '-e'];
  const { stdout } = await promisify(execFile)(process.execPath, [...flags, program, newFile()]);
  expect(stdout.trim()).toBe(Array(10).fill(10_000).join());
}, 120_000);

it('treats a file that was emptied as an outage, not as a new start', async () => {
  const path = newFile();
  const router = newRouter(path);
  await router.move('acme', 'b');
  const backup = readFileSync(path);
  writeFileSync(path, '');
  expect(await router.cellFor('acme')).toBe('b');
  await expect(router.cellFor('globex')).rejects.toThrow('has been emptied');
  expect(readFileSync(path, 'utf8')).toBe('');
  writeFileSync(path, backup);
  expect(await router.cellFor('globex')).toBe('a');
});
