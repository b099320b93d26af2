// Nest's RabbitMQ server does not show its consumer, and has no option for acks at a time of our choosing.
import type { EventEmitter } from 'node:events';
import { requireMembers } from './rpc-server.js';

/** What we use of amqplib. */
export interface Message {
  fields: { deliveryTag: number };
}

export interface Channel extends EventEmitter {
  prefetch: (count: number, isGlobal?: boolean) => Promise<unknown>;
  consume: (
    queue: string,
    onMessage: (message: Message | null) => unknown,
    options: { noAck?: boolean; arguments?: object },
  ) => Promise<{ consumerTag?: string }>;
  cancel(consumerTag: string): Promise<unknown>;
  waitForConfirms(): Promise<unknown>;
  ack: (message: Message, allUpTo?: boolean) => void;
  nack: (message: Message, allUpTo?: boolean, requeue?: boolean) => void;
  reject: (message: Message, requeue?: boolean) => void;
  ackAll: () => void;
  nackAll: (requeue?: boolean) => void;
}

export interface RabbitServer {
  /** Empty if the broker names it. */
  queue: string;
  queueOptions: { exclusive?: boolean; autoDelete?: boolean };
  /** amqp-connection-manager's wrapper, which queues the replies. */
  channel: { queueLength(): number } | null;
  setupChannel: (channel: Channel, callback: unknown) => Promise<void>;
  handleEvent: (pattern: string, packet: unknown, context: object) => unknown;
}

/** Calls `listener` with each channel, before Nest consumes from it. There is a new one after each reconnect. */
export function onChannel(server: RabbitServer, listener: (channel: Channel) => void): void {
  requireMembers(server, ['queue', 'queueOptions', 'channel', 'setupChannel']);
  const { setupChannel } = server;
  server.setupChannel = (channel, callback) => {
    listener(channel);
    return setupChannel.call(server, channel, callback);
  };
}

/** Each event waits for the promise that `hold` gives, if any, before Nest looks for its handlers. */
export function holdEvents(
  server: RabbitServer,
  hold: (pattern: string, context: object) => Promise<void> | undefined,
): void {
  requireMembers(server, ['handleEvent']);
  const { handleEvent } = server;
  server.handleEvent = (pattern, packet, context) => {
    const handle = (): unknown => handleEvent.call(server, pattern, packet, context);
    return hold(pattern, context)?.then(handle) ?? handle();
  };
}
