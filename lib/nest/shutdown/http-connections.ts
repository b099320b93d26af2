import type { ServerResponse } from 'node:http';
import type { ServerHttp2Session, ServerHttp2Stream } from 'node:http2';
import type { EventEmitter } from 'node:events';
import type { Server, Socket } from 'node:net';

/** Node links a socket to the response being written. Following requests ourselves would slow every one of them. */
type HttpSocket = Socket & { _httpMessage?: (ServerResponse & { _header?: string | null }) | null };

const SWEEP_INTERVAL_MS = 50;

/** The open connections of one HTTP/1 or HTTP/2 server. */
export class HttpConnections {
  private readonly sockets = new Set<HttpSocket>();
  private readonly sessions = new Set<ServerHttp2Session>();
  private readonly getStreams = new Set<ServerHttp2Stream>();
  private sweeper: NodeJS.Timeout | undefined;
  private isTimeUp = false;

  constructor(private readonly server: Server & { closeIdleConnections?(): void }) {
    server.on('connection', (socket) => keepWhileOpen(this.sockets, socket));
    server.on('secureConnection', (socket: Socket) => keepWhileOpen(this.sockets, socket));
    server.on('session', (session: ServerHttp2Session) => {
      keepWhileOpen(this.sessions, session);
      session.on('stream', (stream, headers) => {
        if (headers[':method'] === 'GET') keepWhileOpen(this.getStreams, stream);
      });
    });
  }

  /** A response has ended but is still being sent. Node takes its connection for idle, and would cut it on closing. */
  get isSending(): boolean {
    return [...this.sockets].some((socket) => socket._httpMessage?.writableEnded && !socket.destroyed);
  }

  /** From now on, ends event streams, and closes the connections that fall idle once the server has stopped listening. */
  startClosing(): void {
    this.sweep();
    this.sweeper = setInterval(() => this.sweep(), SWEEP_INTERVAL_MS).unref();
  }

  stop(): void {
    clearInterval(this.sweeper);
  }

  destroy(): void {
    this.isTimeUp = true;
    for (const socket of this.sockets) {
      // Without a length or chunks, as nginx asks by default, a plain close would pass half a body off as whole.
      const response = socket._httpMessage;
      const isCut = response?.headersSent && !response.writableEnded;
      if (isCut && socket.remotePort !== undefined && !('encrypted' in socket)) socket.resetAndDestroy();
      else socket.destroy();
    }
  }

  private sweep(): void {
    this.endEventStreams();
    if (this.server.listening) return;
    // The server takes connections until the hooks have run, which may be after the timeout.
    if (this.isTimeUp) return this.destroy();
    if (!this.isSending) this.server.closeIdleConnections?.();
    for (const session of this.sessions) session.close();
  }

  /** Only those of a GET, which clients open again. The events that answer a POST are one answer, and must be whole. */
  private endEventStreams(): void {
    for (const socket of this.sockets) {
      const response = socket._httpMessage;
      if (response?.req.method !== 'GET' || response.writableEnded) continue;
      if (!/^content-type: *text\/event-stream/im.test(response._header ?? '')) continue;
      // The handler learns of the end when the socket closes, and may write until then.
      response.on('error', () => {}).end(() => socket.destroySoon());
    }
    for (const stream of this.getStreams) {
      const type = String(stream.sentHeaders?.['content-type']);
      if (/^text\/event-stream/i.test(type) && !stream.writableEnded) stream.end();
    }
  }
}

function keepWhileOpen<T extends EventEmitter>(open: Set<T>, item: T): void {
  open.add(item);
  item.on('close', () => open.delete(item));
}
