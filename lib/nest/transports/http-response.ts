import { ServerResponse, type IncomingMessage, type OutgoingHttpHeaders } from 'node:http';
import type { Http2Stream } from 'node:http2';

/** What Express's response and Fastify's reply have in common. */
interface Headers {
  getHeader(name: string): unknown;
  getHeaders(): OutgoingHttpHeaders;
  removeHeader(name: string): unknown;
}

type FastifyReply = Headers & { raw: ServerResponse; request: object };
type ExpressResponse = ServerResponse & { raw?: undefined; request?: undefined };
export type Response = FastifyReply | ExpressResponse;

// Express gives each request and response a hidden class of its own, so a plain read always misses V8's inline cache.
// What every call reads goes through Reflect.get or instanceof, which use none.
export const rawOf = (response: Response): ServerResponse =>
  response instanceof ServerResponse ? response : (response.raw ?? response);

/** The platform's request, on which an upload's files are listed. */
export const requestOf = (response: Response): object =>
  response.raw === undefined ? (response.req as IncomingMessage) : response.request;

export const http2StreamOf = (raw: ServerResponse): Http2Stream | undefined =>
  raw instanceof ServerResponse ? undefined : (raw as { stream?: Http2Stream }).stream;

export function isResponse(value: unknown): value is Response {
  return (
    value instanceof ServerResponse ||
    (value != null && typeof rawOf(value as Response).writeHead === 'function')
  );
}

/** A response of Express on which no middleware has wrapped `json` or `send`, to see or change what is sent. */
export const isPlainExpress = (value: unknown): value is ServerResponse =>
  value instanceof ServerResponse &&
  Reflect.has(value, 'json') &&
  !Object.hasOwn(value, 'json') &&
  !Object.hasOwn(value, 'send');

/** Whether `end` was called. Over HTTP/2, `writableEnded` is also true after a reset, and for HEAD. */
export const hasEnded = (raw: ServerResponse): boolean => Reflect.get(raw, 'finished');

export const hasBegun = (raw: ServerResponse): boolean => Reflect.get(raw, 'headersSent');

export function isDisconnected(raw: ServerResponse): boolean {
  const stream = http2StreamOf(raw);
  if (stream !== undefined) return stream.closed || stream.destroyed;
  const request = Reflect.get(raw, 'req');
  return Boolean(Reflect.get(raw, 'destroyed') || (request && Reflect.get(request, 'socket')?.destroyed));
}

/** The client left before it had its answer, even if that was ended since. One that was sent gives up its socket. */
export const hasHungUp = (raw: ServerResponse): boolean =>
  http2StreamOf(raw)?.aborted ?? (hasEnded(raw) ? raw.socket?.destroyed === true : isDisconnected(raw));

/** An HTTP/2 stream that is reset with NO_ERROR during a write never closes, so neither Nest nor a pipe learns of it. */
export function closeWhenReset(raw: ServerResponse): void {
  const stream = http2StreamOf(raw);
  if (stream === undefined) return;
  const close = (): unknown => stream.closed && setImmediate(() => stream.destroy());
  // Once the response has been ended, a reset shows only as the request's end.
  stream.once('aborted', close).once('end', close);
}

/** Breaks off a response so that its client cannot take a partial body for a whole one. */
export function cut(raw: ServerResponse): void {
  // Without an error, HTTP/2 sends NO_ERROR.
  if (http2StreamOf(raw)) return void raw.destroy(new Error('The response was cut.'));
  // With no chunks, as nginx asks by default, a plain close is the body's end. Only a TCP socket can be reset.
  const { socket } = raw;
  if (!raw.chunkedEncoding && socket?.remotePort && !('encrypted' in socket)) socket.resetAndDestroy?.();
  raw.destroy();
}

/** Work that answers after its timeout would throw or emit an error, and from a callback that ends the process. */
export function ignoreLateWrites(raw: ServerResponse): void {
  const ignore = (names: string[], isLate: () => boolean): void => {
    for (const name of names) {
      const method = Reflect.get(raw, name) as (...args: unknown[]) => unknown;
      Reflect.set(raw, name, (...args: unknown[]): unknown => {
        if (!isLate()) return method.apply(raw, args);
        const callback = args.at(-1);
        if (typeof callback === 'function') process.nextTick(callback);
        return name === 'write' || raw;
      });
    }
  };
  ignore(['setHeader', 'setHeaders', 'appendHeader', 'removeHeader', 'writeHead'], () => raw.headersSent);
  ignore(['write', 'end'], () => hasEnded(raw));
}
