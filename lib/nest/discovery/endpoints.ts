import type { Type } from '@nestjs/common';
import { BulkheadConfigError } from '../../core/model/config-error.js';
import { didYouMean } from '../../core/config/did-you-mean.js';
import type { PartialSettings } from '../../core/config/settings.js';
import type { Container } from '../internals/container.js';
import type { ModuleSettings } from '../options.js';
import { canonicalRoute, routesOf, type Route } from './routes.js';

/** What `endpoints` says of one handler. */
export interface Endpoint {
  /** The compartment's name, if `entry` is options. */
  name: string;
  optionPath: string;
  entry: PartialSettings | string | false;
  /** From `'*'`, which yields to a decorator. */
  isDefault: boolean;
}

/** Matches the entries to the application's routes: by controller, then by method. */
export function matchEndpoints(
  entries: ModuleSettings['endpoints'],
  container: Container,
): Map<Type, Map<string, Endpoint>> {
  const routes = entries.size === 0 ? [] : routesOf(container);
  const named = new Map<Route, Endpoint>();
  for (const [name, entry] of entries) {
    if (name === '*') continue;
    const optionPath = `endpoints['${name}']`;
    for (const route of routesCalled(name, routes, optionPath)) {
      const other = named.get(route);
      if (other) {
        throw new BulkheadConfigError(
          `${optionPath} and ${other.optionPath} are both ${route.type.name}.${route.key}. Keep one of them.`,
        );
      }
      named.set(route, { name, optionPath, entry, isDefault: false });
    }
  }

  const wildcard = entries.get('*');
  const defaultNames = distinctNames(routes);
  const matched = new Map<Type, Map<string, Endpoint>>();
  for (const route of routes) {
    const byDefault = wildcard &&
      !route.exempt && {
        name: defaultNames.get(route)!,
        optionPath: "endpoints['*']",
        entry: wildcard,
        isDefault: true,
      };
    const endpoint = named.get(route) ?? byDefault;
    if (endpoint) matched.set(route.type, (matched.get(route.type) ?? new Map()).set(route.key, endpoint));
  }
  return matched;
}

/** Routes that differ only in version, host or `RouterModule` prefix declare one path, so their handlers tell them apart. */
function distinctNames(routes: Route[]): Map<Route, string> {
  const namesakes = new Map<string, number>();
  for (const { names } of routes) namesakes.set(names[0]!, (namesakes.get(names[0]!) ?? 0) + 1);
  const uses = new Map<string, number>();
  return new Map(
    routes.map((route) => {
      const path = route.names[0]!;
      const name = namesakes.get(path) === 1 ? path : `${path} (${route.type.name}.${route.key})`;
      const use = (uses.get(name) ?? 0) + 1;
      uses.set(name, use);
      return [route, use === 1 ? name : `${name} #${use}`];
    }),
  );
}

function routesCalled(name: string, routes: Route[], optionPath: string): Route[] {
  const exact = routes.filter(({ names }) => names.includes(name));
  const wanted = canonicalRoute(name);
  const found =
    exact.length > 0 ? exact : routes.filter(({ names }) => names.map(canonicalRoute).includes(wanted));
  if (found.length > 0) return found;
  const hint = didYouMean(
    name,
    routes.flatMap(({ names }) => names),
  );
  throw new BulkheadConfigError(
    `${optionPath} matches no route. Write 'METHOD /path' as the controller declares it, without a global prefix or a version.${hint}`,
  );
}
