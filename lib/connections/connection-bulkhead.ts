import type { Compartment } from '../core/compartment.js';
import { BulkheadConfigError } from '../core/model/config-error.js';
import { checkCompartment, currentContext, notePoolSize, type ActivePermit } from '../core/extension.js';
import type { CallOptions } from '../core/model/options.js';
import type { Permit } from '../core/model/permit.js';
import { withTimeout } from '../core/util/promises.js';
import { checkIn, type OpenTransaction } from './check-in.js';
import type { Checkout, Driver } from './driver.js';
import { mySqlDriver, type MySqlPool } from './mysql.js';
import { watchForOverbooking } from './overbooking.js';
import { postgresDriver, type PostgresPool } from './postgres.js';
import { useInGroup } from './use-in-group.js';

/** Long enough for a rollback, so that a retry finds the slot free; too short to undo a driver's query timeout. */
const LONGEST_ERROR_DELAY_MS = 250;

/** A compartment's share of a pg or mysql2 pool, which other compartments may use too. You own the pool. */
export class ConnectionBulkhead<Connection> {
  private readonly driver: Driver<Connection>;

  constructor(
    readonly compartment: Compartment,
    pool: PostgresPool<Connection> | MySqlPool<Connection>,
  ) {
    checkCompartment(compartment, 'ConnectionBulkhead');
    this.driver = driverFor(pool, compartment.name);
    watchForOverbooking(compartment, this.driver);
    notePoolSize(compartment, this.driver.size);
  }

  /**
   * Lends `work` a connection, in a slot. Both go back together: the connection idle and in no transaction, or closed.
   * Once `work` has ended, what it was lent refuses queries.
   */
  use<T>(work: (connection: Connection, permit: Permit) => T, call?: CallOptions): Promise<Awaited<T>> {
    const { compartment, driver } = this;
    const lend = (permit: Permit, checkout = driver.checkOut()): Promise<T> =>
      this.lend(work, permit as ActivePermit, checkout);
    return currentContext()?.group?.isOpen
      ? (useInGroup(compartment, driver, call, lend) as Promise<Awaited<T>>)
      : compartment.execute(lend, call);
  }

  private async lend<T>(
    work: (connection: Connection, permit: Permit) => T,
    permit: ActivePermit,
    checkingOut: Promise<Checkout<Connection>>,
  ): Promise<T> {
    const checkout = await checkingOut;
    let result: T;
    try {
      // Connecting takes time, and the caller may have been told meanwhile that the call failed.
      permit.signal.throwIfAborted();
      result = await work(checkout.lent, permit);
    } catch (error) {
      await withTimeout(checkInWithSlot(checkout, permit), LONGEST_ERROR_DELAY_MS, () => undefined);
      throw error;
    }
    const transaction = await checkInWithSlot(checkout, permit);
    if (transaction === 'lost') {
      const message = `Work in compartment '${this.compartment.name}' lost its connection inside a transaction, so its writes cannot be taken as committed.`;
      throw Object.assign(new Error(message), { code: 'BULKHEAD_CONNECTION_LOST' });
    }
    if (transaction === 'rolled-back') {
      throw new BulkheadConfigError(
        `Work in compartment '${this.compartment.name}' returned inside a transaction, which was rolled back. ` +
          `Commit or roll back before returning.`,
      );
    }
    return result;
  }
}

/** The slot stays taken until the connection is back, even if the caller has had its answer. */
function checkInWithSlot(
  checkout: Checkout<unknown>,
  permit: ActivePermit,
): Promise<OpenTransaction | undefined> {
  permit.retain();
  return checkIn(checkout).finally(() => permit.unref());
}

function driverFor<Connection>(
  pool: PostgresPool<Connection> | MySqlPool<Connection>,
  name: string,
): Driver<Connection> {
  const given = Object(pool) as object;
  if ('connect' in given && 'options' in given) return postgresDriver(pool as PostgresPool<Connection>);
  if ('getConnection' in given && 'pool' in given) return mySqlDriver(pool as MySqlPool<Connection>);
  // The value itself stays out of the message, since it may hold a password.
  throw new BulkheadConfigError(
    'getConnection' in given && 'promise' in given
      ? `The pool for '${name}' is mysql2's callback pool. Pass pool.promise(), or import mysql2/promise.`
      : `The pool for '${name}' must be a Pool of pg or of mysql2/promise, not a single connection or a URL.`,
  );
}
