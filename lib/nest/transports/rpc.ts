import type { ExecutionContext } from '@nestjs/common';
import { of, throwError } from 'rxjs';
import { RPC_HANDLER_METADATA } from '../internals/metadata.js';
import { methodsOf } from '../reflection.js';
import { GrpcCaller, grpcCallIn } from './grpc.js';
import { MessageCaller } from './message-caller.js';
import type { RpcExceptionType } from './rpc-caller.js';
import type { Transport } from './transport.js';

/** Nest's RpcParamtype: payload, context, gRPC call. */
const KINDS = [3, 6, 9];

let RpcException: RpcExceptionType;

function callerOf(context: ExecutionContext, key: string): GrpcCaller | MessageCaller {
  const call = grpcCallIn(context.getArgs());
  return call ? new GrpcCaller(context, RpcException, call) : new MessageCaller(context, RpcException, key);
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

  handles: (method) => Reflect.hasMetadata(RPC_HANDLER_METADATA, method),

  async load() {
    ({ RpcException } = await import('@nestjs/microservices'));
  },

  defaultArguments: (args) =>
    KINDS.slice(0, grpcCallIn(args) ? 3 : 1).map((kind, index) => ({ kind, value: args[index] })),

  callerOf,

  answer(error, context) {
    const caller = callerOf(context, keyOf(context));
    // Early versions of Nest 11 leave such a handler's error unhandled, which ends the process.
    if (caller instanceof GrpcCaller && caller.answersItself) return of(caller.endWith(error));
    const reply = caller.fail(error);
    return throwError(() => reply);
  },
};
