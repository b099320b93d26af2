import { BulkheadConfigError } from '../core/model/config-error.js';

/** An error response of the admin server. The message is for the person who sent it. */
export class HttpError extends Error {
  constructor(
    readonly statusCode: number,
    message: string,
    readonly headers: Record<string, string> = {},
  ) {
    super(message);
  }
}

export function toHttpError(error: unknown): HttpError {
  if (error instanceof HttpError) return error;
  if (error instanceof BulkheadConfigError) return new HttpError(400, error.message);
  const { code, message } = Object(error) as NodeJS.ErrnoException;
  return code === 'FLEET_STORE_UNAVAILABLE' ? new HttpError(503, message) : new HttpError(500, String(error));
}
