// What Nest's servers keep to themselves, and we need in order to stop taking messages without closing them.
import type { Server, Socket } from 'node:net';
import { eventContexts, requireMembers } from './rpc-server.js';

export interface TcpServer {
  unwrap(): Server;
  /** With `retryAttempts`, it listens again after the server has closed. */
  handleClose: () => unknown;
  dispatchMessage?: (socket: unknown, packet: { id?: unknown }, pattern: unknown, context: object) => unknown;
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

/** Where it has `dispatchMessage`, an event for a `@MessagePattern` does not pass `handleEvent`. */
export function markTcpEvents(server: TcpServer): void {
  const { dispatchMessage } = server;
  if (dispatchMessage === undefined) return;
  server.dispatchMessage = (socket, packet, pattern, context) => {
    if (packet.id === undefined) eventContexts.add(context);
    return dispatchMessage.call(server, socket, packet, pattern, context);
  };
}

/** Accepts no more connections, and keeps those that are open. */
export function stopListening(server: TcpServer): void {
  server.handleClose = () => undefined;
  server.unwrap().close();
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
