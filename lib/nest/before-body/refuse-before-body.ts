import { HttpAdapterHost } from '@nestjs/core';
import { BulkheadConfigError } from '../../core/model/config-error.js';
import type { Container } from '../internals/container.js';
import { onRouteRegistration } from '../internals/route-registration.js';
import type { BulkheadRuntime } from '../runtime/bulkhead-runtime.js';
import { refuseOnExpress } from './express.js';
import { refuseOnFastify } from './fastify.js';
import { refuserOf, type AddRoute } from './route-refusal.js';

const PLATFORMS: Record<string, (instance: never) => AddRoute> = {
  express: refuseOnExpress,
  fastify: refuseOnFastify,
};

/** Call this once Nest has added its body parsers, and before it adds middleware or routes. */
export function refuseBeforeBody({ moduleRef, modules }: Container, runtime: BulkheadRuntime): void {
  const { httpAdapter } = moduleRef.get(HttpAdapterHost, { strict: false });
  const platform = httpAdapter.getType();
  const addRoute = PLATFORMS[platform]?.(httpAdapter.getInstance<never>());
  if (addRoute === undefined)
    throw new BulkheadConfigError(`refuseBeforeBody needs Express or Fastify, not ${platform}. Turn it off.`);
  onRouteRegistration(modules, (route, register) =>
    addRoute(route, refuserOf(runtime.planOfHandler(route.type, route.handler)), register),
  );
}
