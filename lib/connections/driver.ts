/** One connection, from the moment it leaves its pool until it goes back. */
export interface Checkout<Connection> {
  readonly connection: Connection;
  /** Known, without asking the server, to be idle and outside any transaction. */
  readonly isClean: boolean;
  /** Waits for queries that are still running, and tells whether a transaction is open. Rejects if it is broken. */
  isInTransaction(): Promise<boolean>;
  rollBack(): Promise<unknown>;
  /** The work threw `error`. A refused write means discarding: after a failover, only a new connection finds the primary. */
  noteFailure(error: unknown): void;
  release(): void;
  discard(): void;
}

/** What differs between pg and mysql2. */
export interface Driver<Connection> {
  /** The most connections that the pool opens. */
  readonly size: number;
  /** The same for every wrapper of one pool. */
  readonly identity: object;
  checkOut(): Promise<Checkout<Connection>>;
}
