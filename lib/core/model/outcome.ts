import type { Outcome } from './events.js';
import { isRejection } from './exceptions.js';

/** How work ended, when it did not end well. */
export interface Failure {
  error: unknown;
  /** The caller gave up, so the error says nothing about the dependency. */
  cancelled: boolean;
}

/** What an error or a response says in the terms of HTTP. */
export interface HttpStatus {
  /** From 400 to 599. */
  status: number;
  headers: object | undefined;
  /** Takes a name in lower case. */
  header: (name: string) => string | undefined;
}

type Fields = Record<PropertyKey, unknown>;

/** Where clients and transports keep a status, a response or the error that they wrap. */
const STATUS_FIELDS = ['status', 'statusCode', 'httpStatusCode'];
const INNER_FIELDS = [
  'response',
  'error',
  'extensions',
  'http',
  '$metadata',
  'output',
  'originalError',
  'cause',
];
const MAX_PARTS = 16;

const GRPC_CANCELLED = 1;
/** By gRPC code, as in google.rpc.Code. CANCELLED has none: it may be the work's own timeout. */
const GRPC_STATUSES = [0, 0, 500, 400, 504, 404, 409, 403, 429, 400, 409, 400, 501, 500, 503, 500, 401];

const GRAPHQL_STATUSES = new Map<unknown, number>([
  ['BAD_REQUEST', 400],
  ['BAD_USER_INPUT', 400],
  ['GRAPHQL_PARSE_FAILED', 400],
  ['GRAPHQL_VALIDATION_FAILED', 400],
  ['UNAUTHENTICATED', 401],
  ['FORBIDDEN', 403],
  ['NOT_FOUND', 404],
]);

export function judge(
  failure: Failure | undefined,
  isFailure: ((error: unknown) => boolean) | undefined,
): Outcome {
  if (failure === undefined) return 'success';
  const { error, cancelled } = failure;
  if (cancelled) return 'ignored';
  try {
    if (isFailure ? isFailure(error) : !isRejection(error) && !isClientError(error)) return 'failure';
    return isRejection(error) ? 'ignored' : 'success';
  } catch {
    // A broken predicate must not keep the slot or replace the work's own error.
    return 'failure';
  }
}

/** Whether work threw this because its signal aborted with `reason`. Some clients drop the reason. */
export function isCausedByAbort(error: unknown, reason: unknown): boolean {
  if (error === reason) return true;
  if (!isObject(error)) return false;
  const { cause, name, code } = error;
  const isGrpcCancel = code === GRPC_CANCELLED && isGrpcError(error);
  // Model SDKs leave `name` as 'Error', and tell it only by the class.
  const isAbort =
    name === 'AbortError' || (error instanceof Error && error.constructor.name.endsWith('AbortError'));
  return cause === reason || isAbort || name === 'CanceledError' || isGrpcCancel;
}

/** The status of an HTTP client's response that work returned, or 0 for any other value. Never throws. */
export function statusOfResponse(value: unknown): number {
  try {
    return isObject(value) && isResponse(value) ? Number(value.statusCode ?? value.status) : 0;
  } catch {
    return 0;
  }
}

/** The 4xx or 5xx of an error or a response, of any common client or transport. The outermost wins. Never throws. */
export function httpStatusOf(value: unknown): HttpStatus | undefined {
  try {
    const parts = partsOf(value);
    const status = parts.flatMap(statusesIn).find(isErrorStatus);
    if (status === undefined) return undefined;
    const headers = parts.map((part) => part.headers ?? part.responseHeaders).filter(isObject);
    return { status, headers: headers.at(-1), header: (name) => headerIn(headers, name) };
  } catch {
    return undefined;
  }
}

function isClientError(error: unknown): boolean {
  return (httpStatusOf(error)?.status ?? 500) < 500;
}

/** By fields that a user's own data does not have: those of fetch; of node:http, got and undici; and of axios. */
function isResponse(value: Fields): boolean {
  return (
    'headers' in value &&
    (value[Symbol.toStringTag] === 'Response' ||
      'trailers' in value ||
      ('config' in value && 'statusText' in value))
  );
}

/** The value and what it wraps, outermost first. */
function partsOf(value: unknown): Fields[] {
  const parts = [value].filter(isObject);
  for (const part of parts) {
    if (parts.length >= MAX_PARTS) break;
    const firstError: unknown = Array.isArray(part.errors) ? part.errors[0] : undefined;
    parts.push(...[...INNER_FIELDS.map((field) => part[field]), firstError].filter(isObject));
  }
  return parts;
}

function statusesIn(part: Fields): unknown[] {
  const code = transportCodeOf(part);
  return [
    ...STATUS_FIELDS.map((field) => (typeof part[field] === 'string' ? Number(part[field]) : part[field])),
    'headers' in part && part.code,
    typeof code === 'number' && (GRPC_STATUSES[code] ?? code),
    isObject(part.extensions) && GRAPHQL_STATUSES.get(part.extensions.code),
  ];
}

/** Not any `code`: databases and child processes have small numbers of their own. */
function transportCodeOf(error: Fields): unknown {
  if (isGrpcError(error)) return error.code;
  // Nest's RpcException, WsException and GrpcException.
  const payload: unknown = typeof error.getError === 'function' ? error.getError() : undefined;
  return isObject(payload) ? payload.code : undefined;
}

function isGrpcError(error: Fields): boolean {
  return typeof error.details === 'string';
}

function headerIn(allHeaders: Fields[], name: string): string | undefined {
  for (const headers of allHeaders) {
    try {
      const value: unknown =
        typeof headers.get === 'function'
          ? headers.get(name)
          : Object.entries(headers).find(([key]) => key.toLowerCase() === name)?.[1];
      if (typeof value === 'string' || typeof value === 'number') return String(value);
    } catch {
      // A copy of fetch's headers has their methods, without the private state that those need.
    }
  }
  return undefined;
}

function isErrorStatus(value: unknown): value is number {
  return typeof value === 'number' && value >= 400 && value < 600;
}

function isObject(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null;
}
