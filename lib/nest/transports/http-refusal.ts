import type { ServerResponse } from 'node:http';
import onHeaders from 'on-headers';
import { forbidStoring } from '../runtime/fallback-answers.js';
import { canRetry } from './errors.js';
import { cut, hasEnded, rawOf, type Response } from './http-response.js';
import type { BulkheadError } from './transport.js';

const ENCODING_HEADERS = ['content-encoding', 'content-length', 'content-range', 'etag', 'last-modified'];
const TYPE_HEADERS = ['content-type', 'content-disposition', 'content-language'];
const BODY_HEADERS = [...ENCODING_HEADERS, ...TYPE_HEADERS];

interface Refused {
  error: BulkheadError;
  /** The route's own. */
  status: number;
}

const refused = new WeakMap<ServerResponse, Refused>();

/** Whatever answers now is not stored, and an error carries `Retry-After`. That is decided as the headers go out. */
export function markRefused(response: Response, error: BulkheadError): void {
  const raw = rawOf(response);
  const earlier = refused.get(raw);
  if (earlier !== undefined) return void (earlier.error = error);
  refused.set(raw, { error, status: raw.statusCode });
  onHeaders(raw, () => setRefusalHeaders(raw));
}

/** A retrying interceptor has got the handler to run after all. */
export function unmarkRefused(raw: ServerResponse): void {
  const earlier = refused.get(raw);
  if (earlier === undefined) return;
  refused.delete(raw);
  raw.statusCode = earlier.status;
}

export const isRefused = (raw: ServerResponse): boolean => refused.has(raw);

/** Readies a response for the exception filter that will answer, be it ours or the user's. */
export function prepareForError(response: Response, error: BulkheadError | undefined): void {
  const raw = rawOf(response);
  if (error === undefined && !isRefused(raw)) return;
  // Nest 11 would end it as if it were whole.
  if (raw.headersSent) return hasEnded(raw) ? undefined : cut(raw);
  if (error !== undefined) markRefused(response, error);
  removeHeaders(response, BODY_HEADERS);
}

/** The route's headers describe the route's body. A fallback's text may be of its type, but an object is JSON. */
export function prepareForFallback(response: Response, answer: unknown): void {
  const isObject = typeof answer === 'object' && answer !== null;
  removeHeaders(response, ENCODING_HEADERS);
  if (isObject && !/json/i.test(String(response.getHeader('content-type'))))
    removeHeaders(response, TYPE_HEADERS);
}

/** For when the handler has returned, so that no exception filter can answer. */
export function sendError(response: Response, error: BulkheadError): void {
  prepareForError(response, error);
  const raw = rawOf(response);
  // Fastify keeps a reply's headers to itself until it sends.
  for (const [name, value] of Object.entries(response.getHeaders())) raw.setHeader(name, value!);
  writeError(raw, error);
}

/** For a response that `prepareForError` has readied. */
export function writeError(raw: ServerResponse, error: BulkheadError): void {
  const body = JSON.stringify(error.getResponse());
  raw.statusCode = error.getStatus();
  raw.setHeader('Content-Type', 'application/json; charset=utf-8');
  raw.setHeader('Content-Length', Buffer.byteLength(body));
  raw.end(body);
}

function removeHeaders(response: Response, names: string[]): void {
  const raw = rawOf(response);
  if (raw.headersSent) return;
  // Only those that are there: removing a length that is not would stop Node from adding one.
  for (const name in response.getHeaders()) {
    if (!names.includes(name)) continue;
    response.removeHeader(name);
    if (raw.hasHeader(name)) raw.removeHeader(name);
  }
}

function setRefusalHeaders(raw: ServerResponse): void {
  const error = refused.get(raw)?.error;
  if (error === undefined) return;
  forbidStoring(raw);
  if (
    error.code === 'BULKHEAD_FULL' &&
    canRetry(error) &&
    raw.statusCode >= 400 &&
    !raw.hasHeader('retry-after')
  )
    raw.setHeader('Retry-After', Math.max(1, Math.ceil(error.retryAfterMs / 1000)));
}
