// Express changes the prototype of each request and response. From then on V8 makes a new hidden class for every
// property that is added, and code that reads the object misses its inline caches. That is a third of what a refusal
// costs, and so of what a flood takes from the event loop. Properties that exist beforehand cost nothing.
import type { EventEmitter } from 'node:events';
import type { ServerResponse } from 'node:http';
import { HttpAdapterHost, type ModuleRef } from '@nestjs/core';

const UNSET = { value: undefined, writable: true, enumerable: true, configurable: true };

type Properties = Record<string | symbol, unknown>;

/** Gives each of Express's requests and responses, before Express sees them, the properties that it will assign. */
export function declareExpressProperties(server: EventEmitter, moduleRef: ModuleRef): void {
  if (moduleRef.get(HttpAdapterHost, { strict: false }).httpAdapter.getType() !== 'express') return;
  let routerKeys: symbol[] | undefined;
  server.prependListener(
    'request',
    (request: Properties, response: ServerResponse & { locals?: unknown }) => {
      request.next ??= undefined;
      request.baseUrl ??= undefined;
      request.originalUrl ??= undefined;
      request._parsedUrl ??= undefined;
      request.params ??= undefined;
      request.route ??= undefined;
      request.body ??= undefined;
      response.locals ??= undefined;
      // Node has these on the prototype until they are first assigned.
      const { _eventsCount } = request;
      const { statusCode, statusMessage } = response;
      request._eventsCount = _eventsCount;
      response.statusCode = statusCode;
      response.statusMessage = statusMessage;
      if (!Object.hasOwn(response, 'writeHead')) response.writeHead = inheritedWriteHead;

      if (routerKeys === undefined) response.once('finish', () => (routerKeys = routerKeysOf(request)));
      else for (const key of routerKeys) Object.defineProperty(request, key, UNSET);
    },
  );
}

/** The router does not export them, so they are read from a request that it has handled. */
const routerKeysOf = (request: object): symbol[] =>
  Object.getOwnPropertySymbols(request).filter(({ description }) => description?.startsWith('router.'));

function inheritedWriteHead<T>(this: T, ...args: unknown[]): T {
  return Object.getPrototypeOf(this).writeHead.apply(this, args);
}
