import type { Socket } from 'node:net';
import { withTimeout } from '../../core/util/promises.js';
import { markTcpEvents, onTcpSocket, stopListening, type TcpServer } from '../internals/message-servers.js';
import { MAX_HELD_EVENTS, type Broker } from './broker.js';
import { Delivery, type Receiver } from './delivery.js';

type MessageLimit = Required<Pick<TcpServer, 'maxConcurrentMessages'>>;

/** How long a sender gets to close its side. */
const HANG_UP_MS = 1000;

/**
 * Nest stops reading a connection that has `maxConcurrentMessages` open. An event that waits is not counted there, up
 * to a point, or it would hold up the requests and other patterns behind it.
 */
class TcpDelivery extends Delivery {
  private isExempt = false;

  constructor(
    receiver: Receiver,
    private readonly server: MessageLimit,
    private readonly highestLimit: number,
  ) {
    super(receiver);
  }

  override review(): void {
    const { server } = this;
    const isWaiting = this.jobs.some((job) => job.isWaiting);
    if (isWaiting !== this.isExempt && (!isWaiting || server.maxConcurrentMessages < this.highestLimit)) {
      this.isExempt = isWaiting;
      server.maxConcurrentMessages += isWaiting ? 1 : -1;
    }
    super.review();
  }
}

export function tcp(server: TcpServer): Broker {
  const sockets = new Set<Socket>();
  const limit = server.maxConcurrentMessages;
  markTcpEvents(server);
  onTcpSocket(server, (socket) => sockets.add(socket.once('close', () => sockets.delete(socket))));

  return {
    deliveryOf: (_context, receiver) =>
      limit === undefined
        ? undefined
        : new TcpDelivery(receiver, server as MessageLimit, limit + MAX_HELD_EVENTS),

    /** Only our side of each connection is closed: the sender learns of it, and what it has sent is still read. */
    async stop(requestsEnded) {
      stopListening(server);
      await requestsEnded();
      const closed = [...sockets].map(
        (socket) => new Promise((resolve) => socket.end().once('close', resolve)),
      );
      await withTimeout(Promise.all(closed), HANG_UP_MS, () => []);
    },
  };
}
