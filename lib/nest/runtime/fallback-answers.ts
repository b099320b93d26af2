import { callKeyOf } from './call-key.js';

const marked = new WeakSet<object>();

/** `subject` is what a fallback returned, or the key of a handler's call that one answered. */
export function markFallback(subject: unknown): void {
  if (typeof subject === 'object' && subject !== null) marked.add(subject);
}

/** Whether a fallback answered the call with these arguments, or made this value, as a provider's may have. */
export function isFromFallback(args: unknown[], value: unknown): boolean {
  return marked.has(callKeyOf(args)!) || marked.has(value as object);
}
