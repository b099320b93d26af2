import type { Type } from '@nestjs/common';
import { BaseExceptionFilter, HttpAdapterHost, type ModuleRef } from '@nestjs/core';
import {
  METHOD_METADATA,
  RESPONSE_PASSTHROUGH_METADATA,
  ROUTE_ARGS_METADATA,
  SSE_METADATA,
  RouteParamtypes,
} from '../internals/metadata.js';
import { methodsOf } from '../reflection.js';
import { HttpCaller, type Route } from './http-caller.js';
import { writeError } from './http-refusal.js';
import { hasBegun, isPlainExpress, isResponse } from './http-response.js';
import { ownParameters, type Parameter } from './parameters.js';
import type { CallerParameter, Transport } from './transport.js';

const takesResponse = ([slot]: [string, Parameter]): boolean =>
  slot.startsWith(`${RouteParamtypes.RESPONSE}:`) || slot.startsWith(`${RouteParamtypes.NEXT}:`);

function writesResponse(type: Type, key: string): boolean {
  return (
    ownParameters(type, key).some(takesResponse) &&
    !Reflect.getMetadata(RESPONSE_PASSTHROUGH_METADATA, type, key)
  );
}

function routeOf(type: Type, key: string): Route {
  return {
    answersItself: writesResponse(type, key),
    isEventStream: Reflect.hasMetadata(SSE_METADATA, type.prototype[key]),
  };
}

/** Comes before any route is exposed, or an override with `@Res()` would inherit the passthrough that we give its base. */
export function pinOwnResponses(type: Type): void {
  for (const key of methodsOf(type).keys()) {
    if (writesResponse(type, key)) Reflect.defineMetadata(RESPONSE_PASSTHROUGH_METADATA, false, type, key);
  }
}

/** For a route and nothing else. The hidden parameter is the response, which costs least and meets no pipe. */
export function exposeResponse(declaring: Type, key: string, declaredParameters: number): CallerParameter {
  const parameters = ownParameters(declaring, key);
  const decorated = Math.max(0, ...parameters.map(([, parameter]) => parameter.index + 1));
  const index = Math.max(declaredParameters, decorated);
  const route = routeOf(declaring, key);
  const hidden: Parameter = { index, pipes: [], hiddenByBulkhead: true };
  return {
    applyTo(type) {
      const all = Object.fromEntries([...parameters, [`${RouteParamtypes.RESPONSE}:${index}`, hidden]]);
      Reflect.defineMetadata(ROUTE_ARGS_METADATA, all, type, key);
      Reflect.defineMetadata(RESPONSE_PASSTHROUGH_METADATA, !route.answersItself, type, key);
    },
    takeCaller(args) {
      const response = args[index];
      if (args.length !== index + 1 || !isResponse(response)) return undefined;
      args.splice(decorated);
      return new HttpCaller(response, route);
    },
  };
}

const defaultFilters = new WeakMap<ModuleRef, BaseExceptionFilter>();

function defaultFilterOf(moduleRef: ModuleRef): BaseExceptionFilter {
  if (!defaultFilters.has(moduleRef)) {
    const { httpAdapter } = moduleRef.get(HttpAdapterHost, { strict: false });
    defaultFilters.set(moduleRef, new BaseExceptionFilter(httpAdapter));
  }
  return defaultFilters.get(moduleRef)!;
}

/** Express and Fastify. */
export const http: Transport = {
  contextType: 'http',

  handles: (method) => Reflect.hasMetadata(METHOD_METADATA, method),

  defaultArguments: () => [],

  callerOf: (context, key) =>
    new HttpCaller(context.switchToHttp().getResponse(), routeOf(context.getClass(), key)),

  answer(error, host, moduleRef) {
    const response: unknown = host.getArgByIndex(1);
    // Express's `json` would hash the body for an ETag, and parse its own content type.
    if (isPlainExpress(response) && !hasBegun(response)) writeError(response, error);
    else defaultFilterOf(moduleRef).catch(error, host);
  },
};
