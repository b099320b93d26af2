import {
  METHOD_METADATA,
  RESPONSE_PASSTHROUGH_METADATA,
  ROUTE_ARGS_METADATA,
} from '@nestjs/common/constants.js';
import { RouteParamtypes } from '@nestjs/common/enums/route-paramtypes.enum.js';
import type { ExecutionContext, Type } from '@nestjs/common';
import { BaseExceptionFilter, HttpAdapterHost } from '@nestjs/core';
import { methodsOf } from '../reflection.js';
import { HttpCaller, isResponse, offerRetryAfter } from './http-caller.js';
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

export function httpCallerOf(context: ExecutionContext, key: string): HttpCaller {
  return new HttpCaller(context.switchToHttp().getResponse(), writesResponse(context.getClass(), key));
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
  const index = Math.max(declaredParameters, ...parameters.map(([, parameter]) => parameter.index + 1));
  const answersItself = writesResponse(declaring, key);
  const hidden: Parameter = { index, pipes: [], hiddenByBulkhead: true };
  return {
    applyTo(type) {
      const all = Object.fromEntries([...parameters, [`${RouteParamtypes.RESPONSE}:${index}`, hidden]]);
      Reflect.defineMetadata(ROUTE_ARGS_METADATA, all, type, key);
      Reflect.defineMetadata(RESPONSE_PASSTHROUGH_METADATA, !answersItself, type, key);
    },
    takeCaller(args) {
      const response = args[index];
      if (args.length !== index + 1 || !isResponse(response)) return undefined;
      args.pop();
      return new HttpCaller(response, answersItself);
    },
  };
}

/** Express and Fastify. */
export const http: Transport = {
  contextType: 'http',

  handles: (method) => Reflect.hasMetadata(METHOD_METADATA, method),

  defaultArguments: () => [],

  callerOf: httpCallerOf,

  answer(error, host, moduleRef) {
    offerRetryAfter(host.switchToHttp().getResponse(), error);
    new BaseExceptionFilter(moduleRef.get(HttpAdapterHost, { strict: false }).httpAdapter).catch(error, host);
  },
};
