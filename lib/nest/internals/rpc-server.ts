// Nest has one processing hook for each server, which belongs to the user, and it tells no event from a request.
// So these methods are wrapped, on the application's own servers and not on their classes.
import type { ModulesContainer } from '@nestjs/core';
import { isThenable } from '../../core/util/promises.js';
import { unsupportedNest } from './unsupported.js';

export interface ServerHooks {
  /** Calls one handler of a message. Nest calls an event's other handlers from inside the first. */
  handle(handler: () => unknown, context: unknown, isEvent: boolean, isFirst: boolean): unknown;
  /** A reply is on its way. */
  onReply(sent: PromiseLike<unknown>): void;
}

type Handler = ((...args: unknown[]) => unknown) & { next?: Handler };

interface Server {
  addHandler: (pattern: unknown, handler: Handler, isEventHandler?: boolean, extras?: object) => unknown;
  handleEvent: (pattern: unknown, packet: unknown, context: object, ...rest: unknown[]) => unknown;
  send: (replies: unknown, respond: (reply: unknown) => unknown) => unknown;
}

/** The contexts of the events that are about to reach their first handler. */
export const eventContexts = new WeakSet<object>();

/** Stops start-up unless `target` has all these members. */
export function requireMembers(target: object, names: string[]): void {
  const missing = names.find((name) => !(name in target));
  if (missing === undefined) return;
  throw unsupportedNest(`${target.constructor.name}.${missing}`, 'events could be lost');
}

/** Calls `listener` with each server as it is made. Through `getRpcTargetRegistry`, an error would not reach start-up. */
export function onRpcServer(modules: ModulesContainer, listener: (server: object) => void): void {
  requireMembers(modules, ['addRpcTarget']);
  const addRpcTarget = modules.addRpcTarget.bind(modules);
  modules.addRpcTarget = (server) => {
    listener(server as object);
    addRpcTarget(server);
  };
}

/** Call it before Nest adds the server's handlers. */
export function hookServer(target: object, hooks: ServerHooks): void {
  requireMembers(target, ['addHandler']);
  const server = target as Server;
  const { addHandler, handleEvent, send } = server;
  const laterHandlers = new WeakSet<Handler>();

  server.addHandler = (pattern, handler, isEventHandler = false, extras) => {
    const wrapper: Handler = (...args) => {
      const isFirst = !laterHandlers.has(wrapper);
      // A request-scoped handler that is not the first gets one more argument, in front.
      const context = args[isFirst ? 1 : args.length - 1] as object;
      const isEvent = eventContexts.delete(context) || isEventHandler;
      return hooks.handle(() => handler(...args), context, isEvent, isFirst);
    };
    // The server links the wrappers, but each handler looks for the next one on itself.
    Object.defineProperty(wrapper, 'next', {
      get: () => handler.next,
      set(next: Handler) {
        handler.next = next;
        laterHandlers.add(next);
      },
    });
    return addHandler.call(server, pattern, wrapper, isEventHandler, extras);
  };

  // A custom transport need not extend Nest's `Server`.
  if (!('getHandlerByPattern' in target)) return;
  requireMembers(target, ['handleEvent', 'send']);

  server.handleEvent = (pattern, packet, context, ...rest) => {
    if (typeof context === 'object' && context !== null) eventContexts.add(context);
    return handleEvent.call(server, pattern, packet, context, ...rest);
  };

  server.send = (replies, respond) =>
    send.call(server, replies, (reply) => {
      const sent = respond(reply);
      if (isThenable(sent)) hooks.onReply(sent);
      return sent;
    });
}
