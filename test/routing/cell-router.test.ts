// What the router does on its own. test/routing/stores runs it on the real stores.
import { Logger } from '@nestjs/common';
import { CellRouter, type CellChange, type CellRouterOptions, type CellStore } from 'nestjs-bulkhead/routing';
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { CellTable } from '../../lib/routing/stores/cell-table.js';
import { deferred, settle } from '../support/async.js';

/** A store whose answers the test can hold back or fail, through `gate`. */
class GatedStore implements CellStore {
  readonly table = new CellTable();
  reads = 0;
  gate = async (): Promise<void> => {};

  async get(tenant: string) {
    this.reads++;
    const assignment = this.table.assignments.get(tenant);
    await this.gate();
    return assignment;
  }

  async replace(change: CellChange) {
    await this.gate();
    this.table.replace(change);
    return this.table.assignments.get(change.tenant);
  }

  async usage() {
    await this.gate();
    return this.table.usage;
  }

  async setDraining(cell: string, draining: boolean) {
    this.table.setDraining(cell, draining);
  }

  async *tenantsIn() {
    yield* this.table.assignments.keys();
  }
}

const cells = ['a', 'b', 'c'].map((id) => ({ id, capacity: 1000 }));
const never = () => new Promise<never>(() => {});
const down = () => Promise.reject(new Error('connection refused'));
const atOnce = { copy: () => {}, waitBeforeCopy: 0 };
let store: GatedStore;
const newRouter = (options?: Partial<CellRouterOptions>) => new CellRouter({ cells, store, ...options });

async function advance(ms: number) {
  await vi.advanceTimersByTimeAsync(ms);
  await settle();
}

beforeEach(() => {
  store = new GatedStore();
  vi.spyOn(Logger.prototype, 'error')
    .mockClear()
    .mockImplementation(() => {});
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
});
afterEach(() => vi.useRealTimers());

describe('known tenants', () => {
  it('asks the store once for many requests, and leaves no timer', async () => {
    const router = newRouter();
    await Promise.all(Array.from({ length: 50 }, () => router.cellFor('acme')));
    await router.cellFor('acme');
    expect(store.reads).toBe(1);
    expect(vi.getTimerCount()).toBe(0);
  });

  it("sees another router's move after cacheDuration", async () => {
    const router = newRouter();
    await router.cellFor('acme');
    await newRouter().move('acme', 'b', atOnce);
    await advance(4999);
    expect(await router.cellFor('acme')).toBe('a');
    await advance(1);
    expect(await router.cellFor('acme')).toBe('b');
  });

  it('lets the new cell serve a moved tenant at once', async () => {
    const router = newRouter();
    await router.cellFor('acme');
    expect(await router.serves('b', 'acme')).toBe(false);
    await newRouter().move('acme', 'b', atOnce);
    expect(await router.serves('b', 'acme')).toBe(true);
  });

  it('does not let a slow read undo a move', async () => {
    const router = newRouter();
    await newRouter().cellFor('acme');
    const slow = deferred();
    store.gate = () => slow.promise;
    const lookup = router.cellFor('acme');
    store.gate = async () => {};
    await router.move('acme', 'b', atOnce);
    slow.resolve();
    await lookup;
    expect(await router.cellFor('acme')).toBe('b');
  });

  it('keeps the latest cacheSize tenants', async () => {
    const router = newRouter({ cacheSize: 10 });
    const tenants = Array.from({ length: 105 }, (_, index) => `t${index}`);
    for (const tenant of tenants) await Promise.all([router.cellFor(tenant), router.cellFor('regular')]);
    store.gate = down;
    const outcomes = await Promise.allSettled(
      ['regular', ...tenants.toReversed()].map((each) => router.cellFor(each)),
    );
    const routed = outcomes.map(({ status }) => status === 'fulfilled');
    expect(routed.slice(0, 10)).not.toContain(false);
    expect(routed.slice(10)).not.toContain(true);
  });
});

