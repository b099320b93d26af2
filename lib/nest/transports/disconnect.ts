import type { EventEmitter } from 'node:events';
import { HttpException } from '@nestjs/common';
import { sharedListener, type Cancellation } from '../../core/util/cancellation.js';

/** How to tell that one kind of connection has ended. */
export interface Ending<Connection> {
  hasEnded(connection: Connection): boolean;
  watch(connection: Connection, listener: () => void): () => void;
}

export function endingOn<Connection extends EventEmitter>(
  event: string,
  hasEnded: (connection: Connection) => boolean,
): Ending<Connection> {
  const watch = sharedListener<Connection>((connection, notify) => {
    connection.on(event, notify);
    return () => connection.off(event, notify);
  });
  return { hasEnded, watch };
}

export const SOCKET_CLOSE = endingOn<EventEmitter & { destroyed: boolean }>(
  'close',
  (socket) => socket.destroyed,
);

/** A caller who is gone once a connection ends. */
export class Disconnect<Connection> implements Cancellation {
  private leftWith: HttpException | undefined = undefined;

  constructor(
    protected readonly connection: Connection,
    protected readonly ending: Ending<Connection>,
  ) {}

  get hasEnded(): boolean {
    return this.ending.hasEnded(this.connection);
  }

  get aborted(): boolean {
    return this.hasEnded;
  }

  /** An HttpException, because Nest logs none of those on any transport. */
  get reason(): unknown {
    return (this.leftWith ??= new HttpException('The client left.', 499));
  }

  onAbort(listener: () => void): () => void {
    return this.ending.watch(this.connection, listener);
  }
}

/** For a client that may send a last message and hang up: that message still runs if there is room for it at once. */
export class DisconnectAfterSending<Connection> extends Disconnect<Connection> {
  private isWatched = false;

  override get aborted(): boolean {
    return this.isWatched && super.aborted;
  }

  override onAbort(listener: () => void): () => void {
    this.isWatched = true;
    if (!this.aborted) return super.onAbort(listener);
    let isListening = true;
    queueMicrotask(() => isListening && listener());
    return () => (isListening = false);
  }
}
