import { RequestMethod, type Type } from '@nestjs/common';
import { isSkippedClass, isSkippedMember } from '../decorators/skip-bulkhead.decorator.js';
import type { Container } from '../internals/container.js';
import { METHOD_METADATA, PATH_METADATA, SSE_METADATA } from '../internals/metadata.js';
import { methodsOf, prototypesOf, type Method } from '../reflection.js';
import { healthChecksAmong } from './health-checks.js';

export interface Route {
  type: Type;
  key: string;
  /** `'METHOD /path'`, once for each path that the controller and the method declare. */
  names: string[];
  /** A health check, an event stream or a route with `@SkipBulkhead()`, which `'*'` leaves alone. */
  exempt: boolean;
}

export function routesOf(container: Container): Route[] {
  return container.controllers.flatMap((type) => {
    const handlers = [...methodsOf(type)].filter(([, method]) =>
      Reflect.hasMetadata(METHOD_METADATA, method),
    );
    const methods = handlers.map(([, method]) => method);
    const healthChecks = healthChecksAmong(methods, type, container);
    const isSkipped = prototypesOf(type).some(isSkippedClass);
    return handlers.map(([key, method]) => ({
      type,
      key,
      names: namesOf(type, method),
      exempt:
        isSkipped ||
        isSkippedMember(type, key) ||
        Reflect.hasMetadata(SSE_METADATA, method) ||
        healthChecks.includes(method),
    }));
  });
}

/** Two spellings of one route get the same form: the method's case, spare slashes and parameter names do not matter. */
export function canonicalRoute(name: string): string {
  const [method = '', ...path] = name.trim().split(/\s+/);
  return `${method.toUpperCase()} ${joinPath(path.join(' ')).replaceAll(/\/:\w+/g, '/:')}`;
}

function namesOf(type: Type, method: Method): string[] {
  const pathsOf = (target: object): string[] => [Reflect.getMetadata(PATH_METADATA, target) ?? ''].flat();
  const verb = RequestMethod[Reflect.getMetadata(METHOD_METADATA, method) as RequestMethod];
  return pathsOf(type).flatMap((prefix) =>
    pathsOf(method).map((path) => `${verb} ${joinPath(prefix, path)}`),
  );
}

function joinPath(...parts: string[]): string {
  return `/${parts.join('/').split('/').filter(Boolean).join('/')}`;
}
