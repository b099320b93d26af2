import { types } from 'node:util';
import { maskHeaders } from './credentials.js';

const MAX_ERRORS = 20;

export function isError(value: unknown): value is Error {
  return value instanceof Error || types.isNativeError(value);
}

/**
 * An error's name, message, code and causes, and on request their stacks.
 * Nothing else is read, because an HTTP client's error holds the whole request.
 */
export function errorText(error: Error, { stacks = false } = {}): string {
  const chain = new Set<unknown>([error]);
  const parts: string[] = [];
  for (const link of chain) {
    if (parts.length === MAX_ERRORS) break;
    parts.push(isError(link) ? describe(link, stacks) : describeOther(link));
    const { cause, errors } = (isError(link) ? link : {}) as Partial<AggregateError>;
    const causes: unknown[] = [cause, ...(Array.isArray(errors) ? errors.filter(isError) : [])];
    for (const next of causes) if (next !== undefined) chain.add(next);
  }
  if (chain.size > parts.length) parts.push('more errors');
  return maskHeaders(parts.join('\nCaused by: '));
}

function describe({ name, message, code, stack }: Error & { code?: unknown }, withStack: boolean): string {
  const title = Error.prototype.toString.call({ name, message });
  const label = typeof code === 'string' || typeof code === 'number' ? ` (${code})` : '';
  const frames = withStack
    ? (String(stack)
        .replace(message, '')
        .match(/\n +at .*/g) ?? [])
    : [];
  return title + label + frames.join('');
}

/** A cause that is no error is read as if it were one, since it may be a response or a request. */
function describeOther(cause: unknown): string {
  if (Object(cause) !== cause) return String(cause);
  const { message } = cause as { message?: unknown };
  return typeof message === 'string' ? message : '[Object]';
}
