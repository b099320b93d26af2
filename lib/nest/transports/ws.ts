import type { EventEmitter } from 'node:events';
import type { ExecutionContext } from '@nestjs/common';
import { WS_HANDLER_METADATA } from '../internals/metadata.js';
import { DisconnectAfterSending, endingOn } from './disconnect.js';
import { replyOf, translation } from './errors.js';
import type { BulkheadError, Transport } from './transport.js';

/** A client of socket.io has `disconnected`; one of ws has `readyState`. */
interface Client extends EventEmitter {
  disconnected?: boolean;
  readyState?: number;
  send(text: string): void;
}

const OPEN = 1;
const CLOSED = 3;
const WS_CLOSE = endingOn<Client>('close', (client) => client.readyState === CLOSED);
const SOCKET_IO_DISCONNECT = endingOn<Client>('disconnect', (client) => client.disconnected === true);

const isPlainWebSocket = (client: Client): boolean => typeof client.readyState === 'number';

let WsException: new (reply: object) => Error;

/** `cause.pattern` is how Nest's own errors say which message they answer. */
function replyTo(context: ExecutionContext, error: BulkheadError): object {
  return { ...replyOf(error), cause: { pattern: context.switchToWs().getPattern() } };
}

/** Gateways on socket.io and ws. */
export const ws: Transport = {
  contextType: 'ws',

  handles: (method) => Reflect.hasMetadata(WS_HANDLER_METADATA, method),

  async load() {
    ({ WsException } = await import('@nestjs/websockets'));
  },

  // The kinds are Nest's WsParamtype: socket, payload, ack.
  defaultArguments: (args) => [
    { kind: 0, value: args[0] },
    { kind: 3, value: args[1] },
    { kind: 13, value: args.find((arg) => typeof arg === 'function') },
  ],

  callerOf(context) {
    const client = context.switchToWs().getClient<Client>();
    const ending = isPlainWebSocket(client) ? WS_CLOSE : SOCKET_IO_DISCONNECT;
    return {
      cancellation: typeof client.off === 'function' ? new DisconnectAfterSending(client, ending) : undefined,
      context: () => context,
      translate: (error) => translation(error, () => new WsException(replyTo(context, error))),
    };
  },

  // Nest 11 itself sends nothing to a client of ws.
  answer(error, context) {
    const client = context.switchToWs().getClient<Client>();
    const data = replyTo(context, error);
    if (!isPlainWebSocket(client)) client.emit('exception', data);
    else if (client.readyState === OPEN) client.send(JSON.stringify({ event: 'exception', data }));
  },
};
