import type { Socket } from 'node:net';
import { IntrinsicException } from '@nestjs/common';
import type { ModuleRef } from '@nestjs/core';
import { FIELD_RESOLVER_METADATA, RESOLVER_METADATA } from '../internals/metadata.js';
import { fieldsOf } from '../jobs/request-fields.js';
import type { Method } from '../reflection.js';
import { Disconnect, SOCKET_CLOSE } from './disconnect.js';
import { detailsOf, translation } from './errors.js';
import type { BulkheadError, Transport } from './transport.js';

/** GraphQL sends any error's `extensions`. Apollo's driver would replace the code of an HttpException. */
function translate(error: BulkheadError): Error {
  return translation(error, () =>
    Object.assign(new IntrinsicException(error.message), { extensions: detailsOf(error) }),
  );
}

export const isFieldResolver = (method: Method): boolean =>
  Reflect.hasMetadata(FIELD_RESOLVER_METADATA, method);

/** By default Nest runs no filters for field resolvers, and so not the one that translates our errors. */
export function filtersFields(moduleRef: ModuleRef): boolean {
  try {
    const options = moduleRef.get<{ fieldResolverEnhancers?: string[] }>('GqlModuleOptions', {
      strict: false,
    });
    return options.fieldResolverEnhancers?.includes('filters') === true;
  } catch {
    return false;
  }
}

interface HasSocket {
  socket?: Socket;
}

/** The context that Nest's drivers give a resolver. */
interface SharedContext {
  /** Over a WebSocket, Apollo's driver puts the context of graphql-ws here. */
  req?: HasSocket & { extra?: { request?: HasSocket } };
  /** Over a WebSocket, Mercurius gives no `req`. */
  request?: HasSocket;
}

function socketOf(shared: SharedContext | undefined): Socket | undefined {
  return shared?.req?.socket ?? shared?.req?.extra?.request?.socket ?? shared?.request?.socket;
}

/** Queries, mutations, field resolvers and the start of a subscription. */
export const graphql: Transport = {
  contextType: 'graphql',

  handles: (method) => RESOLVER_METADATA.some((mark) => Reflect.hasMetadata(mark, method)),

  defaultArguments: (args) => args.map((value) => ({ value })),

  callerOf(context) {
    // GraphQL's context comes before `info`, also for a reference resolver, which has no `args`.
    const socket = socketOf(context.getArgs().at(-2));
    const cancellation = typeof socket?.off === 'function' ? new Disconnect(socket, SOCKET_CLOSE) : undefined;
    return {
      cancellation,
      group: fieldsOf(context.getArgs().at(-1), cancellation),
      context: () => context,
      translate,
    };
  },

  answer(error) {
    throw translate(error);
  },
};