describe('while the store is down', () => {
  it('routes known tenants, however old the answer, and refuses others', async () => {
    const router = newRouter();
    await router.cellFor('acme');
    store.gate = down;
    await advance(86_400_000);
    expect(await router.cellFor('acme')).toBe('a');
    await expect(router.cellFor('globex')).rejects.toMatchObject({
      code: 'BULKHEAD_CELL_ROUTING',
      reason: 'store-unavailable',
      message: 'The cell store is unavailable: connection refused',
    });
  });

  it('waits for a hung store once, briefly, and then sends one read at a time', async () => {
    const router = newRouter();
    const tenants = ['acme', 'globex', 'initech', 'umbrella'];
    for (const tenant of tenants) await router.cellFor(tenant);
    await advance(5000);
    store.gate = never;
    store.reads = 0;
    const first = router.cellFor('acme');
    await advance(250);
    expect(await first).toBe('a');
    for (const tenant of tenants.slice(1)) await router.cellFor(tenant);
    expect(store.reads).toBe(1);
  });

  it('refuses an unknown tenant after storeTimeout', async () => {
    store.gate = never;
    const outcome = newRouter({ storeTimeout: '1s' })
      .cellFor('acme')
      .catch((error) => error);
    await advance(1000);
    expect((await outcome).message).toContain('no answer within storeTimeout (1000 ms)');
  });

  it('follows the store again once it is back', async () => {
    const router = newRouter({ cacheDuration: 0 });
    await router.cellFor('acme');
    store.gate = down;
    await router.cellFor('acme');
    store.gate = async () => {};
    await router.cellFor('acme');
    await settle();
    await newRouter().move('acme', 'c', atOnce);
    expect(await router.cellFor('acme')).toBe('c');
  });

  it("reports the hook's error when the move cannot be undone either", async () => {
    const router = newRouter();
    await router.cellFor('acme');
    const copy = () => {
      store.gate = down;
      throw new Error('disk full');
    };
    await expect(router.move('acme', 'b', { ...atOnce, copy })).rejects.toThrow('disk full');
    expect(store.table.assignments.get('acme')?.cell).toBe('a');
  });
});

describe('a move', () => {
  const moving = { reason: 'tenant-moving' };

  it("copies only once every cell refuses the tenant and its requests have had 5 s, whatever the cells' cacheDuration", async () => {
    const [mover, cell] = [newRouter({ cacheDuration: 0 }), newRouter({ cacheDuration: '1h' })];
    await cell.cellFor('acme');
    const copied = deferred();
    const copy = vi.fn(() => copied.promise);
    const move = mover.move('acme', 'b', { copy });
    await advance(1000);
    await expect(cell.serves('a', 'acme')).rejects.toMatchObject(moving);
    await expect(cell.serves('b', 'acme')).rejects.toMatchObject(moving);
    expect(await cell.serves('c', 'acme')).toBe(false);
    await advance(4999);
    expect(copy).not.toHaveBeenCalled();
    await advance(1);
    expect(copy).toHaveBeenCalledOnce();
    copied.resolve();
    await move;
    expect(await cell.cellFor('acme')).toBe('b');
    expect([await cell.serves('a', 'acme'), await cell.serves('b', 'acme')]).toEqual([false, true]);
  });

  async function markedBehindItsBack(before = async (_cell: CellRouter) => {}) {
    const cell = newRouter();
    await cell.cellFor('acme');
    await advance(5000);
    await before(cell);
    store.gate = async () => {};
    void newRouter().move('acme', 'b', { copy: never });
    await advance(1000);
    return cell;
  }

  it('is seen by a cell whose store is slow', async () => {
    const cell = await markedBehindItsBack();
    store.gate = () => new Promise((resolve) => setTimeout(resolve, 600));
    const outcome = cell.serves('a', 'acme').catch((error) => error);
    await advance(600);
    expect(await outcome).toMatchObject(moving);
  });

  it.each([
    ['failed', down],
    ['hung', never],
  ])('is seen by the first request after the store has %s', async (_name, gate) => {
    const cell = await markedBehindItsBack(async (cell) => {
      store.gate = gate;
      const served = cell.serves('a', 'acme');
      await advance(5000);
      expect(await served).toBe(true);
    });
    await expect(cell.serves('a', 'acme')).rejects.toMatchObject(moving);
  });

  it('that was seen is not forgotten when the store goes down', async () => {
    const cell = await markedBehindItsBack();
    await cell.find('acme');
    store.gate = down;
    await expect(cell.serves('a', 'acme')).rejects.toMatchObject({ reason: 'store-unavailable' });
    await expect(cell.cellFor('acme')).rejects.toMatchObject({ reason: 'store-unavailable' });
  });

  it('copies nothing if it was overtaken while it waited', async () => {
    await newRouter().cellFor('acme');
    const copy = vi.fn();
    const first = newRouter()
      .move('acme', 'b', { copy })
      .catch((error) => error);
    await settle();
    await newRouter().move('acme', 'b', atOnce);
    await advance(10_000);
    expect(await first).toMatchObject({ reason: 'move-superseded' });
    expect(copy).not.toHaveBeenCalled();
  });

  it('of a drain shares its wait with a batch of others', async () => {
    const router = newRouter();
    for (let index = 0; index < 15; index++) await router.move(`t${index}`, 'a');
    const copy = vi.fn();
    const drained = router.drain('a', { copy });
    await advance(9999);
    expect(copy).not.toHaveBeenCalled();
    await advance(1);
    expect(copy).toHaveBeenCalledTimes(10);
    await advance(10_000);
    expect(await drained).toBe(15);
  });
});

