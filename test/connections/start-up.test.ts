import { Logger } from '@nestjs/common';
import callbackMysql from 'mysql2';
import mysql from 'mysql2/promise';
import { BulkheadRegistry, type CompartmentOptions } from 'nestjs-bulkhead';
import { ConnectionBulkhead } from 'nestjs-bulkhead/connections';
import pg from 'pg';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { settle } from '../support/async.js';

// Pools connect on first use, so these need no server.
const compartment = () => new BulkheadRegistry().create('orders', { maxConcurrentCalls: 1 });

afterEach(() => void vi.restoreAllMocks());

describe('the pool', () => {
  it.each([
    [callbackMysql.createPool({}), 'Pass pool.promise()'],
    [new pg.Client({ password: 'secret' }), 'must be a Pool of pg or of mysql2/promise'],
    ['postgres://user:secret@db/shop', 'must be a Pool'],
    [undefined, 'must be a Pool'],
  ])('is refused with the fix, and no password, when it is something else (%#)', (pool, message) => {
    const create = () => new ConnectionBulkhead(compartment(), pool as any);
    expect(create).toThrow(message);
    expect(create).not.toThrow('secret');
  });

  it("refuses a compartment's name in place of the compartment", () => {
    expect(() => new ConnectionBulkhead('orders' as any, new pg.Pool())).toThrow('registry.get(name)');
  });
});

describe('limits that promise more than the pool holds', () => {
  function share(pool: any, compartments: Record<string, CompartmentOptions>, users: string[]) {
    const warn = vi.spyOn(Logger.prototype, 'warn').mockImplementation(() => {});
    const registry = new BulkheadRegistry({ compartments });
    for (const name of users) new ConnectionBulkhead(registry.get(name), pool);
    return { registry, warnings: () => warn.mock.calls.map(([message]) => message) };
  }

  const limit = (maxConcurrentCalls: number, parent?: string) => ({ maxConcurrentCalls, parent });

  it.each([
    ['pg', new pg.Pool({ max: 20 })],
    ['mysql2', mysql.createPool({ connectionLimit: 20 })],
  ])('are warned of for %s', (_, pool) => {
    const { warnings } = share(pool, { a: limit(12), b: limit(9) }, ['a', 'b', 'b']);
    expect(warnings()).toEqual([
      expect.stringContaining("'a', 'b' may take 21 connections at once from a pool of 20"),
    ]);
  });

  it.each([
    [0, { a: limit(12), b: limit(8) }, ['a', 'b']],
    [0, { db: limit(20), a: limit(20, 'db'), b: limit(20, 'db') }, ['a', 'b', 'db']],
    [0, { server: limit(200), a: limit(10, 'server'), b: limit(10, 'server') }, ['a', 'b']],
    [1, { db: limit(21), a: limit(20, 'db'), b: limit(20, 'db') }, ['a', 'b']],
    [1, { db: limit(20), a: limit(20, 'db'), b: limit(1) }, ['a', 'b']],
    [1, { db: limit(30), a: limit(5, 'db') }, ['a', 'db']],
  ])('take parents into account (%#)', (count, compartments, users) => {
    expect(share(new pg.Pool({ max: 20 }), compartments as any, users).warnings()).toHaveLength(count);
  });

  it('are no concern of a pool without a limit', () => {
    expect(share(mysql.createPool({ connectionLimit: 0 }), { a: limit(500) }, ['a']).warnings()).toEqual([]);
  });

  it('are warned of after a resize', async () => {
    const { registry, warnings } = share(new pg.Pool({ max: 20 }), { a: limit(10), b: limit(10) }, [
      'a',
      'b',
    ]);
    registry.get('a').resize({ maxConcurrentCalls: 15 });
    await settle();
    expect(warnings()).toEqual([expect.stringContaining('25 connections')]);
  });
});
