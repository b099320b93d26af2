import mysql from 'mysql2/promise';
import { once } from 'node:events';
import { promisify } from 'node:util';
import pg from 'pg';
import { vi } from 'vitest';
import { startMariaDb, startMySql, startPostgres } from '../support/servers/index.mjs';

export const until = (condition: () => boolean | Promise<boolean>) =>
  vi.waitUntil(condition, { timeout: 20_000, interval: 5 });

/** `end` resolves before the sockets close, so stopping the server may still raise an 'error' on the pool. */
export const postgresPool = (connectionString: string, max: number) =>
  new pg.Pool({ connectionString, max }).on('error', () => {});

const INSERT = 'INSERT INTO orders VALUES (1)';

type Ways<T> = Record<string, (connection: any) => T>;
/** Each gives a function that inserts one row. */
type WaysToInsert = Ways<(() => Promise<unknown>) | Promise<() => Promise<unknown>>>;

/** What the shared suite needs to say in each dialect. A lock that the test holds keeps a query running. */
const POSTGRES = {
  name: 'postgres',
  start: startPostgres,
  createPool: (url: string, max: number, _options = {}): any => postgresPool(url, max),
  value: async (connection: any, sql: string) => Object.values((await connection.query(sql)).rows[0])[0],
  withTimeout: (text: string, ms: number) => ({ text, query_timeout: ms }),
  giveUp: (connection: any) => connection.release(true),
  sessionId: 'SELECT pg_backend_pid()',
  kill: (id: unknown) => `SELECT pg_terminate_backend(${Number(id)})`,
  lock: 'SELECT pg_advisory_lock(1)',
  unlock: 'SELECT pg_advisory_unlock_all()',
  blocked: 'SELECT pg_advisory_xact_lock_shared(1)',
  countBlocked: `SELECT count(*)::int FROM pg_stat_activity WHERE wait_event = 'advisory'`,
  readOnly: 'SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY',
  tooSlow: 'SET statement_timeout = 20; SELECT pg_sleep(60)',
  createProcedure: `CREATE PROCEDURE half_done() LANGUAGE plpgsql AS 'BEGIN ${INSERT}; RAISE division_by_zero; END'`,
  halfDone: { 'a procedure': (client) => client.query('BEGIN; CALL half_done()') } as Ways<Promise<unknown>>,
  waysToInsert: {
    promise: (client) => () => client.query(INSERT),
    'a bound method': (client) => client.query.bind(client, { text: INSERT, name: 'insert' }),
    callback: (client) => promisify((done) => client.query(INSERT, [], done)),
    'a callback in the config': (client) => promisify((callback) => client.query({ text: INSERT, callback })),
    submittable: (client) => () => once(client.query(new pg.Query(INSERT)), 'end'),
    'a chained call': (client) => () => client.off('notice', () => {}).query(INSERT),
  } as WaysToInsert,
};

const MARIADB = {
  name: 'mariadb',
  start: startMariaDb,
  createPool: (uri: string, connectionLimit: number, options = {}): any =>
    mysql.createPool({ uri, connectionLimit, ...options }),
  value: async (connection: any, sql: string) => Object.values((await connection.query(sql))[0][0])[0],
  withTimeout: (sql: string, timeout: number) => ({ sql, timeout }),
  giveUp: (connection: any) => connection.destroy(),
  sessionId: 'SELECT connection_id()',
  kill: (id: unknown) => `KILL ${Number(id)}`,
  lock: `SELECT get_lock('gate', 60)`,
  unlock: `SELECT release_lock('gate')`,
  blocked: `SELECT get_lock('gate', 600), release_lock('gate')`,
  countBlocked: `SELECT count(*) FROM information_schema.processlist WHERE state = 'User lock'`,
  readOnly: 'SET SESSION TRANSACTION READ ONLY',
  tooSlow: 'SET STATEMENT max_statement_time = 0.02 FOR SELECT sleep(60)',
  createProcedure: `CREATE PROCEDURE half_done() BEGIN START TRANSACTION; ${INSERT}; SIGNAL SQLSTATE '45000'; END`,
  halfDone: {
    'a procedure': (lent) => lent.query('CALL half_done()'),
    'an executed procedure': (lent) => lent.execute('CALL half_done()'),
    'a prepared procedure': async (lent) => (await lent.prepare('CALL half_done()')).execute([]),
    'a streamed procedure': (lent) => lent.connection.query('CALL half_done()').stream().toArray(),
  } as Ways<Promise<unknown>>,
  waysToInsert: {
    query: (lent) => () => lent.query(INSERT),
    execute: (lent) => () => lent.execute(INSERT),
    'a prepared statement': async (lent) => {
      const statement = await lent.prepare(INSERT);
      return () => statement.execute([]);
    },
    'a transaction': (lent) => () =>
      lent
        .beginTransaction()
        .then(() => lent.query(INSERT))
        .then(() => lent.commit()),
    callback: ({ connection }) => promisify((done) => connection.query(INSERT, done)),
    stream:
      ({ connection }) =>
      () =>
        connection.query(INSERT).stream().toArray(),
    'a second wrapper':
      ({ connection }) =>
      () =>
        connection.promise().query(INSERT),
  } as WaysToInsert,
};

const MYSQL = {
  ...MARIADB,
  name: 'mysql',
  start: startMySql,
  // Alone in a query, a sleep that is cut short is no error.
  tooSlow: 'SELECT /*+ MAX_EXECUTION_TIME(20) */ sleep(60) FROM (SELECT 1 UNION SELECT 2) AS two',
};

export const DATABASES = [POSTGRES, MARIADB, MYSQL];
