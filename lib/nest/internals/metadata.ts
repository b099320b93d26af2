// The keys under which Nest's decorators record what they were given.
export {
  CUSTOM_ROUTE_ARGS_METADATA,
  HEADERS_METADATA,
  METHOD_METADATA,
  PARAMTYPES_METADATA,
  PATH_METADATA,
  PROPERTY_DEPS_METADATA,
  RESPONSE_PASSTHROUGH_METADATA,
  ROUTE_ARGS_METADATA,
  SELF_DECLARED_DEPS_METADATA,
  SSE_METADATA,
} from '@nestjs/common/constants.js';
export { RouteParamtypes } from '@nestjs/common/enums/route-paramtypes.enum.js';

// Those of optional packages are written out, so that none of them is loaded.
export const RPC_HANDLER_METADATA = 'microservices:handler_type';
export const WS_HANDLER_METADATA = 'websockets:message_mapping';
export const FIELD_RESOLVER_METADATA = 'graphql:resolve_property';
export const RESOLVER_METADATA = [
  'graphql:resolver_type',
  FIELD_RESOLVER_METADATA,
  'graphql:resolve_reference',
];
export const API_RESPONSE_METADATA = 'swagger/apiResponse';

/** Nest's `PatternHandler.EVENT`. */
const EVENT_HANDLER = 2;

export const isEventHandler = (method: object): boolean =>
  Reflect.getMetadata(RPC_HANDLER_METADATA, method) === EVENT_HANDLER;
