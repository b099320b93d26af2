import fc from 'fast-check';
import { BulkheadRegistry, type CompartmentOptions } from 'nestjs-bulkhead';
import { ConnectionBulkhead } from 'nestjs-bulkhead/connections';
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { deferred, settle } from '../support/async.js';
import { freePort } from '../support/ports.mjs';
import { available } from '../support/servers/index.mjs';
import { DATABASES, until } from './databases.js';
import { testOnlyIf } from '../support/only-if.js';

for (const db of DATABASES) {
  describe.skipIf(!available(db.name))(`a pool of ${db.name}`, () => {
    let server: Awaited<ReturnType<typeof db.start>>;
    let admin: any;

    beforeAll(async () => {
      server = await db.start();
      admin = db.createPool(server.url, 1);
      await admin.query('CREATE TABLE orders (id int)');
      await admin.query(db.createProcedure);
    });

    afterAll(async () => {
      await admin?.end();
      await server?.stop();
    });

    function setUp(options: CompartmentOptions = {}, url = server.url) {
      const compartment = new BulkheadRegistry().create('orders', { maxConcurrentCalls: 1, ...options });
      const pool = db.createPool(url, compartment.status().limit);
      onTestFinished(async () => {
        vi.useRealTimers();
        await admin.query(db.unlock);
        await admin.query('DELETE FROM orders');
        await pool.end().catch(() => {});
      });
      const bulkhead = new ConnectionBulkhead<any>(compartment, pool);
      const session = () => bulkhead.use((connection) => db.value(connection, db.sessionId));
      return { bulkhead, pool, session, active: () => compartment.status().active };
    }

    const untilBlocked = (count: number) =>
      until(async () => (await db.value(admin, db.countBlocked)) === count);
    const countOrders = async (connection: any) =>
      Number(await db.value(connection, 'SELECT count(*) FROM orders'));
    const freezeTimers = () => vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });

    it('keeps the connection after work that returns, throws or sends bad SQL', async () => {
      const { bulkhead, session, active } = setUp();
      const first = await session();
      freezeTimers();
      expect(await bulkhead.use(() => 7)).toBe(7);
      await expect(bulkhead.use(() => JSON.parse('{'))).rejects.toThrow(SyntaxError);
      await expect(bulkhead.use((connection) => connection.query('SELEKT'))).rejects.toThrow('syntax');
      await expect(bulkhead.use((connection) => connection.query(db.tooSlow))).rejects.toThrow(/time/);
      expect([active(), await session()]).toEqual([0, first]);
    });

    it('lends nothing to a call whose deadline passes while it connects', async () => {
      const { bulkhead, session, active } = setUp();
      const work = vi.fn();
      freezeTimers();
      const call = bulkhead.use(work, { deadline: Date.now() + 100 });
      const connected = performance.now() + 200;
      const clock = vi.spyOn(performance, 'now').mockReturnValue(connected);
      onTestFinished(() => clock.mockRestore());
      await expect(call).rejects.toMatchObject({ name: 'TimeoutError' });
      expect([work.mock.calls, active(), await session()]).toEqual([[], 0, expect.anything()]);
    });

    it('sends no statement of its own for work that leaves the connection clean', async () => {
      const { bulkhead } = setUp();
      const query = await bulkhead.use(async (connection) => {
        for (const sql of ['BEGIN', 'INSERT INTO orders VALUES (1)', 'COMMIT']) await connection.query(sql);
        expect(await countOrders(connection)).toBe(1);
        return vi.spyOn(connection, 'query');
      });
      expect(query).not.toHaveBeenCalled();
      expect(await countOrders(admin)).toBe(1);
    });

    it.each([
      ['throws', () => Promise.reject(new Error('out of stock')), 'out of stock'],
      ['sends bad SQL', (connection: any) => connection.query('SELEKT'), 'syntax'],
      ['returns', countOrders, 'returned inside a transaction, which was rolled back'],
    ])('rolls back, and fails the call, when work %s inside a transaction', async (_, end, message) => {
      const { bulkhead, session } = setUp({ maxWaitDuration: '1m' });
      const first = await session();
      const call = bulkhead.use(async (connection) => {
        await connection.query('BEGIN');
        await connection.query('INSERT INTO orders VALUES (1)');
        await end(connection);
      });
      await expect(call).rejects.toThrow(message);
      expect([await bulkhead.use(countOrders), await session()]).toEqual([0, first]);
    });

    it('discards a connection that is killed during a query', async () => {
      const { bulkhead, session } = setUp({ maxWaitDuration: '1m' });
      const first = await session();
      await admin.query(db.lock);
      const failure = bulkhead.use((connection) => connection.query(db.blocked)).catch((error) => error);
      await untilBlocked(1);
      await admin.query(db.kill(first));
      expect(await failure).toBeInstanceOf(Error);
      expect(await session()).not.toBe(first);
    });

    it("survives the 'error' event of a connection that is killed between queries", async () => {
      const { bulkhead, session } = setUp();
      const first = await session();
      await bulkhead.use(async (connection) => {
        const { stream } = connection.connection;
        await admin.query(db.kill(first));
        await until(() => stream.closed);
      });
      expect(await session()).not.toBe(first);
    });

    it.each(['is killed', 'is given up'])('fails work whose connection %s in a transaction', async (end) => {
      const { bulkhead, session } = setUp({ maxWaitDuration: '1m' });
      const first = await session();
      const call = bulkhead.use(async (connection) => {
        await connection.query('BEGIN');
        await connection.query('INSERT INTO orders VALUES (1)');
        if (end === 'is given up') return db.giveUp(connection);
        await admin.query(db.kill(first));
        await until(() => connection.connection.stream.closed);
        await connection.query('COMMIT').catch(() => {});
      });
      await expect(call).rejects.toThrow('transaction');
      expect(await bulkhead.use(countOrders)).toBe(0);
    });

    it.each(Object.entries(db.halfDone))('rolls back after a caught failure of %s', async (_, fail) => {
      const { bulkhead } = setUp({ maxWaitDuration: '1m' });
      await expect(bulkhead.use((connection) => fail(connection).catch(() => {}))).rejects.toThrow(
        'was rolled back',
      );
      await bulkhead.use((connection) => connection.query('COMMIT'));
      expect(await countOrders(admin)).toBe(0);
    });

    it.each(Object.entries(db.waysToInsert))('refuses a late query by %s', async (_, prepare) => {
      const { bulkhead } = setUp({ maxWaitDuration: '1m' });
      let insert!: () => Promise<unknown>;
      const failed = bulkhead.use(async (connection) => {
        insert = await prepare(connection);
        await insert();
        throw new Error('out of stock');
      });
      await expect(failed).rejects.toThrow('out of stock');
      await bulkhead.use(async (connection) => {
        await connection.query('BEGIN');
        await expect(insert()).rejects.toMatchObject({ code: 'BULKHEAD_CONNECTION_RETURNED' });
        await connection.query('COMMIT');
      });
      expect(await countOrders(admin)).toBe(1);
    });

    it("does not let finished work close or release the next caller's connection", async () => {
      const { bulkhead, session } = setUp();
      const first = await session();
      const { late } = await bulkhead.use((connection) => ({ late: connection }));
      await bulkhead.use(async (connection) => {
        late.release();
        db.giveUp(late);
        await late.end();
        await connection.query('SELECT 1');
      });
      expect(await session()).toBe(first);
    });

    it('lets work wrap the query method, for that loan alone', async () => {
      const { bulkhead, session } = setUp();
      const sent: string[] = [];
      await bulkhead.use((connection) => {
        const { query } = connection;
        connection.query = (sql: string) => (sent.push(sql), query.call(connection, sql));
        return connection.query('SELECT 1');
      });
      await session();
      expect(sent).toEqual(['SELECT 1']);
    });

    testOnlyIf(db.name !== 'postgres')('keeps the slot until the pool has reset the connection', async () => {
      const pool = db.createPool(server.url, 4, { resetOnRelease: true, waitForConnections: false });
      onTestFinished(() => pool.end());
      const compartment = new BulkheadRegistry().create('a', {
        maxConcurrentCalls: 4,
        maxWaitDuration: '1m',
      });
      const bulkhead = new ConnectionBulkhead<any>(compartment, pool);
      const count = () => bulkhead.use((lent) => db.value(lent, 'SELECT @n := coalesce(@n, 0) + 1'));
      const counts = await Promise.all(Array.from({ length: 200 }, count));
      expect(new Set(counts.map(Number))).toEqual(new Set([1]));
    });

    it('gives the slot back when it cannot connect', async () => {
      const { session, active } = setUp({}, server.url.replace(`:${server.port}`, `:${await freePort()}`));
      await expect(session()).rejects.toMatchObject({ code: 'ECONNREFUSED' });
      await expect(session()).rejects.toMatchObject({ code: 'ECONNREFUSED' });
      expect(active()).toBe(0);
    });

    it('does not start work whose caller left while it connected', async () => {
      const { bulkhead, session } = setUp();
      const controller = new AbortController();
      const work = vi.fn();
      const call = bulkhead.use(work, { signal: controller.signal });
      controller.abort();
      await expect(call).rejects.toBe(controller.signal.reason);
      expect(work).not.toHaveBeenCalled();
      await expect(session()).resolves.toBeTypeOf('number');
    });

    it.each(['maxCallDuration', 'a cancel'])('keeps the slot of a running query past %s', async (cause) => {
      const { bulkhead, session, active } = setUp({ maxCallDuration: '10m' });
      const first = await session();
      await admin.query(db.lock);
      freezeTimers();
      const controller = new AbortController();
      const failure = bulkhead
        .use(
          async (connection, permit) => {
            await connection.query(db.blocked);
            permit.signal.throwIfAborted();
          },
          { signal: controller.signal },
        )
        .catch((error) => error);
      await untilBlocked(1);
      if (cause === 'a cancel') controller.abort();
      else vi.advanceTimersByTime(600_000);

      await expect(session()).rejects.toMatchObject({ reason: 'full' });
      await admin.query(db.unlock);
      expect((await failure).name).toBe(cause === 'a cancel' ? 'AbortError' : 'BulkheadTimeoutException');
      await until(() => active() === 0);
      expect(await session()).toBe(first);
    });

    it("reports the driver's own timeout, and keeps the slot until the server has finished", async () => {
      const { bulkhead, session, active } = setUp();
      const first = await session();
      await admin.query(db.lock);
      const call = bulkhead.use((connection) => connection.query(db.withTimeout(db.blocked, 10)));
      await expect(call).rejects.toThrow('timeout');
      await untilBlocked(1);
      expect(active()).toBe(1);
      await admin.query(db.unlock);
      await until(() => active() === 0);
      expect(await session()).toBe(first);
    });

    it('waits 30 s for a query that the work left running, and then closes the connection', async () => {
      const { bulkhead, session, active } = setUp();
      const first = await session();
      await admin.query(db.lock);
      freezeTimers();
      const call = bulkhead.use((connection) => void connection.query(db.blocked).catch(() => {}));
      await settle();
      await vi.advanceTimersByTimeAsync(29_999);
      expect(active()).toBe(1);
      await vi.advanceTimersByTimeAsync(1);
      await call;
      expect(await session()).not.toBe(first);
    });

    it('ignores a release by the work, and honours its wish to discard', async () => {
      const { bulkhead, pool, session } = setUp();
      const first = await session();
      const released = vi.fn();
      pool.on('release', released);
      const [hasReleased, done] = [deferred(), deferred()];
      const call = bulkhead.use((connection) => (hasReleased.resolve(connection.release()), done.promise));
      await hasReleased.promise;
      expect(released).not.toHaveBeenCalled();
      done.resolve();
      await call;
      expect(released).toHaveBeenCalledOnce();

      await bulkhead.use(db.giveUp);
      expect(await session()).not.toBe(first);
    });

    it('leaves no listener on a connection', async () => {
      const { bulkhead } = setUp();
      const listeners = () =>
        bulkhead.use((lent) =>
          [lent, lent.connection].map((emitter) =>
            emitter.eventNames().map((name: string) => emitter.listenerCount(name)),
          ),
        );
      await listeners();
      expect(await listeners()).toEqual(await listeners());
    });

    it('discards a connection that has become read-only', async () => {
      const { bulkhead, session } = setUp({ maxWaitDuration: '1m' });
      const first = await session();
      await bulkhead.use((connection) => connection.query(db.readOnly));
      const insert = () => bulkhead.use((connection) => connection.query('INSERT INTO orders VALUES (1)'));
      await expect(insert()).rejects.toThrow(/read.only/i);
      await insert();
      expect(await session()).not.toBe(first);
    });

    it('discards a read-only connection even if the work catches the error', async () => {
      const { bulkhead, session } = setUp();
      const first = await session();
      await bulkhead.use(async (connection) => {
        await connection.query(db.readOnly);
        await connection.query('INSERT INTO orders VALUES (1)').catch(() => {});
      });
      expect(await session()).not.toBe(first);
    });

    it('lends only clean connections, and loses none, in any mix of endings', async () => {
      const { bulkhead, active } = setUp({ maxConcurrentCalls: 3, maxWaitDuration: '1m' });
      const insert = (connection: any) => connection.query('INSERT INTO orders VALUES (1)');
      const endings: Record<string, (connection: any) => unknown> = {
        returns: () => {},
        badSql: (connection) => connection.query('SELEKT'),
        leavesTransaction: (connection) => connection.query('BEGIN').then(() => insert(connection)),
        leavesQuery: (connection) => void connection.query('BEGIN'),
        dies: async (connection) => connection.query(db.kill(await db.value(connection, db.sessionId))),
        givesUp: db.giveUp,
      };
      await fc.assert(
        fc.asyncProperty(
          fc.array(fc.constantFrom(...Object.keys(endings)), { maxLength: 10 }),
          async (names) => {
            const seen: number[] = [];
            const run = (name: string) =>
              bulkhead.use(async (connection) => {
                seen.push(await countOrders(connection));
                await endings[name]!(connection);
              });
            await Promise.allSettled(names.map(run));
            expect(seen).toEqual(names.map(() => 0));

            const all = deferred();
            let lent = 0;
            await Promise.all(
              [1, 2, 3].map(() => bulkhead.use(() => (++lent === 3 ? all.resolve() : all.promise))),
            );
            expect(active()).toBe(0);
          },
        ),
        { seed: 5, numRuns: 15 },
      );
    });
  });
}
