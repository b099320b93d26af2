import type { Cancellation } from '../../core/util/cancellation.js';
import { AckLedger, type Channel, type Message } from './ack-ledger.js';
import { Disconnect, endingOn } from './disconnect.js';
import type { Fate } from './event-log.js';
import type { BulkheadError } from './transport.js';

const MIN_REQUEUE_DELAY_MS = 1000;
/** Far below the time after which RabbitMQ closes a channel that sits on a message. */
const MAX_REQUEUE_DELAY_MS = 30_000;

/** Only channels with manual acks have one. */
const ledgers = new WeakMap<Channel, AckLedger>();
const watchedServers = new WeakSet<object>();
const CHANNEL_CLOSE = endingOn<Channel>('close', (channel) => ledgers.get(channel)!.isClosed);

interface Server {
  noAck: boolean;
  handleMessage: (this: Server, message: Message | null, channel: Channel) => unknown;
}

/** Only the server knows whether acks are manual, and a nack where they are not makes RabbitMQ close the channel. */
export function watchDeliveries(ServerRMQ: { prototype: object }): void {
  const server = ServerRMQ.prototype as Server;
  if (watchedServers.has(server)) return;
  watchedServers.add(server);
  const { handleMessage } = server;
  server.handleMessage = function (message, channel) {
    if (message?.fields && !this.noAck) {
      if (!ledgers.has(channel)) ledgers.set(channel, new AckLedger(channel));
      ledgers.get(channel)!.open(message);
    }
    return handleMessage.call(this, message, channel);
  };
}

interface RmqContext {
  getChannelRef(): Channel;
  getMessage(): Message;
}

/** One message from RabbitMQ, on its way to one handler. */
export class RabbitDelivery {
  private readonly ledger: AckLedger | undefined;

  private constructor(
    private readonly channel: Channel,
    private readonly message: Message,
    private readonly handler: unknown,
  ) {
    this.ledger = ledgers.get(channel);
  }

  /** Undefined for the context of any other transport. */
  static of(context: Partial<RmqContext> | undefined, handler: unknown): RabbitDelivery | undefined {
    return context?.getChannelRef && context.getMessage
      ? new RabbitDelivery(context.getChannelRef(), context.getMessage(), handler)
      : undefined;
  }

  get awaitsReply(): boolean {
    return Boolean(this.message.properties?.replyTo);
  }

  get cancellation(): Cancellation | undefined {
    return this.ledger && new Disconnect(this.channel, CHANNEL_CLOSE);
  }

  /** The handler runs after all, because an interceptor tried again. */
  keep(): void {
    this.ledger?.cancel(this.message, this.handler);
  }

  /** Settles the message in the handler's place. Gives undefined if there is nothing to settle, or for a request. */
  refuse(error: BulkheadError, isEvent: boolean): Fate | undefined {
    const { ledger, channel, message, handler } = this;
    if (!ledger?.isOpen(message)) return undefined;
    if (!isEvent) {
      // Its sender gets the error and decides. Requeued, it would run behind the sender's back.
      ledger.settleLater(message, handler, 0, () => channel.ack(message));
      return undefined;
    }
    if (error.code !== 'BULKHEAD_FULL' || error.reason === 'too-large') {
      // It would be refused for ever.
      ledger.settleLater(message, handler, 0, () => channel.nack(message, false, false));
      return 'dead-lettered';
    }
    // Holding the message keeps its prefetch slot taken, which slows the broker. The jitter spreads a burst out.
    const delay = Math.min(Math.max(error.retryAfterMs, MIN_REQUEUE_DELAY_MS), MAX_REQUEUE_DELAY_MS);
    ledger.settleLater(message, handler, delay * (1 + Math.random() / 2), () =>
      channel.nack(message, false, true),
    );
    return 'requeued';
  }
}
