import { ServerResponse } from 'node:http';

const MAX_DISCARDED_BYTES = 16 * 2 ** 20;
/** The connection is closed when nothing has been read for this long. */
const IDLE_MS = 5000;

/**
 * Drops a refused request's body as it arrives, up to a bound. Many clients read only once they have sent it all, and
 * closing a socket with unread bytes resets it, which loses the answer.
 */
export function discardBody(response: ServerResponse): void {
  // HTTP/2 ends the one stream by itself, after the answer.
  if (!(response instanceof ServerResponse) || response.req.complete) return;
  const { req: request } = response;
  const { socket } = request;
  // An injected request has no connection.
  if (typeof socket.destroySoon !== 'function') return;
  if (Number(request.headers['content-length']) > MAX_DISCARDED_BYTES) response.shouldKeepAlive = false;

  // Node calls this as soon as the answer is written, unless the connection is kept alive.
  let mustClose = false;
  socket.destroySoon = () => void (mustClose = true);
  const timer = setTimeout(() => socket.destroy(), IDLE_MS).unref();
  let discarded = 0;
  request.on('data', (chunk: Buffer) => {
    discarded += chunk.length;
    if (discarded > MAX_DISCARDED_BYTES) request.pause();
    else timer.refresh();
  });
  request.once('end', () => {
    clearTimeout(timer);
    Reflect.deleteProperty(socket, 'destroySoon');
    if (mustClose) socket.destroySoon();
  });
}
