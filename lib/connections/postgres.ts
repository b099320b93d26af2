import type { EventEmitter } from 'node:events';
import type { Checkout, Driver } from './driver.js';

/** A `Pool` of pg. */
export interface PostgresPool<Connection> {
  readonly options: { max?: number };
  connect(): Promise<unknown>;
  // TypeScript infers from the last overload.
  connect(callback: (error: Error | undefined, client: Connection | undefined) => void): void;
}

interface Client extends EventEmitter {
  readonly readyForQuery?: boolean;
  readonly connection?: EventEmitter;
  query(text: string): Promise<unknown>;
  release: (discard?: unknown) => void;
}

const READ_ONLY_ERROR = '25006';

export function postgresDriver<Connection>(pool: PostgresPool<Connection>): Driver<Connection> {
  return {
    size: pool.options.max ?? Infinity,
    identity: pool,
    // With a promise, an error in the same packet as the login would be emitted before anybody listens.
    checkOut: () =>
      new Promise((resolve, reject) => {
        pool.connect((error, client) =>
          error ? reject(error) : resolve(new PostgresCheckout(client as Connection & Client)),
        );
      }),
  };
}

class PostgresCheckout<Connection> implements Checkout<Connection> {
  private readonly releaseToPool: Client['release'];
  private inTransaction = false;
  private isBroken = false;
  private mustDiscard = false;
  private onIdleOrBroken: (() => void) | undefined;

  constructor(readonly connection: Connection & Client) {
    this.releaseToPool = connection.release;
    // Work that releases out of habit must not hand the connection on while its slot is still taken.
    connection.release = (discard) => (this.mustDiscard ||= Boolean(discard));
    this.listen('on');
  }

  get isClean(): boolean {
    return !this.isBroken && !this.inTransaction && this.connection.readyForQuery !== false;
  }

  async isInTransaction(): Promise<boolean> {
    if (!this.isBroken && this.connection.readyForQuery === false)
      await new Promise<void>((resolve) => (this.onIdleOrBroken = resolve));
    if (this.isBroken) throw new Error('The connection is broken.');
    return this.inTransaction;
  }

  rollBack(): Promise<unknown> {
    return this.connection.query('ROLLBACK');
  }

  noteFailure(error: unknown): void {
    this.mustDiscard ||= (error as { code?: unknown } | null | undefined)?.code === READ_ONLY_ERROR;
  }

  release(): void {
    this.listen('off');
    this.releaseToPool(this.mustDiscard);
  }

  discard(): void {
    this.mustDiscard = true;
    this.release();
  }

  /** The pool does not listen to a client that it has lent, and an 'error' that nobody hears ends the process. */
  private listen(method: 'on' | 'off'): void {
    const { connection: client } = this;
    client[method]('error', this.onBroken)[method]('end', this.onBroken)[method]('drain', this.onIdle);
    // Only the latest releases of pg remember the status themselves.
    client.connection?.[method]('readyForQuery', this.onStatus);
  }

  private readonly onStatus = ({ status }: { status: string }): void => {
    this.inTransaction = status !== 'I';
  };

  private readonly onIdle = (): void => this.onIdleOrBroken?.();

  private readonly onBroken = (): void => {
    this.isBroken = true;
    this.onIdleOrBroken?.();
  };
}
