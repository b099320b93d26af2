import type { ArgumentsHost } from '@nestjs/common';
import { ExceptionsHandler } from '@nestjs/core/exceptions/exceptions-handler.js';
import { bulkheadErrorIn } from '../transports/errors.js';
import { prepareForError } from '../transports/http-refusal.js';
import { isResponse } from '../transports/http-response.js';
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
  isPatched = true;
  ExceptionsHandler.prototype.next = function (exception: Error, host: ArgumentsHost) {
    const error = bulkheadErrorIn(exception);
    const response: unknown = host.getArgByIndex(1);
    if (isResponse(response)) prepareForError(response, error);
    return next.call(this, error ?? exception, host);
  };
}
