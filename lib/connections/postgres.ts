import type { EventEmitter } from 'node:events';
import type { Checkout, Driver } from './driver.js';
import { lateQueryError, withOverrides } from './lending.js';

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
  query(...args: unknown[]): unknown;
  end(callback?: () => void): unknown;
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
  readonly lent: Connection;
  inTransaction = false;
  private isRevoked = false;
  private isBroken = false;
  private mustDiscard = false;
  private onIdleOrBroken: (() => void) | undefined;

  constructor(private readonly client: Connection & Client) {
    this.lent = withOverrides(client, {
      query: (...args: unknown[]) => (this.isRevoked ? refuse(args) : client.query(...args)),
      end: (callback?: () => void) =>
        this.isRevoked ? Promise.resolve().then(callback) : client.end(callback),
      // If the work calls release(), the connection must not return to the pool while its slot is still taken.
      release: (discard: unknown) => void (this.mustDiscard ||= Boolean(discard)),
    });
    this.listen('on');
  }

  get isClean(): boolean {
    return !this.isBroken && !this.inTransaction && this.client.readyForQuery !== false;
  }

  revoke(): void {
    this.isRevoked = true;
  }

  async drain(): Promise<void> {
    if (!this.isBroken && this.client.readyForQuery === false)
      await new Promise<void>((resolve) => (this.onIdleOrBroken = resolve));
    if (this.isBroken) throw new Error('The connection is broken.');
  }

  async rollBack(): Promise<void> {
    await this.client.query('ROLLBACK');
  }

  release(): undefined {
    this.listen('off');
    this.client.release(this.mustDiscard);
  }

  discard(): void {
    this.mustDiscard = true;
    this.release();
  }

  /** The pool does not listen to a client that it has lent, and an 'error' that nobody hears ends the process. */
  private listen(method: 'on' | 'off'): void {
    const { client } = this;
    client[method]('error', this.onBroken)[method]('end', this.onBroken)[method]('drain', this.onIdle);
    // Only the latest releases of pg remember the status themselves.
    client.connection?.[method]('readyForQuery', this.onStatus)[method]('errorMessage', this.onQueryError);
  }

  private readonly onStatus = ({ status }: { status: string }): void => {
    this.inTransaction = status !== 'I';
  };

  /** After a failover, only a new connection finds the primary. */
  private readonly onQueryError = ({ code }: { code?: string }): void => {
    this.mustDiscard ||= code === READ_ONLY_ERROR;
  };

  private readonly onIdle = (): void => this.onIdleOrBroken?.();

  private readonly onBroken = (): void => {
    this.isBroken = true;
    this.onIdleOrBroken?.();
  };
}

/** Fails a query in the way that its caller listens: as a cursor or stream, by a callback, or by a promise. */
function refuse([config, ...rest]: unknown[]): unknown {
  const error = lateQueryError();
  const query = Object(config) as { callback?: unknown; handleError?(error: Error): void };
  const callback = [...rest, query.callback].find((argument) => typeof argument === 'function');
  if (callback) process.nextTick(callback, error);
  else if (query.handleError) process.nextTick(() => query.handleError!(error));
  else return Promise.reject(error);
  return query.handleError && query;
}
