/** One connection, from the moment it leaves its pool until it goes back. */
export interface Checkout<Connection> {
  /** What the work gets. It stands for the connection until `revoke`. */
  readonly lent: Connection;
  /** Known, without asking the server, to be idle and outside any transaction. */
  readonly isClean: boolean;
  /** Whether a transaction was open when the server last said. */
  readonly inTransaction: boolean;
  /** From now on `lent` refuses queries. */
  revoke(): void;
  /** Waits for queries that are still running, and brings `inTransaction` up to date. Rejects if it is broken. */
  drain(): Promise<void>;
  rollBack(): Promise<unknown>;
  /** Gives a promise if the pool needs time before it can lend the connection again. */
  release(): Promise<void> | undefined;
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
