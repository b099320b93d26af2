import { HttpException } from '@nestjs/common';
import { compartmentOfTimeout } from '../../core/extension.js';
import { isRejection, isTimeout, type BulkheadFullException } from '../../core/model/exceptions.js';
import type { BulkheadError } from './transport.js';

const IS_TRANSLATION = Symbol.for('nestjs-bulkhead.translation');
const INVALID_PARTITION = 'BULKHEAD_INVALID_PARTITION';

export function isBulkheadError(error: unknown): error is BulkheadError {
  if (isRejection(error) || isTimeout(error)) return true;
  return (
    error instanceof HttpException &&
    (error.getResponse() as { code?: unknown } | null)?.code === INVALID_PARTITION
  );
}

export const isPastDeadline = (error: unknown): boolean =>
  isRejection(error) && error.reason === 'deadline-exceeded';

/** Whether the same call could be admitted later. */
export const canRetry = ({ reason }: BulkheadFullException): boolean =>
  reason !== 'too-large' && reason !== 'deadline-exceeded';

export const codeOf = (error: BulkheadError): string => error.code ?? INVALID_PARTITION;

/** What a caller is told. It never holds the tenant's key. */
export function detailsOf(error: BulkheadError): Record<string, string | number> {
  if (error.code === undefined) return { code: INVALID_PARTITION };
  const { code, compartment } = error;
  return error.code === 'BULKHEAD_FULL'
    ? { code, compartment, reason: error.reason, retryAfterMs: error.retryAfterMs }
    : { code, compartment };
}

/** In the shape of Nest's own error replies. */
export function replyOf(error: BulkheadError): object {
  return { status: 'error', message: error.message, ...detailsOf(error) };
}

/** Makes a transport's own exception, with ours as its `cause`. It has no stack, which would be most of its cost. */
export function translation(cause: BulkheadError, create: () => Error): Error {
  const { stackTraceLimit } = Error;
  Reflect.set(Error, 'stackTraceLimit', 0);
  try {
    return Object.defineProperties(create(), {
      cause: { value: cause, writable: true, configurable: true },
      [IS_TRANSLATION]: { value: true },
    });
  } finally {
    Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
  }
}

/** The error of ours that `error` is, was translated from, or stands for. */
export function bulkheadErrorIn(error: unknown): BulkheadError | undefined {
  const own = error instanceof Error && IS_TRANSLATION in error ? error.cause : error;
  return isBulkheadError(own) ? own : timeoutIn(error);
}

/** The reason of a timeout signal or a deadline, which Nest would log and answer with a 500. */
function timeoutIn(error: unknown): BulkheadError | undefined {
  const compartment =
    compartmentOfTimeout(error) ?? compartmentOfTimeout((error as Error | undefined)?.cause);
  if (compartment === undefined) return undefined;
  const details = { code: 'BULKHEAD_TIMEOUT', compartment } as const;
  const message = `A call in compartment '${compartment}' ran out of time.`;
  const body = { statusCode: 504, error: 'Gateway Timeout', message, ...details };
  return Object.assign(new HttpException(body, 504, { cause: error }), details, { timeoutMs: 0 });
}
