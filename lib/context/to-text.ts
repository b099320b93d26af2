import { types } from 'node:util';
import { decode, isBytes } from './bytes.js';
import { errorText, isError } from './error-text.js';
import { JsonWriter } from './json-writer.js';
import type { Steps } from './pacing.js';
import type { Redact } from './redact.js';

/** A tool's result as a model may see it. */
export interface Shown {
  text: string;
  /** Set if the value itself holds more than may be seen. It makes a copy to pass on in its place. */
  safeCopy?: () => unknown;
}

/** Text as it is, bytes as UTF-8, an error by its message, and anything else as JSON without credentials. */
export function* show(value: unknown, redact?: Redact): Steps<Shown> {
  const { text: written, isJson, withheld } = yield* write(value, redact);
  // The strings of JSON were redacted before they were escaped. This pass is for rules that name a key.
  const text = redact && written ? redact(written) : written;
  if (!withheld && text === written) return { text };
  return { text, safeCopy: () => (isJson ? parseOrKeep(text) : text) };
}

function* write(value: unknown, redact?: Redact): Steps<{ text: string; isJson?: true; withheld?: boolean }> {
  if (typeof value === 'string') return { text: value };
  if (value === undefined) return { text: '' };
  if (isBytes(value)) return { text: yield* decode(value) };
  if (isError(value)) return { text: errorText(value), withheld: true };
  const writer = new JsonWriter(redact);
  const text = yield* writer.write(value);
  if (text === undefined) return { text: `[${typeof value}]` };
  return { text, isJson: true, withheld: writer.withheld };
}

/** `redact` may have taken away a quote or a bracket. */
function parseOrKeep(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return json;
  }
}

export function* toText(value: unknown): Steps<string> {
  return (yield* show(value)).text;
}

/** A promise, a stream or a `Response`. Its JSON would hold none of what it is going to give. */
export function isUnread(value: unknown): boolean {
  const isResponse = Object.prototype.toString.call(value) === '[object Response]';
  return isResponse || types.isPromise(value) || Symbol.asyncIterator in Object(value);
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}
