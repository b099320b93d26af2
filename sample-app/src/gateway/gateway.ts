import replyFrom from '@fastify/reply-from';
import Fastify, { type FastifyInstance, type FastifyReply, type FastifyRequest } from 'fastify';
import { BulkheadFullException, BulkheadRegistry, type CompartmentOptions } from 'nestjs-bulkhead';
import { CellRoutingError, type ShardRouter } from 'nestjs-bulkhead/routing';
import { BadResponseError, forward, NoResponseError } from './forward.js';
import { createPlacement, type PlacementOptions } from './placement.js';

export type GatewayOptions = PlacementOptions & {
  /** The traffic class of each path prefix, such as `{ '/reports': 'reports' }`. Default: none. */
  trafficClasses?: Record<string, string>;
  /** The compartment that each node gets. Default: 100 slots and a circuit breaker. */
  upstream?: CompartmentOptions;
  /** How long a node may stay silent, in milliseconds. Default: 10,000. */
  timeoutMs?: number;
};

/** The gateway trusts this header, so whatever authenticates requests must sit in front and set it. */
const TENANT_HEADER = 'x-tenant-id';
const SAFE_METHODS = new Set(['GET', 'HEAD', 'OPTIONS']);

/** A proxy that keeps each tenant inside its cell and its shard. */
export async function createGateway(options: GatewayOptions): Promise<FastifyInstance> {
  const { trafficClasses = {}, upstream, timeoutMs = 10_000 } = options;
  const placement = await createPlacement(options);
  const registry = new BulkheadRegistry({
    defaults: { maxConcurrentCalls: 100, circuitBreaker: true, ...upstream },
  });
  const origins = new Map<string, string>();
  for (const { id, address = id } of placement.routers.flatMap((router) => router.nodes)) {
    registry.create(id);
    origins.set(id, new URL(`http://${address}`).origin);
  }

  /** Tries the shard's nodes in turn, for as long as another attempt cannot repeat a side effect. */
  async function tryShard(router: ShardRouter, tenant: string, reply: FastifyReply): Promise<void> {
    const { request } = reply;
    const trafficClass = Object.entries(trafficClasses).find(([prefix]) =>
      request.url.startsWith(prefix),
    )?.[1];
    // Without the signal, a client that leaves would count against a node's breaker.
    const clientLeft = new AbortController();
    reply.raw.once('close', () => reply.raw.writableFinished || clientLeft.abort());
    const tried = new Set<string>();
    let failure: BulkheadFullException | NoResponseError | undefined;
    while (!reply.raw.destroyed) {
      const node = router.pickNode(tenant, { trafficClass, isHealthy: (id) => !tried.has(id) });
      if (node === undefined) break;
      tried.add(node);
      try {
        return await registry.get(node).execute(() => forward(reply, origins.get(node)!), {
          partition: tenant,
          signal: clientLeft.signal,
        });
      } catch (error) {
        if (error instanceof BadResponseError) return;
        if (!(error instanceof BulkheadFullException || error instanceof NoResponseError)) throw error;
        failure = error;
        if (!canRetry(request, error)) break;
      }
    }
    if (failure) throw failure;
  }

  const app = Fastify();
  // The compartments limit connections, so the HTTP client needs no limit and no queue of its own.
  await app.register(replyFrom, {
    undici: {
      connections: null,
      headersTimeout: timeoutMs,
      bodyTimeout: timeoutMs,
      connectTimeout: timeoutMs,
    },
    destroyAgent: true,
  });
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', (_request, stream, done) => done(null, stream));
  app.setErrorHandler(explain);
  app.addHook('onClose', () => registry.close());
  app.all('/*', async (request, reply) => {
    const tenant = request.headers[TENANT_HEADER];
    if (typeof tenant !== 'string' || tenant === '')
      return reply.code(400).send({ message: `The ${TENANT_HEADER} header is required.` });
    await tryShard(await placement.routerFor(tenant), tenant, reply);
    return reply;
  });
  return app;
}

/** A refused request was never sent. A slow one is not sent again, since that would add load where there is too much. */
function canRetry(request: FastifyRequest, error: BulkheadFullException | NoResponseError): boolean {
  if (error instanceof BulkheadFullException) return true;
  return !error.timedOut && SAFE_METHODS.has(request.method) && request.body === undefined;
}

function explain(error: Error, request: FastifyRequest, reply: FastifyReply): FastifyReply {
  // An upload that nobody reads would block the connection's next request.
  if (!request.raw.complete) reply.header('connection', 'close');
  if (error instanceof NoResponseError)
    return reply.code(error.timedOut ? 504 : 502).send({ message: error.message });
  if (error instanceof BulkheadFullException)
    return reply
      .code(error.getStatus())
      .header('retry-after', Math.ceil(error.retryAfterMs / 1000))
      .send({ message: 'No node of this shard can take the request.', reason: error.reason });
  if (error instanceof CellRoutingError)
    return reply
      .code(error.reason === 'invalid-tenant' ? 400 : 503)
      .send({ message: 'This tenant cannot be routed to a cell.', reason: error.reason });
  return reply.send(error);
}