describe('a burst of new tenants', () => {
  const burst = (router: CellRouter) =>
    Promise.allSettled(Array.from({ length: 2000 }, (_, index) => router.cellFor(`t${index}`)));

  it('reaches the store a part at a time, and holds up no known tenant', async () => {
    const router = newRouter();
    await router.cellFor('acme');
    const held = deferred();
    store.gate = () => held.promise;
    store.reads = 0;
    const outcomes = burst(router);
    expect(await router.cellFor('acme')).toBe('a');
    expect(store.reads).toBe(250);
    held.resolve();
    expect((await outcomes).filter(({ status }) => status === 'fulfilled')).toHaveLength(2000);
  });

  it('is refused within one storeTimeout, and with one log line, when the store hangs', async () => {
    store.gate = never;
    const outcomes = burst(newRouter());
    await advance(5000);
    expect((await outcomes).filter(({ status }) => status === 'rejected')).toHaveLength(2000);
    expect(vi.spyOn(Logger.prototype, 'error')).toHaveBeenCalledOnce();
  });
});

describe('askAll', () => {
  it('returns what it has, and names the cells that failed or were silent', async () => {
    const signals = new Map<string, AbortSignal>();
    const answers = newRouter().askAll(
      (cell, signal) => {
        signals.set(cell, signal);
        if (cell === 'a') throw new Error('down');
        return cell === 'b' ? Promise.resolve(['hit']) : never();
      },
      { timeout: '2s' },
    );
    await advance(2000);
    expect(await answers).toMatchObject({
      results: [{ cell: 'b', value: ['hit'] }],
      failed: [
        { cell: 'a', error: { message: 'down' } },
        { cell: 'c', error: { name: 'TimeoutError' } },
      ],
    });
    expect([...signals.values()].map(({ aborted }) => aborted)).toEqual([false, false, true]);
  });
});

describe('bad input', () => {
  it.each([
    [{ cells: [] }, 'cells must list at least one cell'],
    [{ cells: [cells[0], cells[0]] }, 'cells.1 must have an id of its own'],
    [{ cells: [{ id: 'a' }] }, 'cells.0.capacity is required.'],
    [{ store: {} }, 'store must be a FileCellStore'],
    [{ cacheSise: 1 }, 'Did you mean cacheSize?'],
  ])('refuses %j', (options, message) => {
    expect(() => newRouter(options as any)).toThrow(message);
  });

  it('refuses keys that a store could confuse or that would swell the cache', async () => {
    await expect(newRouter().cellFor(undefined as any)).rejects.toThrow('A tenant must be a string');
    for (const tenant of ['x'.repeat(257), 'half \ud83d'])
      await expect(newRouter().cellFor(tenant)).rejects.toMatchObject({ reason: 'invalid-tenant' });
  });

  it('refuses a misspelt hook, which would move a tenant without its data', async () => {
    await expect(newRouter().move('acme', 'b', { cpoy: () => {} } as any)).rejects.toThrow(
      'Did you mean copy?',
    );
  });

  it('names a cell that it does not know', async () => {
    await expect(newRouter().move('acme', 'bb')).rejects.toThrow(
      "'bb' is not one of the cells. Did you mean b?",
    );
    await newRouter().move('acme', 'c', atOnce);
    await expect(newRouter({ cells: cells.slice(0, 2) }).cellFor('acme')).rejects.toMatchObject({
      reason: 'unknown-cell',
    });
  });
});
