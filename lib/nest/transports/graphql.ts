import type { Socket } from 'node:net';
import { IntrinsicException } from '@nestjs/common';
import { Disconnect, SOCKET_CLOSE } from './disconnect.js';
import { detailsOf, translation } from './errors.js';
import type { BulkheadError, Transport } from './transport.js';

const RESOLVER_MARKS = ['graphql:resolver_type', 'graphql:resolve_property', 'graphql:resolve_reference'];

/** GraphQL sends any error's `extensions`. Apollo's driver would replace the code of an HttpException. */
function translate(error: BulkheadError): Error {
  return translation(error, () =>
    Object.assign(new IntrinsicException(error.message), { extensions: detailsOf(error) }),
  );
}

/** Queries, mutations, field resolvers and the start of a subscription. */
export const graphql: Transport = {
  contextType: 'graphql',

  handles: (method) => RESOLVER_MARKS.some((mark) => Reflect.hasMetadata(mark, method)),

  defaultArguments: (args) => args.map((value) => ({ value })),

  callerOf(context) {
    // GraphQL's context comes before `info`, also for a reference resolver, which has no `args`.
    const shared = context.getArgs().at(-2) as { req?: { socket?: Socket } } | undefined;
    const socket = shared?.req?.socket;
    return {
      cancellation: typeof socket?.off === 'function' ? new Disconnect(socket, SOCKET_CLOSE) : undefined,
      context: () => context,
      translate,
    };
  },

  answer(error) {
    throw translate(error);
  },
};
