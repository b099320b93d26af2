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
import { CellRouter, FileCellStore } from 'nestjs-bulkhead/routing';
import { afterAll, describe, expect, it } from 'vitest';
import { behavesAsCellStore } from './store-behaviour.js';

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

it('writes format version 1', async () => {
  const path = newFile();
  const store = new FileCellStore({ path });
  await store.replace({ tenant: 'acme', to: { cell: 'a' }, capacity: 2 });
  await store.setDraining('a', true);
  expect(readFileSync(path, 'utf8')).toBe(VERSION_1[0]! + VERSION_1[1] + VERSION_1[6]);
});

it('goes on from a write that was cut short at any byte', async () => {
  const whole = VERSION_1[0]! + VERSION_1[1];
  for (let length = 0; length < whole.length; length++) {
    const path = newFile(whole.slice(0, length));
    expect(await newRouter(path).cellFor('globex')).toBe('a');
    expect(await newRouter(path).status()).toMatchObject([{ tenants: 1 }, { tenants: 0 }]);
  }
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

it("reads a backup that takes the file's place", async () => {
  const path = newFile();
  const store = new FileCellStore({ path });
  await store.replace({ tenant: 'acme', to: { cell: 'b' }, capacity: 1 });
  renameSync(newFile(VERSION_1.join('')), path);
  expect(await store.get('acme')).toMatchObject({ cell: 'a' });
});

it('agrees with other processes after a backup is copied over the file and it grows again', async () => {
  const path = newFile();
  const [idle, busy] = [newRouter(path), newRouter(path)];
  await idle.move('t1', 'a');
  const backup = readFileSync(path);
  await idle.move('t2', 'a');
  writeFileSync(path, backup);
  await busy.move('t3', 'b');
  await busy.move('t2', 'b');
  expect([await idle.find('t2'), await idle.find('t3')]).toEqual(['b', 'b']);
  expect(await idle.status()).toEqual(await busy.status());
});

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
