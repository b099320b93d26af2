import type { ServerResponse } from 'node:http';
import onHeaders from 'on-headers';
import { isResponse, rawOf } from '../transports/http-response.js';
import { callKeyOf } from './call-key.js';

/** Some caches obey these ahead of `Cache-Control`. */
const CACHE_HEADER = /^(expires|x-accel-expires|surrogate-control|.+-cache-control)$/;

const marked = new WeakSet<object>();

export const isCacheHeader = (name: string): boolean => name === 'cache-control' || CACHE_HEADER.test(name);

/** `subject` is what a fallback returned, or the key of a handler's call that one answered. */
export function markFallback(subject: unknown): void {
  if (typeof subject === 'object' && subject !== null) marked.add(subject);
}

/** The response may be built on what a provider's fallback gave, so no cache may keep it. */
export function markBuiltOnFallback(raw: ServerResponse): void {
  if (marked.has(raw)) return;
  marked.add(raw);
  onHeaders(raw, () => forbidStoring(raw));
}

export function forbidStoring(raw: ServerResponse): void {
  for (const name of raw.getHeaderNames()) if (CACHE_HEADER.test(name)) raw.removeHeader(name);
  raw.setHeader('Cache-Control', 'no-store');
}

/** Whether a fallback had a part in the call with these arguments, or made this value. */
export function isFromFallback(args: unknown[], value: unknown): boolean {
  const [, response] = args;
  const isBuiltOn = isResponse(response) && marked.has(rawOf(response));
  return isBuiltOn || marked.has(callKeyOf(args)!) || marked.has(value as object);
}
