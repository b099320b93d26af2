import type { Container } from '../nest/internals/container.js';
import { mountedRoutes, type MountedRoute } from '../nest/internals/route-paths.js';

export interface Operation {
  operationId?: string;
  responses: Record<string, unknown>;
}

export interface MatchedOperation {
  operation: Operation;
  /** Such as `'GET'`. */
  verb: string;
  /** More than one only if handlers share a path, and the `operationId` does not tell which one is described. */
  routes: MountedRoute[];
}

/** Finds the handlers behind each operation of a document's `paths`. */
export function matchOperations(container: Container, paths: object): MatchedOperation[] {
  // The second is for a document that was made with `ignoreGlobalPrefix`.
  const tables = [container.config.getGlobalPrefix(), ''].map((prefix) =>
    byPath(mountedRoutes(container, prefix)),
  );
  return Object.entries(paths as Record<string, Record<string, Operation>>).flatMap(([path, item]) =>
    Object.entries(item)
      .filter(([, operation]) => operation?.responses !== undefined)
      .map(([method, operation]) => {
        const verb = method.toUpperCase();
        const [prefixed, plain] = tables.map((table) =>
          (table.get(path || '/') ?? []).filter((route) => route.verb === verb || route.verb === 'ALL'),
        ) as [MountedRoute[], MountedRoute[]];
        const named = [...prefixed, ...plain].filter((route) => isNamedAfter(operation, route));
        return { operation, verb, routes: [named, prefixed].find(({ length }) => length > 0) ?? plain };
      }),
  );
}

function byPath(routes: MountedRoute[]): Map<string, MountedRoute[]> {
  const table = new Map<string, MountedRoute[]>();
  for (const route of routes)
    for (const path of route.paths.map(toTemplate)) table.set(path, [...(table.get(path) ?? []), route]);
  return table;
}

/** Swagger's default is `Class_method`, which an alias's index or a version may follow. */
function isNamedAfter({ operationId = '' }: Operation, { type, key }: MountedRoute): boolean {
  const name = `${type.name}_${key}`;
  return operationId === name || operationId.startsWith(`${name}_`) || operationId.startsWith(`${name}[`);
}

/** An escaped colon; a parameter or a wildcard; what OpenAPI has no way to say, such as an optional part's braces. */
const PATH_TOKEN = /(\\:|::|\[:\])|[:*]([\w$]+)|(\(\.\*\)|\*)|\(\^[^)]+\)|[{}]/g;

/** `/files/:id/*rest` as OpenAPI writes it: `/files/{id}/{rest}`. Nest calls a nameless wildcard `path`. */
function toTemplate(path: string): string {
  return path.replaceAll(PATH_TOKEN, (_token, colon?: string, name?: string, wildcard?: string) => {
    if (colon) return ':';
    return name || wildcard ? `{${name ?? 'path'}}` : '';
  });
}
