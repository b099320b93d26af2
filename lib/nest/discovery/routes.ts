import { RequestMethod, type Type } from '@nestjs/common';
import {
  HEADERS_METADATA,
  METHOD_METADATA,
  PARAMTYPES_METADATA,
  PATH_METADATA,
  SSE_METADATA,
} from '../internals/metadata.js';
import { methodsOf, type Method } from '../reflection.js';

export interface Route {
  type: Type;
  key: string;
  /** `'METHOD /path'`, once for each path that the controller and the method declare. */
  names: string[];
  /** A health check or an event stream, which `'*'` leaves alone. */
  exempt: boolean;
}

export function routesOf(controllers: Type[]): Route[] {
  const healthControllers = controllers.filter(injectsHealthCheckService);
  return controllers.flatMap((type) => {
    const handlers = [...methodsOf(type)].filter(([, method]) =>
      Reflect.hasMetadata(METHOD_METADATA, method),
    );
    const isHealthController = healthControllers.includes(type);
    // @HealthCheck() sets no metadata of its own, so it is known by its side effects, and by its controller.
    const isHealthCheck = (method: Method): boolean => {
      if (documentsHealthCheck(method)) return true;
      if (forbidsCaching(method)) return isHealthController || healthControllers.length === 0;
      return (
        isHealthController &&
        !handlers.some(([, other]) => forbidsCaching(other) || documentsHealthCheck(other))
      );
    };
    return handlers.map(([key, method]) => ({
      type,
      key,
      names: namesOf(type, method),
      exempt: Reflect.hasMetadata(SSE_METADATA, method) || isHealthCheck(method),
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

function injectsHealthCheckService(type: Type): boolean {
  const parameters: (Type | undefined)[] = Reflect.getMetadata(PARAMTYPES_METADATA, type) ?? [];
  return parameters.some((parameter) => parameter?.name === 'HealthCheckService');
}

function forbidsCaching(method: Method): boolean {
  const headers: { name: string; value: unknown }[] = Reflect.getMetadata(HEADERS_METADATA, method) ?? [];
  return headers.some(
    ({ name, value }) => name === 'Cache-Control' && value === 'no-cache, no-store, must-revalidate',
  );
}

function documentsHealthCheck(method: Method): boolean {
  return (
    Reflect.getMetadata('swagger/apiResponse', method)?.[503]?.description ===
    'The Health Check is not successful'
  );
}
