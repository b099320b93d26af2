import type { ExecutionContext } from '@nestjs/common';
import { throwError } from 'rxjs';
import type { BulkheadRuntime } from '../runtime/bulkhead-runtime.js';
import { methodsOf } from '../reflection.js';
import { RUNTIME } from '../tokens.js';
import type { EventLog } from './event-log.js';
import { GrpcCaller, grpcCallIn } from './grpc.js';
import { MessageCaller } from './message-caller.js';
import { watchDeliveries } from './rabbitmq.js';
import type { RpcExceptionType } from './rpc-caller.js';
import type { Transport } from './transport.js';

/** Nest's RpcParamtype: payload, context, gRPC call. */
const KINDS = [3, 6, 9];

let RpcException: RpcExceptionType;

function callerOf(
  context: ExecutionContext,
  key: string,
  events: EventLog | undefined,
): GrpcCaller | MessageCaller {
  const call = grpcCallIn(context.getArgs());
  return call
    ? new GrpcCaller(context, RpcException, call)
    : new MessageCaller(context, RpcException, key, events);
}

/** Somebody's decorator may have replaced the handler with a function of another name. */
function keyOf(context: ExecutionContext): string {
  const [type, handler] = [context.getClass(), context.getHandler()];
  if (!type || type.prototype[handler.name] === handler) return handler?.name;
  return [...methodsOf(type)].find(([, method]) => method === handler)?.[0] ?? handler.name;
}

/** Everything in @nestjs/microservices. */
export const rpc: Transport = {
  contextType: 'rpc',

  handles: (method) => Reflect.hasMetadata('microservices:handler_type', method),

  async load() {
    const microservices = await import('@nestjs/microservices');
    RpcException = microservices.RpcException;
    watchDeliveries(microservices.ServerRMQ);
  },

  defaultArguments: (args) =>
    KINDS.slice(0, grpcCallIn(args) ? 3 : 1).map((kind, index) => ({ kind, value: args[index] })),

  callerOf,

  answer(error, context, moduleRef) {
    const { events } = moduleRef.get<BulkheadRuntime>(RUNTIME);
    const reply = callerOf(context, keyOf(context), events).fail(error);
    return throwError(() => reply);
  },
};
