import mysql from 'mysql2/promise';
import pg from 'pg';
import { vi } from 'vitest';
import { startMariaDb, startPostgres } from '../support/servers/index.mjs';

export const until = (condition: () => boolean | Promise<boolean>) =>
  vi.waitUntil(condition, { timeout: 20_000, interval: 5 });

/** `end` resolves before the sockets close, so stopping the server may still raise an 'error' on the pool. */
export const postgresPool = (connectionString: string, max: number) =>
  new pg.Pool({ connectionString, max }).on('error', () => {});

/** What the shared suite needs to say in each dialect. A lock that the test holds keeps a query running. */
export const DATABASES = [
  {
    name: 'postgres',
    start: startPostgres,
    createPool: (url: string, max: number): any => postgresPool(url, max),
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
  },
  {
    name: 'mariadb',
    start: startMariaDb,
    createPool: (uri: string, connectionLimit: number): any => mysql.createPool({ uri, connectionLimit }),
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
  },
];
