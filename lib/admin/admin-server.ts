import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { BulkheadConfigError } from '../core/model/config-error.js';
import type { BulkheadRegistry } from '../core/registry.js';
import { asJson, type Content } from './content.js';
import { parseAdminOptions, type AdminSettings, type BulkheadAdminOptions } from './options.js';
import { toHttpError } from './http-error.js';
import { Routes } from './routes.js';

const TIMEOUTS = { headersTimeout: 10_000, requestTimeout: 10_000, connectionsCheckingInterval: 5000 };

const SECURITY_HEADERS = {
  'content-security-policy': [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    // The browser then refuses to parse any string as markup.
    "require-trusted-types-for 'script'",
  ].join('; '),
  'cross-origin-resource-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
  'x-frame-options': 'DENY',
  'referrer-policy': 'same-origin',
  'cache-control': 'no-store',
};

/** Serves a live page, JSON status and changes of limits for a registry and its fleet, on a port of its own. */
export class BulkheadAdminServer {
  private readonly settings: AdminSettings;
  private starting: Promise<Server> | undefined;
  private address: AddressInfo | undefined;

  constructor(
    private readonly registry: BulkheadRegistry,
    options: BulkheadAdminOptions = {},
  ) {
    this.settings = parseAdminOptions(options);
  }

  /** The page's address, such as `http://127.0.0.1:9470`. Undefined while the server does not listen. */
  get url(): string | undefined {
    if (this.address === undefined) return undefined;
    const { address, family, port } = this.address;
    return `http://${family === 'IPv6' ? `[${address}]` : address}:${port}`;
  }

  /** Opens the port. Rejects with `BulkheadConfigError` if it cannot. */
  async listen(): Promise<void> {
    if (!this.settings.enabled) return;
    await (this.starting ??= this.start().catch((error: unknown) => {
      this.starting = undefined;
      throw error;
    }));
  }

  /** Closes the port and every open connection at once. */
  async close(): Promise<void> {
    const server = await this.starting?.catch(() => undefined);
    if (!server?.listening) return;
    this.starting = this.address = undefined;
    server.close().closeAllConnections();
    await once(server, 'close');
  }

  private async start(): Promise<Server> {
    const { port, host } = this.settings;
    // Workers of node:cluster would otherwise share the port, and a resize would reach any one of them.
    const server = createServer(TIMEOUTS).listen({ port, host, exclusive: true });
    await once(server, 'listening').catch(({ code, message }: NodeJS.ErrnoException) => {
      throw new BulkheadConfigError(
        code === 'EADDRINUSE'
          ? `admin.port ${port} is in use on ${host}. Give each process a port of its own, or 0 for any free one.`
          : `The admin server cannot listen (${message}). Check admin.host and admin.port.`,
      );
    });
    this.address = server.address() as AddressInfo;
    this.registry.fleet.reporter.start();
    const routes = new Routes(this.registry, this.settings);
    return (
      server
        .on('request', (request, response) => void serve(routes, request, response))
        // A connection that cannot be accepted, as when a flood has used up the file handles, must not end the process.
        .on('error', () => {})
    );
  }
}

async function serve(routes: Routes, request: IncomingMessage, response: ServerResponse): Promise<void> {
  try {
    send(response, 200, await routes.answer(request));
  } catch (error) {
    const { statusCode, message, headers } = toHttpError(error);
    // On a connection that stays open, Node would read the rest of a refused body, however long.
    send(response, statusCode, asJson({ statusCode, message }), { ...headers, connection: 'close' });
  }
}

function send(response: ServerResponse, statusCode: number, { type, body }: Content, headers = {}): void {
  response
    .writeHead(statusCode, { ...SECURITY_HEADERS, 'content-type': `${type}; charset=utf-8`, ...headers })
    .end(body);
}
