import { EventEmitter } from 'node:events';
import { IncomingMessage } from 'node:http';
import { types } from 'node:util';
import { decode, isBytes } from './bytes.js';
import { holdsHeaders, isCredential, isCredentialHeader, MASK } from './credentials.js';
import { errorText, isError } from './error-text.js';
import type { Steps } from './pacing.js';
import { RedactError, type Redact } from './redact.js';
import { slices } from './text.js';

const BATCH_VALUES = 512;
const BATCH_CHARS = 65_536;
const MAX_DEPTH = 1000;
const LARGE_CHARS = 1024;
const MAX_REPEATED_CHARS = 10_000_000;

/** Writes one value as `JSON.stringify` would, but in steps, through cycles, and without credentials. */
export class JsonWriter {
  /** Whether the JSON leaves out something that another serialiser would show. */
  withheld = false;
  private readonly ancestors = new Set<unknown>();
  /** Written again wherever they occur, objects that refer to each other would take exponential time. */
  private readonly inCycles = new Set<unknown>();
  /** So would objects that share their parts, level after level. */
  private readonly largeSizes = new Map<unknown, number>();
  private repeatedChars = 0;
  private cycles = 0;
  private values = 0;

  constructor(private readonly redact?: Redact) {}

  *write(value: unknown, key = '', amongHeaders = false): Steps<string | undefined> {
    if (typeof value === 'string') return yield* longString(this.redacted(value));
    if (typeof value !== 'object' || value === null) return primitive(value);
    if (isBytes(value)) {
      this.withheld = true;
      return yield* this.write(yield* decode(value));
    }
    const repeated = this.largeSizes.get(value);
    if (repeated && (this.repeatedChars += repeated) > MAX_REPEATED_CHARS)
      return this.withhold('[Shown above]');
    if (this.ancestors.has(value) || this.inCycles.has(value)) {
      this.cycles++;
      return this.withhold(this.ancestors.has(value) ? '[Circular]' : '[Shown above]');
    }
    if (this.ancestors.size >= MAX_DEPTH) return this.withhold('[Too deep]');
    const { cycles } = this;
    this.ancestors.add(value);
    try {
      const { toJSON } = value as { toJSON?: unknown };
      const data: unknown = typeof toJSON === 'function' && !isError(value) ? toJSON.call(value, key) : value;
      const json = yield* this.writeData(data, amongHeaders || holdsHeaders(key));
      if (json && json.length > LARGE_CHARS) this.largeSizes.set(value, json.length);
      return json;
    } catch (error) {
      if (error instanceof RedactError) throw error;
      // A getter or `toJSON` threw, so it is not known what may be shown.
      return this.withhold(label(value));
    } finally {
      this.ancestors.delete(value);
      if (this.cycles > cycles) this.inCycles.add(value);
    }
  }

  private *writeData(data: unknown, amongHeaders: boolean): Steps<string | undefined> {
    if (typeof data !== 'object' || data === null) return yield* this.write(data);
    if (Array.isArray(data)) return yield* this.writeArray(data, amongHeaders);
    if (Object.getPrototypeOf(data) !== Object.prototype) {
      if (isError(data)) return this.withhold(this.redacted(errorText(data)));
      if (data instanceof IncomingMessage) {
        this.withheld = true;
        const { statusCode, headers, body } = data as IncomingMessage & { body?: unknown };
        return yield* this.writeObject({ statusCode, headers, body }, false);
      }
      // The fields of a socket, a stream or a client are its inner state, raw requests included.
      if (data instanceof EventEmitter) return this.withhold(label(data));
      if (types.isBoxedPrimitive(data)) return primitive(data.valueOf());
      if (types.isSet(data)) return yield* this.writeArray([...data], amongHeaders);
      if (types.isMap(data)) {
        const masked = ([name, value]: unknown[]): unknown[] => [
          name,
          isCredentialHeader(name, amongHeaders) ? this.mask(value) : value,
        ];
        return yield* this.writeArray(Array.from(data, masked), amongHeaders);
      }
    }
    return yield* this.writeObject(data as Record<string, unknown>, amongHeaders);
  }

  private *writeArray(items: unknown[], amongHeaders: boolean): Steps<string> {
    const parts = new CommaList();
    for (let index = 0; index < items.length; index++) {
      if (++this.values % BATCH_VALUES === 0) yield;
      const followsName = amongHeaders && index % 2 === 1 && isCredentialHeader(items[index - 1], true);
      const item = followsName ? this.mask(items[index]) : items[index];
      parts.push(
        (isSmall(item) ? primitive(this.redacted(item)) : yield* this.write(item, '', amongHeaders)) ??
          'null',
      );
    }
    return `[${parts.join()}]`;
  }

  private *writeObject(object: Record<string, unknown>, amongHeaders: boolean): Steps<string> {
    const parts = new CommaList();
    const isResponse = 'headers' in object && 'status' in object && 'config' in object && 'data' in object;
    for (const key of Object.keys(object)) {
      if (++this.values % BATCH_VALUES === 0) yield;
      // A client's record of what it sent has credentials in its URL and body too.
      if (isResponse && (key === 'config' || key === 'request')) {
        this.withheld = true;
        continue;
      }
      const value = isCredential(object, key, amongHeaders) ? this.mask(object[key]) : object[key];
      const json = isSmall(value)
        ? primitive(this.redacted(value))
        : yield* this.write(value, key, amongHeaders);
      if (json !== undefined) parts.push(`${JSON.stringify(key)}:${json}`);
    }
    return `{${parts.join()}}`;
  }

  private redacted<Value>(value: Value): Value | string {
    if (!this.redact || typeof value !== 'string') return value;
    const redacted = this.redact(value);
    this.withheld ||= redacted !== value;
    return redacted;
  }

  private mask(value: unknown): unknown {
    if (!value || value === true) return value;
    this.withheld = true;
    return MASK;
  }

  private withhold(shownInstead: string): string {
    this.withheld = true;
    return JSON.stringify(shownInstead);
  }
}

/** Joins short parts a batch at a time, and links long ones, which one `join` would copy again at every depth. */
class CommaList {
  private joined = '';
  private batch: string[] = [];

  push(part: string): void {
    if (part.length > LARGE_CHARS) this.joined = this.append(this.join(), part);
    else if (this.batch.push(part) < BATCH_VALUES) return;
    else this.joined = this.join();
    this.batch = [];
  }

  join(): string {
    return this.append(this.joined, this.batch.join(','));
  }

  private append(head: string, tail: string): string {
    return head && tail ? `${head},${tail}` : head || tail;
  }
}

/** Names the kind of a value that is not shown. */
function label(value: object): string {
  return `[${value.constructor?.name ?? 'Object'}]`;
}

/** Most values are, and a generator for each would be slow. */
function isSmall(value: unknown): boolean {
  return typeof value === 'string' ? value.length <= BATCH_CHARS : typeof value !== 'object';
}

function primitive(value: unknown): string | undefined {
  if (typeof value === 'function') return undefined;
  return JSON.stringify(typeof value === 'bigint' ? String(value) : value);
}

function* longString(text: string): Steps<string> {
  let json = '';
  for (const piece of slices(text, BATCH_CHARS)) {
    if (json !== '') yield;
    json += JSON.stringify(piece).slice(1, -1);
  }
  return `"${json}"`;
}
