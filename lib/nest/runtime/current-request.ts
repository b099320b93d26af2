import { AsyncLocalStorage } from 'node:async_hooks';
import type { EventEmitter } from 'node:events';
import type { ServerResponse } from 'node:http';

const responses = new AsyncLocalStorage<ServerResponse>();

/** The response of the HTTP request that the present code runs for, if its server is followed. */
export const currentResponse = (): ServerResponse | undefined => responses.getStore();

/** Covers middleware, guards and interceptors too. On Node 20 it slows every await in the process. */
export function followRequests(server: EventEmitter): void {
  const emit = server.emit.bind(server);
  server.emit = (event: string, ...args: unknown[]) =>
    event === 'request'
      ? responses.run(args[1] as ServerResponse, emit, event, ...args)
      : emit(event, ...args);
}
