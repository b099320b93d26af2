import type { Type } from '@nestjs/common';
import type { Method } from '../reflection.js';
import { graphql } from './graphql.js';
import { exposeContext } from './hidden-context.js';
import { exposeResponse, http } from './http.js';
import { rpc } from './rpc.js';
import type { CallerParameter, Transport } from './transport.js';
import { ws } from './ws.js';

export const TRANSPORTS: readonly Transport[] = [http, rpc, ws, graphql];

export function isHandler(method: Method): boolean {
  return TRANSPORTS.some((transport) => transport.handles(method));
}

/** One method may be a handler on several transports. */
export function expose(type: Type, key: string, declaredParameters: number): CallerParameter {
  const transports = TRANSPORTS.filter((transport) => transport.handles(type.prototype[key]));
  return transports.every((transport) => transport === http)
    ? exposeResponse(type, key, declaredParameters)
    : exposeContext(type, key, declaredParameters, TRANSPORTS);
}
