import { errorMonitor, type EventEmitter } from 'node:events';
import type { Checkout, Driver } from './driver.js';
import { lateQueryError, withOverrides } from './lending.js';

/** A `Pool` of mysql2/promise. */
export interface MySqlPool<Connection> {
  readonly pool: { readonly config: object };
  getConnection(): Promise<Connection>;
}

type Callback<T> = (error: (Error & { errno?: number }) | null, result?: T) => void;

/** Anything sent to the server. Without `onResult` it reports by events. */
interface Command extends EventEmitter {
  onResult?: Callback<{ serverStatus?: number }>;
}

/** The callback connection, which the pool reuses. All that it sends passes through `addCommand`. */
interface CoreConnection extends EventEmitter {
  /** Older releases of mysql2 do not remember it. */
  readonly serverStatus?: number;
  readonly _command?: Command | null;
  addCommand(command: Command): Command;
  query(sql: string, callback: Callback<{ serverStatus: number }>): void;
  prepare(options: unknown, callback: Callback<{ close(): void }>): Command;
  end(callback?: () => void): void;
  release(): void;
  destroy(): void;
}

/** The promise wrapper, which is new for each checkout. */
interface PoolConnection {
  connection: CoreConnection;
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
  private readonly core: CoreConnection;
  private lastStatus = 0;
  private isRevoked = false;
  private isStatusUnknown = false;
  private mustDiscard = false;

  constructor(readonly lent: Connection & PoolConnection) {
    this.core = lent.connection;
    lent.connection = this.createView();
    // The pool listens only for a connection's first error, and an unhandled one ends the process.
    this.core.on('error', this.onBroken);
  }

  get isClean(): boolean {
    const { serverStatus, _command: running } = this.core;
    return serverStatus !== undefined && !this.isStatusUnknown && !running && !this.inTransaction;
  }

  get inTransaction(): boolean {
    return ((this.core.serverStatus ?? this.lastStatus) & IN_TRANSACTION) !== 0;
  }

  revoke(): void {
    this.isRevoked = true;
  }

  drain(): Promise<void> {
    return this.send('DO 0');
  }

  rollBack(): Promise<void> {
    return this.send('ROLLBACK');
  }

  release(): Promise<void> | undefined {
    if (this.mustDiscard) {
      this.discard();
      return undefined;
    }
    this.core.off('error', this.onBroken).release();
    // With resetOnRelease, the pool has just sent a command, and takes the connection back when that ends.
    const { _command: reset } = this.core;
    return reset ? new Promise((resolve) => observe(reset, () => resolve())) : undefined;
  }

  discard(): void {
    this.core.destroy();
  }

  private createView(): CoreConnection {
    const { core } = this;
    const view: CoreConnection = withOverrides(core, {
      addCommand: (command: Command) =>
        this.isRevoked ? refuse(command) : core.addCommand(observe(command, this.onResult)),
      // A statement sends its commands to the connection that it remembers. It may be closed at any time.
      prepare: (options: unknown, callback?: Callback<object>) =>
        core.prepare.call(view, options, (error, statement) =>
          callback?.(
            error,
            statement && withOverrides(statement, { _connection: view, close: () => statement.close() }),
          ),
        ),
      // If the work calls release(), the connection must not return to the pool while its slot is still taken.
      release: () => {},
      end: (callback?: () => void) => (this.isRevoked ? callback?.() : core.end.call(view, callback)),
      destroy: () => (this.isRevoked ? undefined : core.destroy()),
    });
    return view;
  }

  private async send(sql: string): Promise<void> {
    this.lastStatus = await new Promise<number>((resolve, reject) =>
      this.core.query(sql, (error, result) => (error ? reject(error) : resolve(result!.serverStatus))),
    );
  }

  private readonly onResult: Callback<{ serverStatus?: number }> = (error, result) => {
    this.lastStatus = result?.serverStatus ?? this.lastStatus;
    // An error carries no status, though a procedure may have begun a transaction before it failed.
    this.isStatusUnknown ||= Boolean(error);
    // After a failover, only a new connection finds the primary.
    this.mustDiscard ||= READ_ONLY_ERRORS.includes(error?.errno);
  };

  private readonly onBroken = (): void => {
    this.mustDiscard = true;
  };
}

/** Tells `listener` of the command's result or error, and leaves its own handling as it is. */
function observe(command: Command, listener: NonNullable<Command['onResult']>): Command {
  const { onResult } = command;
  if (!onResult) return command.on(errorMonitor, listener);
  command.onResult = (...outcome) => {
    listener(...outcome);
    onResult.apply(command, outcome);
  };
  return command;
}

function refuse(command: Command): Command {
  const error = lateQueryError();
  process.nextTick(() => (command.onResult ? command.onResult(error) : command.emit('error', error)));
  return command;
}
