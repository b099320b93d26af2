import { fork } from 'node:child_process';
import { once } from 'node:events';
import fc from 'fast-check';
import { CellRouter, type CellStore } from 'nestjs-bulkhead/routing';
import { beforeEach, expect, it, onTestFinished } from 'vitest';
import { deferred } from '../../support/async.js';

/** An empty place to keep assignments: `open` gives another store on it, and `where` tells a process of it. */
interface Storage {
  open(): CellStore;
  where: object;
}

const named = (count: number) => Array.from({ length: count }, (_, index) => `t${index}`);
const cellsOf = (capacities: Record<string, number>) =>
  Object.entries(capacities).map(([id, capacity]) => ({ id, capacity }));
const atOnce = { copy: () => {}, waitBeforeCopy: 0 };
const counts = async (router: CellRouter) => (await router.status()).map(({ tenants }) => tenants);

/** What every store must do for a `CellRouter`. */
export function behavesAsCellStore(newStorage: () => Storage) {
  let storage: Storage;
  beforeEach(() => {
    storage = newStorage();
  });

  const newRouter = (capacities: Record<string, number>) =>
    new CellRouter({
      cells: cellsOf(capacities),
      store: storage.open(),
      cacheDuration: 0,
      storeTimeout: '25s',
    });
  /** A router with nothing cached can answer only from the store. */
  const stored = (tenant: string) => newRouter({ a: 0, b: 0, c: 0 }).find(tenant);

  async function startProcess(action: string, capacities: Record<string, number>, tenants: string[]) {
    const job = JSON.stringify({ action, where: storage.where, cells: cellsOf(capacities), tenants });
    const child = fork(new URL('router-process.mjs', import.meta.url), [job], { execArgv: [] });
    onTestFinished(() => void child.kill());
    await once(child, 'message');
    return child;
  }

  async function holdMove(router: CellRouter, tenant: string, cell: string) {
    const [copying, copied] = [deferred(), deferred()];
    const outcome = router.move(tenant, cell, { ...atOnce, copy: () => (copying.resolve(), copied.promise) });
    await copying.promise;
    return () => (copied.resolve(), outcome);
  }

  it('keeps assignments, and moves nobody when a cell is added', async () => {
    const tenants = ['', '__proto__', 'Acme', 'acme', 'line\nbreak\x1e', '"}]', '東京 🙂', '{tag}'];
    const router = newRouter({ a: 10, b: 10 });
    const before = await Promise.all(tenants.map((tenant) => router.cellFor(tenant)));
    const grown = newRouter({ c: 10, b: 10, a: 10 });
    expect(await Promise.all(tenants.map((tenant) => grown.cellFor(tenant)))).toEqual(before);
    expect(await counts(grown)).toEqual([0, 4, 4]);
    expect(await grown.cellFor('newcomer')).toBe('c');
  });

  it('spreads a burst of new tenants in proportion to capacity', async () => {
    const router = newRouter({ a: 1000, b: 3000 });
    await Promise.all(named(200).map((tenant) => router.cellFor(tenant)));
    expect(Math.abs((await counts(router))[0]! - 50)).toBeLessThan(15);
  });

  it('says to add a cell when all are full, until a tenant leaves', async () => {
    const router = newRouter({ a: 1, b: 1 });
    for (const tenant of named(2)) await router.cellFor(tenant);
    await expect(router.cellFor('late')).rejects.toMatchObject({
      reason: 'all-cells-full',
      message: expect.stringContaining('Add a cell'),
    });
    await router.remove('t0');
    expect(await router.find('t0')).toBeUndefined();
    expect(await router.cellFor('late')).toBe('a');
  });

  it('makes racing processes agree, and fills no cell past its capacity', async () => {
    const capacities = { a: 40, b: 60, c: 50 };
    const tenants = named(200);
    const children = await Promise.all(
      [tenants, tenants, tenants.toReversed()].map((order) => startProcess('place', capacities, order)),
    );
    const answers = await Promise.all(
      children.map(async (child) => (child.send('go'), (await once(child, 'message'))[0])),
    );
    expect(answers[1]).toEqual(answers[0]);
    expect(answers[2]).toEqual(answers[0]);
    const given = (answer: string) => Object.values(answers[0]).filter((each) => each === answer).length;
    expect(['a', 'b', 'c', 'all-cells-full'].map(given)).toEqual([40, 60, 50, 50]);
  });

  it('keeps the tenant in the old cell, and holds a place in the new, until the copy is done', async () => {
    const router = newRouter({ a: 1, b: 1 });
    await router.cellFor('acme');
    const finish = await holdMove(router, 'acme', 'b');
    expect(await stored('acme')).toBe('a');
    await expect(router.cellFor('globex')).rejects.toMatchObject({ reason: 'all-cells-full' });
    await finish();
    expect(await stored('acme')).toBe('b');
    expect(await counts(router)).toEqual([0, 1]);
  });

  it('copies nothing to a full cell, and undoes a move whose copy fails', async () => {
    const router = newRouter({ a: 1, b: 1, c: 1 });
    await router.move('acme', 'a');
    await router.move('globex', 'b');
    const copy = () => Promise.reject(new Error('copy failed'));
    await expect(router.move('acme', 'b', { ...atOnce, copy })).rejects.toMatchObject({
      reason: 'cell-full',
    });
    await expect(router.move('acme', 'c', { ...atOnce, copy })).rejects.toThrow('copy failed');
    expect(await stored('acme')).toBe('a');
    expect(await counts(router)).toEqual([1, 1, 0]);
  });

  it('leaves a tenant in its old cell when the mover is killed, and finishes when run again', async () => {
    const router = newRouter({ a: 1, b: 1 });
    await router.cellFor('acme');
    const child = await startProcess('crash', { a: 1, b: 1 }, ['acme']);
    child.send('go');
    expect(await once(child, 'exit')).toEqual([null, 'SIGKILL']);
    expect(await stored('acme')).toBe('a');
    const copies: unknown[] = [];
    await router.move('acme', 'b', { ...atOnce, copy: (move) => copies.push(move) });
    expect(copies).toEqual([{ tenant: 'acme', from: 'a', to: 'b' }]);
    expect(await stored('acme')).toBe('b');
    expect(await counts(router)).toEqual([0, 1]);
  });

  it.each([
    ['c', [0, 0, 1]],
    ['a', [1, 0, 0]],
  ])('lets a later move to %s win over one that is still copying', async (cell, expected) => {
    const router = newRouter({ a: 1, b: 1, c: 1 });
    await router.cellFor('acme');
    const finish = await holdMove(router, 'acme', 'b');
    await newRouter({ a: 1, b: 1, c: 1 }).move('acme', cell, atOnce);
    await expect(finish()).rejects.toMatchObject({ reason: 'move-superseded' });
    expect(await stored('acme')).toBe(cell);
    expect(await counts(router)).toEqual(expected);
  });

  it('drains a cell, resumes after a failure, and keeps it closed for every router', async () => {
    const capacities = { a: 10, b: 10, c: 10 };
    const router = newRouter(capacities);
    for (const tenant of named(6)) await router.move(tenant, 'a');
    const copied: string[] = [];
    const failOnThird = ({ tenant }: { tenant: string }) =>
      copied.length === 2 ? Promise.reject(new Error('copy failed')) : copied.push(tenant);
    await expect(router.drain('a', { ...atOnce, copy: failOnThird })).rejects.toThrow('copy failed');
    expect(await counts(router)).toEqual([4, 1, 1]);
    expect(await router.drain('a', { ...atOnce, copy: ({ tenant }) => copied.push(tenant) })).toBe(4);
    expect(copied.sort()).toEqual(named(6));
    expect(await counts(router)).toEqual([0, 3, 3]);

    const other = newRouter(capacities);
    expect(await other.cellFor('newcomer')).toBe('b');
    await expect(other.move('t0', 'a', atOnce)).rejects.toMatchObject({ reason: 'cell-full' });
    await router.reopen('a');
    expect(await other.cellFor('later')).toBe('a');
  });

  it('calls off a move into a cell that is drained, and finishes one out of it', async () => {
    const router = newRouter({ a: 2, b: 2 });
    await router.move('leaving', 'a');
    await router.move('arriving', 'b');
    await holdMove(router, 'leaving', 'b');
    const finish = await holdMove(router, 'arriving', 'a');
    expect(await router.drain('a', atOnce)).toBe(1);
    await expect(finish()).rejects.toMatchObject({ reason: 'move-superseded' });
    expect(await counts(router)).toEqual([0, 2]);
  });

  it('stops a drain for which the other cells have no room', async () => {
    const router = newRouter({ a: 2, b: 1 });
    for (const tenant of named(2)) await router.move(tenant, 'a');
    await expect(router.drain('a', atOnce)).rejects.toMatchObject({ reason: 'all-cells-full' });
    expect(await counts(router)).toEqual([1, 1]);
  });

  it('moves nobody without a copy', async () => {
    const router = newRouter({ a: 1, b: 1 });
    await router.move('acme', 'a');
    await expect(router.move('acme', 'b')).rejects.toThrow('copy is required');
    await expect((router as any).drain('a')).rejects.toThrow('copy is required');
    expect(await router.status()).toMatchObject([{ tenants: 1, draining: false }, { tenants: 0 }]);
  });

  it('changes no assignment to a cell that it does not list', async () => {
    const owner = newRouter({ a: 1, b: 1, c: 1 });
    await owner.move('acme', 'a');
    await owner.move('globex', 'b');
    const finish = await holdMove(owner, 'globex', 'c');
    const other = newRouter({ b: 5, x: 5 });
    for (const change of [
      () => other.remove('acme'),
      () => other.move('acme', 'x', atOnce),
      () => other.remove('globex'),
      () => other.move('globex', 'b'),
      () => other.drain('b', atOnce),
    ])
      await expect(change()).rejects.toMatchObject({ reason: 'unknown-cell' });
    await finish();
    expect([await stored('acme'), await stored('globex')]).toEqual(['a', 'c']);
  });

  it('counts right and keeps capacity under any mix of concurrent changes', async () => {
    const capacities = { a: 2, b: 2, c: 1 };
    const step = fc.tuple(fc.nat(5), fc.constantFrom(...named(7)), fc.constantFrom('a', 'b', 'c'));
    await fc.assert(
      fc.asyncProperty(
        fc.array(fc.array(step, { minLength: 4 }), { minLength: 3, maxLength: 3 }),
        async (scripts) => {
          storage = newStorage();
          await Promise.all(
            scripts.map(async (script) => {
              const router = newRouter(capacities);
              for (const [kind, tenant, cell] of script) {
                const actions = [
                  () => router.cellFor(tenant),
                  () => router.move(tenant, cell, atOnce),
                  () => router.move(tenant, cell, { ...atOnce, copy: () => router.status() }),
                  () => router.remove(tenant),
                  () => router.drain(cell, atOnce),
                  () => router.reopen(cell),
                ];
                const outcome = await actions[kind]!().then(
                  () => 'done',
                  (error) => error.reason,
                );
                expect(outcome).toMatch(/done|full|superseded/);
                for (const { tenants, capacity } of await router.status())
                  expect(tenants).toBeLessThanOrEqual(capacity);
              }
            }),
          );
          const homes = await Promise.all(named(7).map(stored));
          const living = ['a', 'b', 'c'].map((cell) => homes.filter((home) => home === cell).length);
          expect(await counts(newRouter(capacities))).toEqual(living);
        },
      ),
      { seed: 6, numRuns: 15 },
    );
  });
}
