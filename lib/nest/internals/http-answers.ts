import { RouterResponseController } from '@nestjs/core/router/router-response-controller.js';

/** Tells `listener` of each response that Nest is about to send a handler's result to. Not every Nest has `stream`. */
export function watchAnswers(listener: (response: unknown) => void): void {
  for (const name of ['apply', 'stream']) {
    const send: unknown = Reflect.get(RouterResponseController.prototype, name);
    if (typeof send !== 'function') continue;
    Reflect.set(RouterResponseController.prototype, name, function (this: unknown, ...args: unknown[]) {
      listener(args[1]);
      return send.apply(this, args);
    });
  }
}
