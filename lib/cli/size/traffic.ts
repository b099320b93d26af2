import { describeValue } from '../../core/util/describe-value.js';
import type { Call } from './layout.js';
import { generalise, isStaticFile, PARAMETER, segmentsOf } from './paths.js';
import { RouteNode, RouteTree } from './route-tree.js';
import { counted } from '../text.js';
import { Timeline, type Series } from './timeline.js';

const DEEPEST_PATH = 16;
/** Why a request is left out. An entry in `endpoints` for a route that does not exist stops start-up. */
const LEFT_OUT = {
  notFound: 'for paths that were not found (404, 405)',
  notRouted: 'that seldom reach a controller (OPTIONS, WebSocket upgrades, static files)',
  outsidePrefix: 'outside --prefix',
  tooVaried: 'whose paths are too deep or too varied to group (see --route)',
};

/** A log's requests, by endpoint and by time. */
export class Traffic {
  readonly timeline = new Timeline();
  /** Requests from a log that has no paths. */
  readonly withoutPath: Series = new Map();
  private readonly tree = new RouteTree(this.timeline);
  private readonly prefix: string[];
  private readonly declared: { route: string; segments: string[]; node: RouteNode }[];
  private readonly leftOut = new Map<keyof typeof LEFT_OUT, number>();

  constructor(prefix: string, routes: string[]) {
    this.prefix = segmentsOf(prefix);
    this.declared = [...new Set(routes)].map((route) => {
      if (!/^\/[^\s*?{}()\p{C}]*$/u.test(route))
        throw new Error(`--route must be a path such as /users/:name, but is ${describeValue(route)}.`);
      return { route, segments: segmentsOf(route), node: new RouteNode(0) };
    });
  }

  add({ at, holdMs, method, path, status }: Call): void {
    const failed = status >= 500 || status === 429;
    if (path === undefined) return this.timeline.add(this.withoutPath, at, holdMs, failed);

    const isFound = status !== 404 && status !== 405;
    const node = method === 'OPTIONS' || status === 101 ? 'notRouted' : this.nodeFor(path, isFound);
    if (typeof node === 'string') return void this.leftOut.set(node, (this.leftOut.get(node) ?? 0) + 1);
    // A route's GET handler answers HEAD too.
    const endpoint = node.endpoint(method === 'HEAD' ? 'GET' : method);
    endpoint.exists ||= isFound;
    this.timeline.add(endpoint.series, at, holdMs, failed);
  }

  /** Each endpoint's calls by its key in `endpoints`, and notes on what was grouped or left out. */
  summarise(): { endpoints: [string, Series][]; notes: string[] } {
    const endpoints: [string, Series][] = [];
    const notes: string[] = [];
    const leftOut = new Map(this.leftOut);
    const routes = [...this.declared.map(({ route, node }) => [route, node] as const), ...this.tree.routes()];
    for (const [route, node] of routes) {
      if (node.takesAnySegment)
        notes.push(
          `Over ${node.mostChildren} different segments follow ${route}, so they count as one parameter. Keep a fixed one apart with --route.`,
        );
      for (const [method, { series, exists }] of node.endpoints) {
        if (exists) endpoints.push([`${method} ${route}`, series]);
        else
          for (const { calls } of series.values())
            leftOut.set('notFound', (leftOut.get('notFound') ?? 0) + calls);
      }
    }
    for (const { route, node } of this.declared)
      if (node.endpoints.size === 0) notes.push(`No request matches --route ${route}.`);
    for (const [why, calls] of leftOut) notes.push(`Left out ${counted(calls, 'request')} ${LEFT_OUT[why]}.`);
    return { endpoints, notes };
  }

  private nodeFor(path: string, isFound: boolean): RouteNode | keyof typeof LEFT_OUT {
    const segments = segmentsOf(path);
    for (const expected of this.prefix) if (segments.shift() !== expected) return 'outsidePrefix';
    const declared = this.declared.find((route) => matches(route.segments, segments));
    if (declared) return declared.node;

    if (isStaticFile(path)) return 'notRouted';
    if (segments.length > DEEPEST_PATH) return 'tooVaried';
    const general = segments.map(generalise);
    // A 404 from a real route still takes a slot, and one for a path with no route does not.
    if (!isFound && !general.includes(PARAMETER)) return 'notFound';
    return this.tree.find(general) ?? 'tooVaried';
  }
}

function matches(route: string[], segments: string[]): boolean {
  return (
    route.length === segments.length &&
    route.every((step, at) => step.startsWith(':') || step === segments[at])
  );
}
