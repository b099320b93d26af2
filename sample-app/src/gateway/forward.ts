import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import { finished } from 'node:stream/promises';
import type { FastifyReply } from 'fastify';

/** The upstream sent no response, so nothing has gone to the client yet. */
export class NoResponseError extends Error {
  readonly timedOut: boolean;

  constructor(cause: NodeJS.ErrnoException) {
    super('The upstream sent no response.', { cause });
    this.timedOut = cause.code === 'UND_ERR_HEADERS_TIMEOUT';
  }
}

/** The upstream failed after it began to respond. A body that was cut short ends in a reset. */
export class BadResponseError extends Error {}

/** Streams the request to one upstream and its response back. It settles when the upstream's work has ended. */
export async function forward(reply: FastifyReply, origin: string): Promise<void> {
  const { statusCode, ended } = await exchange(reply, origin);
  const error = await ended;
  // An AbortError means that the client left, which says nothing about the upstream.
  if (statusCode >= 500 || (error && error.name !== 'AbortError'))
    throw new BadResponseError(`The upstream's ${statusCode} response was a failure.`, { cause: error });
}

function exchange(
  reply: FastifyReply,
  origin: string,
): Promise<{ statusCode: number; ended: Promise<Error | void> }> {
  return new Promise((resolve, reject) => {
    reply.from(undefined, {
      getUpstream: () => origin,
      rewriteRequestHeaders: (_request, headers) => withoutHopHeaders(headers),
      // The one hook that hears of every outcome, even once the client has left. Null turns off the proxy's own
      // retries, which would send a request ten more times to a node that answered 503.
      retryDelay: ({ err, res }) => {
        if (err)
          reject(
            brokeOffUpload(reply)
              ? new DOMException('The client left.', 'AbortError')
              : new NoResponseError(err),
          );
        else {
          const { statusCode, stream } = res as unknown as { statusCode: number; stream: IncomingMessage };
          // To an HTTP/1.0 client, such as nginx by default, an orderly close would mark the body as whole.
          stream.once('error', () => reply.raw.socket?.resetAndDestroy());
          resolve({ statusCode, ended: finished(stream).catch((error: Error) => error) });
        }
        return null;
      },
      onError: () => {},
    });
  });
}

function brokeOffUpload({ raw, request }: FastifyReply): boolean {
  return !request.raw.complete && raw.socket?.destroyed !== false;
}

/** The HTTP client throws on these, and a client could use that to open a healthy node's circuit. */
function withoutHopHeaders(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  const { expect: _expect, upgrade: _upgrade, 'keep-alive': _keepAlive, ...rest } = headers;
  return rest;
}
