import type { IncomingMessage, ServerResponse } from 'node:http';
import type { RegisteredRoute } from '../internals/route-registration.js';
import { discardBody } from './discard-body.js';
import { BODILESS_METHODS, type AddRoute, type Refuse } from './route-refusal.js';

type PreParsingHook = (
  request: Pick<IncomingMessage, 'headers'> & { method: string; params: object },
  reply: { raw: ServerResponse; hasHeader(name: string): boolean },
  payload: unknown,
  done: (error?: Error) => void,
) => void;

export interface FastifyInstance {
  addHook(name: 'onRoute', hook: (options: { preParsing?: PreParsingHook | PreParsingHook[] }) => void): void;
  hasRequestDecorator(name: string): boolean;
}

/** Fastify routes a request and runs its middleware before it reads the body, so a hook on the route is enough. */
export function refuseOnFastify(fastify: FastifyInstance): AddRoute {
  let hook: PreParsingHook | undefined;
  fastify.addHook('onRoute', (options) => {
    if (hook !== undefined) options.preParsing = [options.preParsing ?? [], hook].flat();
  });
  return (route, refuse, register) => {
    hook = refuse && hookOf(fastify, route, refuse);
    register();
    hook = undefined;
  };
}

function hookOf(fastify: FastifyInstance, route: RegisteredRoute, refuse: Refuse): PreParsingHook {
  return (request, reply, _payload, done) => {
    // @fastify/cors can be told to run in a later hook.
    const awaitsCors =
      request.headers.origin !== undefined &&
      !reply.hasHeader('access-control-allow-origin') &&
      fastify.hasRequestDecorator('corsPreflightEnabled');
    // Nest answers 404 for another host, and Nest 12 for an empty parameter.
    const isForRoute = route.accepts(request) && !Object.values(request.params).includes('');
    const error = isForRoute && !awaitsCors && !BODILESS_METHODS.has(request.method) ? refuse() : undefined;
    if (error !== undefined) discardBody(reply.raw);
    done(error);
  };
}
