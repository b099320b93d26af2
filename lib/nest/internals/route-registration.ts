import { VersioningType, type HttpServer, type Type } from '@nestjs/common';
import type { ModulesContainer, NestContainer } from '@nestjs/core';
import { RouterExplorer } from '@nestjs/core/router/router-explorer.js';
import type { Method } from '../reflection.js';
import { unsupportedNest } from './unsupported.js';

/** A controller's method, as Nest hands it to Express or Fastify. */
export interface RegisteredRoute {
  type: Type;
  handler: Method;
  /** Whether the request has the route's host and version. On Fastify the router has checked the version. */
  accepts(request: object): boolean;
  /** The application's own function finds the version, and may look at anything. */
  hasCustomVersion: boolean;
}

/** It must call `register`, which adds the route's paths to the platform's router. */
export type RouteListener = (route: RegisteredRoute, register: () => void) => void;

type Filter = (request: object, response: undefined, next: () => boolean) => boolean;

interface Declared {
  instanceWrapper: { metatype: Type };
  targetCallback: Method;
  host: unknown;
  version: unknown;
}

/** What we use of the class with which Nest registers routes. */
interface Explorer {
  container: NestContainer;
  applyHostFilter(host: unknown, handler: Filter): Filter;
  applyCallbackToRouter: (
    this: Explorer,
    adapter: HttpServer,
    definition: Pick<Declared, 'targetCallback'>,
    instanceWrapper: Declared['instanceWrapper'],
    moduleKey: string,
    versions: { methodVersion?: unknown; controllerVersion?: unknown },
    host: unknown,
    ...rest: unknown[]
  ) => void;
  /** Nest 12 registers through this when it sorts routes or looks for conflicts. */
  registerResolvedRoute?: (this: Explorer, adapter: HttpServer, route: Declared) => void;
}

const listeners = new WeakMap<ModulesContainer, RouteListener>();
let isPatched = false;

/** Neither platform knows which controller a route belongs to, and Nest tells nobody. */
export function onRouteRegistration(modules: ModulesContainer, listener: RouteListener): void {
  if (!isPatched) patch(RouterExplorer.prototype as unknown as Explorer);
  isPatched = true;
  listeners.set(modules, listener);
}

function patch(prototype: Explorer): void {
  const { applyCallbackToRouter, registerResolvedRoute } = prototype;
  if (typeof applyCallbackToRouter !== 'function' || typeof prototype.applyHostFilter !== 'function')
    throw unsupportedNest('RouterExplorer.applyCallbackToRouter', 'refuseBeforeBody would refuse nothing');

  prototype.applyCallbackToRouter = function (...args) {
    const [adapter, { targetCallback }, instanceWrapper, , versions, host] = args;
    const version = versions.methodVersion || versions.controllerVersion;
    announce(this, adapter, { instanceWrapper, targetCallback, host, version }, () =>
      applyCallbackToRouter.apply(this, args),
    );
  };
  if (registerResolvedRoute === undefined) return;
  prototype.registerResolvedRoute = function (adapter, route) {
    announce(this, adapter, route, () => registerResolvedRoute.call(this, adapter, route));
  };
}

function announce(explorer: Explorer, adapter: HttpServer, declared: Declared, register: () => void): void {
  const listener = listeners.get(explorer.container.getModules());
  if (listener === undefined) return register();
  const { instanceWrapper, targetCallback, host, version } = declared;
  const versioning = version ? explorer.container.applicationConfig?.getVersioning() : undefined;
  // Nest's own filters, around a handler that only says that it was reached.
  let filter = explorer.applyHostFilter(host, () => true);
  if (versioning !== undefined && versioning.type !== VersioningType.URI)
    filter = adapter.applyVersionFilter(filter, version as never, versioning) as unknown as Filter;
  const route: RegisteredRoute = {
    type: instanceWrapper.metatype,
    handler: targetCallback,
    accepts: (request) => filter(request, undefined, () => false),
    hasCustomVersion: versioning?.type === VersioningType.CUSTOM,
  };
  listener(route, register);
}
