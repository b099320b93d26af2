// What Nest's servers keep to themselves, and we need in order to stop taking messages without closing them.
import type { Server, Socket } from 'node:net';
import { requireMembers } from './rpc-server.js';

export interface TcpServer {
  unwrap(): Server;
  /** For each connection. Older versions of Nest have no such limit. */
  maxConcurrentMessages?: number;
}

export interface NatsServer {
  unwrap(): { flush(): Promise<void> };
  subscriptions: { drain(): Promise<void> }[];
}

export interface KafkaServer {
  unwrap(): [unknown, { stop(): Promise<void> }, unknown];
  options: { run?: { autoCommit?: boolean } } | undefined;
}

export function kafkaAutoCommits(server: KafkaServer): boolean {
  requireMembers(server, ['options']);
  return server.options?.run?.autoCommit !== false;
}

export function natsSubscriptions(server: NatsServer): () => NatsServer['subscriptions'] {
  requireMembers(server, ['subscriptions']);
  return () => server.subscriptions;
}

/** Calls `listener` with each connection that the server accepts. */
export function onTcpSocket(target: object, listener: (socket: Socket) => void): void {
  requireMembers(target, ['getSocketInstance']);
  const server = target as { getSocketInstance: (socket: Socket) => unknown };
  const { getSocketInstance } = server;
  server.getSocketInstance = (socket) => {
    listener(socket);
    return getSocketInstance.call(server, socket);
  };
}
