import type { EventEmitter } from 'node:events';
import type { Checkout, Driver } from './driver.js';

/** A `Pool` of mysql2/promise. */
export interface MySqlPool<Connection> {
  readonly pool: { readonly config: object };
  getConnection(): Promise<Connection>;
}

interface PoolConnection {
  readonly connection: EventEmitter & { serverStatus?: number; _command?: unknown };
  query(sql: string): Promise<[{ serverStatus: number }, unknown]>;
  release: () => void;
  destroy(): void;
}

const IN_TRANSACTION = 1;
const READ_ONLY_ERRORS: unknown[] = [1290, 1792, 1836];

export function mySqlDriver<Connection>(pool: MySqlPool<Connection>): Driver<Connection> {
  const { connectionLimit } = pool.pool.config as { connectionLimit?: number };
  return {
    size: connectionLimit || Infinity,
    identity: pool.pool,
    checkOut: async () => new MySqlCheckout((await pool.getConnection()) as Connection & PoolConnection),
  };
}

class MySqlCheckout<Connection> implements Checkout<Connection> {
  private readonly releaseToPool: () => void;
  private isSuspect = false;
  private mustDiscard = false;

  constructor(readonly connection: Connection & PoolConnection) {
    this.releaseToPool = connection.release.bind(connection);
    // Work that releases out of habit must not hand the connection on while its slot is still taken.
    connection.release = () => {};
    // The pool hears only a connection's first error, and one that nobody hears ends the process.
    connection.connection.on('error', this.onError);
  }

  get isClean(): boolean {
    // Older releases of mysql2 do not remember the status, and are always asked.
    const { serverStatus = IN_TRANSACTION, _command: running } = this.connection.connection;
    return !this.isSuspect && !running && (serverStatus & IN_TRANSACTION) === 0;
  }

  async isInTransaction(): Promise<boolean> {
    const [{ serverStatus }] = await this.connection.query('DO 0');
    return (serverStatus & IN_TRANSACTION) !== 0;
  }

  rollBack(): Promise<unknown> {
    return this.connection.query('ROLLBACK');
  }

  noteFailure(error: unknown): void {
    // An error carries no status, and may be the server's last word.
    this.isSuspect = true;
    this.mustDiscard ||= READ_ONLY_ERRORS.includes((error as { errno?: unknown } | null | undefined)?.errno);
  }

  release(): void {
    if (this.mustDiscard) return this.discard();
    this.connection.connection.off('error', this.onError);
    this.releaseToPool();
  }

  discard(): void {
    this.connection.destroy();
  }

  private readonly onError = (): void => {
    this.mustDiscard = true;
  };
}
