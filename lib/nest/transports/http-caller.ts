import type { EventEmitter } from 'node:events';
import { ServerResponse } from 'node:http';
import { HttpException, type ExecutionContext, type Type } from '@nestjs/common';
import { ExecutionContextHost } from '@nestjs/core/helpers/execution-context-host.js';
import { sharedListener, type Cancellation } from '../../core/util/cancellation.js';
import type { Method } from '../reflection.js';
import type { BulkheadError, Caller } from './transport.js';

type FastifyReply = { raw: ServerResponse; request: { next?: undefined } };
type ExpressResponse = ServerResponse & { raw?: undefined; req: { next?: unknown } };
export type Response = FastifyReply | ExpressResponse;

// Express gives each response a hidden class of its own, so reading a property costs microseconds. instanceof does not.
const rawOf = (response: Response): ServerResponse =>
  response instanceof ServerResponse ? response : (response.raw ?? response);

export function isResponse(value: unknown): value is Response {
  return (
    value instanceof ServerResponse ||
    (value != null && typeof rawOf(value as Response).writeHead === 'function')
  );
}

const onSocketClose = sharedListener<EventEmitter>((socket, notify) => {
  socket.on('close', notify);
  return () => socket.off('close', notify);
});

/** One HTTP request. It listens to nothing until a call waits, streams or reads its signal. */
export class HttpCaller implements Caller, Cancellation {
  private readonly raw: ServerResponse;
  /** Once the work itself writes the response, the response's end no longer means that somebody else has answered. */
  private writtenByWork = false;

  constructor(
    readonly response: Response,
    private readonly answersItself: boolean,
  ) {
    this.raw = rawOf(response);
  }

  get cancellation(): Cancellation {
    return this;
  }

  get aborted(): boolean {
    return this.raw.writableEnded ? !this.writtenByWork : this.disconnected;
  }

  /** An HttpException, so that Nest does not log it; 499 is nginx's code for a client that left. */
  get reason(): unknown {
    return (this.leftWith ??= new HttpException('The client left, or was answered by something else.', 499));
  }
  private leftWith: HttpException | undefined = undefined;

  onAbort(listener: () => void): () => void {
    return this.onOver(() => this.aborted && listener());
  }

  context(type: Type, handler: Method): ExecutionContext {
    const { response } = this;
    const request = response === this.raw ? response.req : (response as FastifyReply).request;
    return new ExecutionContextHost([request, response, request.next], type, handler);
  }

  onStart(): void {
    this.writtenByWork = this.answersItself;
  }

  continuesIn(value: unknown, done: () => void): boolean {
    if (!(this.answersItself || isStream(value) || this.raw.headersSent)) return false;
    if (this.raw.writableEnded || this.disconnected) return false;
    this.writtenByWork = true;
    const stop = this.onOver(() => {
      // Listeners that abort the permit's signal go first, since the release removes them.
      stop();
      queueMicrotask(done);
    });
    return true;
  }

  onTimeout(returned: boolean): void {
    // Ending it would pass a partial body off as whole.
    if ((returned || this.raw.headersSent) && !this.raw.writableEnded) this.raw.destroy();
  }

  translate(error: BulkheadError): unknown {
    offerRetryAfter(this.response, error);
    return error;
  }

  private get disconnected(): boolean {
    return Boolean(this.raw.destroyed || this.raw.req?.socket?.destroyed);
  }

  /** A pipelined response that waits for the socket hears nothing when that closes, so the socket is watched too. */
  private onOver(listener: () => void): () => void {
    const { raw } = this;
    const socket = raw.req?.socket;
    // Serverless adapters give a plain object for a socket.
    const stopWatchingSocket = typeof socket?.on === 'function' ? onSocketClose(socket, listener) : undefined;
    raw.on('finish', listener).on('close', listener);
    return () => {
      stopWatchingSocket?.();
      raw.off('finish', listener).off('close', listener);
    };
  }
}

/** A `StreamableFile`, a Node or web stream, an async generator or a web `Response`. */
function isStream(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return false;
  const { getStream, pipe, arrayBuffer } = value as Record<string, unknown>;
  return typeof (getStream ?? pipe ?? arrayBuffer) === 'function' || Symbol.asyncIterator in value;
}

type WriteHead = ((status: number, ...rest: unknown[]) => ServerResponse) & { bulkheadRetryAfter?: number };

/** Sets the header only when an error is really sent: a retrying interceptor or a filter may still answer with success. */
export function offerRetryAfter(response: Response, error: BulkheadError): void {
  if (error.code !== 'BULKHEAD_FULL' || error.reason === 'too-large') return;
  const raw = rawOf(response);
  const { writeHead } = raw as { writeHead: WriteHead };
  const hook = writeHead.bulkheadRetryAfter === undefined ? hookWriteHead(raw, writeHead) : writeHead;
  hook.bulkheadRetryAfter = Math.max(1, Math.ceil(error.retryAfterMs / 1000));
}

function hookWriteHead(raw: ServerResponse, writeHead: WriteHead): WriteHead {
  const hook: WriteHead = (status, ...rest) => {
    if (status >= 400 && !raw.headersSent && !raw.hasHeader('retry-after'))
      raw.setHeader('Retry-After', hook.bulkheadRetryAfter!);
    return writeHead.call(raw, status, ...rest);
  };
  return (raw.writeHead = hook);
}
