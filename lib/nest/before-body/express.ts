import type { IncomingMessage, ServerResponse } from 'node:http';
import type { RegisteredRoute } from '../internals/route-registration.js';
import { discardBody } from './discard-body.js';
import { BODILESS_METHODS, type AddRoute, type Refuse } from './route-refusal.js';

type Request = IncomingMessage & { method: string; path: string; route?: object };
type Middleware = (request: Request, response: ServerResponse, next: (error?: unknown) => void) => void;

/** An entry of Express's router: a middleware or a route. */
interface Layer {
  name: string;
  handle: Middleware;
  /** It is a middleware for every path. */
  slash: boolean;
  route?: { methods: Record<string, boolean> };
  match(path: string): unknown;
}

export interface ExpressInstance {
  router: { stack: Layer[] };
  use(middleware: Middleware): void;
}

interface NestRoute extends RegisteredRoute {
  refuse: Refuse | undefined;
}

const isParser = ({ name }: Layer): boolean => /^(json|urlencoded|raw|text)Parser$/.test(name);
const isCors = ({ name }: Layer): boolean => name === 'corsMiddleware';
const isMounted = ({ slash, name }: Layer): boolean => !slash || name === 'router' || name === 'mounted_app';

function matches(layer: Layer, { method, path }: Request): boolean {
  const methods = layer.route?.methods;
  if (methods !== undefined && !methods._all && !methods[method.toLowerCase()]) return false;
  return Boolean(layer.match(path));
}

/** Call this before Nest adds the middleware of modules. */
export function refuseOnExpress(express: ExpressInstance): AddRoute {
  const refusals = new ExpressRefusals(express);
  return (route, refuse, register) => refusals.addRoute({ ...route, refuse }, register);
}

/** Express parses a body before it routes, so a check ahead of the parsers looks down the router for the route. */
class ExpressRefusals {
  private readonly stack: Layer[];
  /** What Nest's parsers and `app.use` have added. */
  private readonly applicationLayers: Layer[];
  private readonly routes = new Map<Layer, NestRoute>();
  private readonly moduleMiddlewareStart: number;
  private moduleMiddleware: Layer[] | undefined;

  constructor(express: ExpressInstance) {
    const stack = (this.stack = express.router.stack);
    const layers = (this.applicationLayers = [...stack]);
    const first = layers.findIndex((layer) => isParser(layer) && layer.slash);
    const end = first === -1 ? layers.length : first;
    // A parser for one path gets a check of its own, so that other requests still meet the middleware after it.
    const scoped = [...layers.keys()].filter((index) => index < end && isParser(layers[index]!));
    for (const index of [end, ...scoped.reverse()]) {
      express.use(this.checkBefore(index));
      stack.splice(index, 0, stack.pop()!);
    }
    this.moduleMiddlewareStart = stack.length;
  }

  addRoute(route: NestRoute, register: () => void): void {
    const { stack } = this;
    const { length } = stack;
    this.moduleMiddleware ??= stack.slice(this.moduleMiddlewareStart);
    register();
    for (const layer of stack.slice(length)) this.routes.set(layer, { ...route });
  }

  private checkBefore(index: number): Middleware {
    const parser = this.applicationLayers[index];
    const later = this.applicationLayers.slice(index).filter((layer) => !isParser(layer));
    return (request, response, next) => {
      const isUnread = !BODILESS_METHODS.has(request.method) && request.readableFlowing === null;
      const refusal = isUnread && attempt(() => this.findRefusal(request, response, parser, later));
      if (!refusal) return next();
      discardBody(response);
      if (refusal.cors === undefined) return next(refusal.error);
      refusal.cors.handle(request, response, (error) => next(error ?? refusal.error));
    };
  }

  private findRefusal(
    request: Request,
    response: ServerResponse,
    parser: Layer | undefined,
    later: Layer[],
  ): { error: Error; cors: Layer | undefined } | undefined {
    if (parser !== undefined && !matches(parser, request)) return undefined;
    const found = this.findRoute(request);
    if (found?.route.refuse === undefined) return undefined;
    const applies = (layer: Layer): boolean => matches(layer, request);
    const ahead = later.filter(applies);
    // A route or a router that is not Nest's may take the request.
    if (ahead.some(isMounted)) return undefined;

    const cors = ahead.find(isCors);
    const skipsMiddleware = ahead.some((layer) => !isCors(layer)) || this.moduleMiddleware!.some(applies);
    const lacksCors = request.headers.origin && !cors && !response.hasHeader('access-control-allow-origin');
    const error = skipsMiddleware && lacksCors ? undefined : found.route.refuse();
    if (error !== undefined) return { error, cors };
    if (skipsMiddleware) response.once('finish', () => this.checkRouted(request, found.layer));
    return undefined;
  }

  private findRoute(request: Request): { layer: Layer; route: NestRoute } | undefined {
    for (const [layer, route] of this.routes) {
      if (!matches(layer, request)) continue;
      if (route.hasCustomVersion) return undefined;
      if (route.accepts(request)) return { layer, route };
    }
    return undefined;
  }

  /** Once middleware has sent one of a route's requests to another route, its requests cannot be told in advance. */
  private checkRouted({ route }: Request, expected: Layer): void {
    if (route !== expected.route && [...this.routes.keys()].some((layer) => layer.route === route))
      this.routes.get(expected)!.refuse = undefined;
  }
}

/** Matching throws for a path that cannot be decoded. Express reports that when it gets there. */
function attempt<T>(find: () => T): T | undefined {
  try {
    return find();
  } catch (error) {
    if (error instanceof URIError) return undefined;
    throw error;
  }
}
