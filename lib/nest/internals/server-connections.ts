/** What we use of the servers of @nestjs/microservices. */
export interface MicroserviceServer {
  close(): unknown;
  grpcClient?: { forceShutdown?(): void } | null;
  closeOpenSockets?(): void;
}

/** With their `gracefulShutdown` option, these two servers wait for their connections. Brokers' servers have none. */
export function destroyServerConnections(server: MicroserviceServer): void {
  server.grpcClient?.forceShutdown?.();
  server.closeOpenSockets?.();
}
