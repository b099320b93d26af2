import { LONGEST_TIMER_MS } from '../../core/util/timer.js';

/** What we use of the servers of @nestjs/microservices. */
export interface MicroserviceServer {
  close(): unknown;
  grpcClient?: { forceShutdown?(): void } | null;
  closeOpenSockets?(): void;
}

interface Deadline {
  readonly timedOut: Promise<void>;
  readonly remainingMs: number;
}

/** What a server gets, past the timeout, to disconnect. Some would wait for a hung handler for ever. */
const DISCONNECT_GRACE_MS = 500;

/** Destroys a gRPC or TCP server's connections at the deadline, and keeps any server's `close` from outlasting it. */
export function limitClose(server: MicroserviceServer, deadline: Deadline): void {
  // Nest forgets it as soon as it begins to close.
  const { grpcClient } = server;
  void deadline.timedOut.then(() => {
    grpcClient?.forceShutdown?.();
    server.closeOpenSockets?.();
  });
  const close = server.close.bind(server);
  server.close = () =>
    new Promise((resolve, reject) => {
      const closed = Promise.resolve(close());
      const timer = setTimeout(
        resolve,
        Math.min(deadline.remainingMs + DISCONNECT_GRACE_MS, LONGEST_TIMER_MS),
      );
      void closed.then(resolve, reject).finally(() => clearTimeout(timer));
    });
}
