import type { ArgumentsHost } from '@nestjs/common';
import { ExceptionsHandler } from '@nestjs/core/exceptions/exceptions-handler.js';
import { RouterResponseController } from '@nestjs/core/router/router-response-controller.js';
import { bulkheadErrorIn } from '../transports/errors.js';
import { isRefused, prepareForError } from '../transports/http-refusal.js';
import { isResponse, rawOf } from '../transports/http-response.js';
import { unsupportedNest } from './unsupported.js';

let isPatched = false;

/**
 * Gives a refusal its own headers before any exception filter answers it. Our own filter would not do: the user's
 * come first, and in an unguarded route nothing else of ours sees the response.
 */
export function prepareHttpErrors(): void {
  if (isPatched) return;
  const next: unknown = Reflect.get(ExceptionsHandler.prototype, 'next');
  if (typeof next !== 'function')
    throw unsupportedNest('ExceptionsHandler.next', 'a refusal could be cached');
  keepRefusalsFromRedirects();
  isPatched = true;
  ExceptionsHandler.prototype.next = function (exception: Error, host: ArgumentsHost) {
    const error = bulkheadErrorIn(exception);
    const response: unknown = host.getArgByIndex(1);
    if (isResponse(response)) prepareForError(response, error);
    return next.call(this, error ?? exception, host);
  };
}

/** `@Redirect()` would replace the refusal's status, and send the client to the page that says that all went well. */
function keepRefusalsFromRedirects(): void {
  const redirect: unknown = Reflect.get(RouterResponseController.prototype, 'redirect');
  if (typeof redirect !== 'function')
    throw unsupportedNest('RouterResponseController.redirect', 'a refusal could look like success');
  RouterResponseController.prototype.redirect = async function (answer, response, target) {
    const raw = isResponse(response) ? rawOf(response) : undefined;
    if (raw === undefined || !isRefused(raw) || raw.statusCode < 400)
      return redirect.call(this, answer, response, target);
    const result = await this.transformToResult(answer);
    return result?.url ? redirect.call(this, result, response, target) : this.apply(result, response);
  };
}
