import { HttpException } from '@nestjs/common';

/** The limit that refused a call. */
export type RejectionReason =
  | 'partition-full'
  | 'partition-quota-exhausted'
  | 'partition-circuit-open'
  | 'partition-paused'
  | 'full'
  | 'parent-full'
  | 'quota-exhausted'
  | 'circuit-open'
  | 'cluster-full'
  | 'store-unavailable'
  | 'event-loop-busy'
  | 'paused'
  | 'deadline-exceeded'
  | 'too-large'
  | 'closed';

const UNAVAILABLE = { statusCode: 503, error: 'Service Unavailable' };
const TOO_MANY = { statusCode: 429, error: 'Too Many Requests' };

const ANSWERS: Record<RejectionReason, { statusCode: number; error: string; says: string }> = {
  'partition-full': { ...TOO_MANY, says: 'has no more room for this tenant' },
  'partition-quota-exhausted': { ...TOO_MANY, says: 'has no quota left for this tenant' },
  'partition-circuit-open': { ...UNAVAILABLE, says: 'has an open circuit for this tenant' },
  'partition-paused': { ...TOO_MANY, says: 'is paused for this tenant' },
  full: { ...UNAVAILABLE, says: 'is full' },
  'parent-full': { ...UNAVAILABLE, says: 'shares a parent that is full' },
  'quota-exhausted': { ...UNAVAILABLE, says: 'has spent its quota' },
  'circuit-open': { ...UNAVAILABLE, says: 'has an open circuit after too many failures' },
  'cluster-full': { ...UNAVAILABLE, says: 'is full across the cluster' },
  'store-unavailable': { ...UNAVAILABLE, says: 'cannot reach its lease store' },
  'event-loop-busy': { ...UNAVAILABLE, says: 'is using more than its part of the event loop' },
  paused: { ...UNAVAILABLE, says: 'is paused' },
  'deadline-exceeded': {
    statusCode: 504,
    error: 'Gateway Timeout',
    says: 'could not start this call before its deadline',
  },
  'too-large': {
    statusCode: 413,
    error: 'Payload Too Large',
    says: 'can never fit the weight or cost of this call',
  },
  closed: { ...UNAVAILABLE, says: 'is closed' },
};

export const REJECTION_REASONS = Object.keys(ANSWERS) as RejectionReason[];

/** How long to stay away when nothing tells when room will appear. */
export const DEFAULT_RETRY_AFTER_MS = 1000;

interface Rejection {
  compartment: string;
  reason: RejectionReason;
  partition?: string;
  waitedMs?: number;
  retryAfterMs?: number;
  /** For a client that no guard has let in yet. */
  hidesCompartment?: boolean;
}

/** A call was refused, and its work never started. HTTP 503; 429 for a tenant's own limit; 413 if too large; 504 if too late. */
export class BulkheadFullException extends HttpException {
  readonly code = 'BULKHEAD_FULL';
  readonly compartment: string;
  readonly reason: RejectionReason;
  /** How long the call waited, in milliseconds. */
  readonly waitedMs: number;
  /** When to try again, in milliseconds. Exact for a quota, a pause and an open circuit, and otherwise 1000. */
  readonly retryAfterMs: number;
  readonly #partition: string | undefined;

  constructor({
    compartment,
    reason,
    partition,
    waitedMs = 0,
    retryAfterMs = DEFAULT_RETRY_AFTER_MS,
    hidesCompartment = false,
  }: Rejection) {
    const { statusCode, error, says } = ANSWERS[reason];
    const message = hidesCompartment ? `This endpoint ${says}.` : `Compartment '${compartment}' ${says}.`;
    const code = 'BULKHEAD_FULL';
    const body = hidesCompartment
      ? { statusCode, error, message, code, reason, retryAfterMs }
      : { statusCode, error, message, code, compartment, reason, retryAfterMs };
    super(body, statusCode);
    this.compartment = compartment;
    this.reason = reason;
    this.waitedMs = waitedMs;
    this.retryAfterMs = retryAfterMs;
    this.#partition = partition;
  }

  /** @internal */
  static override [Symbol.hasInstance](value: unknown): boolean {
    return this === BulkheadFullException ? isRejection(value) : super[Symbol.hasInstance](value);
  }

  /** The tenant. A getter, so that logging or serialising the error does not reveal it. */
  get partition(): string | undefined {
    return this.#partition;
  }
}

/** A call ran past `maxCallDuration`. Its work may still succeed. HTTP 504. */
export class BulkheadTimeoutException extends HttpException {
  readonly code = 'BULKHEAD_TIMEOUT';
  readonly compartment: string;
  /** The `maxCallDuration` that was passed, in milliseconds. */
  readonly timeoutMs: number;

  constructor({ compartment, timeoutMs }: { compartment: string; timeoutMs: number }) {
    const message = `A call in compartment '${compartment}' ran for more than ${timeoutMs} ms.`;
    super({ statusCode: 504, error: 'Gateway Timeout', message, code: 'BULKHEAD_TIMEOUT', compartment }, 504);
    this.compartment = compartment;
    this.timeoutMs = timeoutMs;
  }

  /** @internal */
  static override [Symbol.hasInstance](value: unknown): boolean {
    return this === BulkheadTimeoutException ? isTimeout(value) : super[Symbol.hasInstance](value);
  }
}

/** Capturing a stack is most of what a rejection would cost, and rejections come in floods. */
export function rejectionWithoutStack(rejection: Rejection): BulkheadFullException {
  const { stackTraceLimit } = Error;
  // With 0, V8 would still walk the stack. Reflect.set does not throw where the built-ins are frozen.
  Reflect.set(Error, 'stackTraceLimit', undefined);
  const error = new BulkheadFullException(rejection);
  Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
  error.stack = `${error.name}: ${error.message}`;
  return error;
}

/** By `code`, as `instanceof` and `@Catch` are too: the error may come from the other copy (ESM or CommonJS). */
export function isRejection(error: unknown): error is BulkheadFullException {
  return error instanceof HttpException && (error as BulkheadFullException).code === 'BULKHEAD_FULL';
}

export function isTimeout(error: unknown): error is BulkheadTimeoutException {
  return error instanceof HttpException && (error as BulkheadTimeoutException).code === 'BULKHEAD_TIMEOUT';
}

/** A 400, because tenant keys usually come from the request. The key itself stays out of the message. */
export function invalidPartition(message: string): HttpException {
  return new HttpException(
    { statusCode: 400, error: 'Bad Request', message, code: 'BULKHEAD_INVALID_PARTITION' },
    400,
  );
}
