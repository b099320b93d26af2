import type { EventEmitter } from 'node:events';
import type { ExecutionContext } from '@nestjs/common';
import type { Cancellation } from '../../core/util/cancellation.js';
import { Disconnect, endingOn } from './disconnect.js';
import { canRetry, codeOf, detailsOf, isPastDeadline } from './errors.js';
import { RpcCaller, type RpcExceptionType } from './rpc-caller.js';
import type { BulkheadError } from './transport.js';

const DEADLINE_EXCEEDED = 4;

const STATUSES: Record<string, number> = {
  BULKHEAD_FULL: 8, // RESOURCE_EXHAUSTED
  BULKHEAD_TIMEOUT: DEADLINE_EXCEEDED,
  BULKHEAD_INVALID_PARTITION: 3, // INVALID_ARGUMENT
};

interface Metadata {
  set(key: string, value: string): void;
}

/** What we use of a grpc-js call. */
interface Call extends EventEmitter {
  cancelled: boolean;
  metadata: Metadata;
  sendMetadata: unknown;
  read?: unknown;
  readableFlowing?: boolean | null;
  pause(): void;
  resume(): void;
}

/** grpc-js says `cancelled` at the end of every call: a cancel, a deadline, a lost connection or a sent status. */
const CALL_END = endingOn<Call>('cancelled', (call) => call.cancelled);

/** By call, since `BulkheadInterceptor` and the handler's wrapper each have a caller of their own. */
const paused = new WeakSet<Call>();

/** A handler gets `(data, metadata, call)`, but a `@GrpcStreamCall` gets `(call, callback)`. */
export function grpcCallIn(args: unknown[]): Call | undefined {
  const call = (args[2] ?? args[0]) as Call | undefined;
  return typeof call?.sendMetadata === 'function' ? call : undefined;
}

export class GrpcCaller extends RpcCaller {
  readonly cancellation: Cancellation;

  constructor(
    context: ExecutionContext,
    RpcException: RpcExceptionType,
    private readonly call: Call,
  ) {
    super(context, RpcException);
    this.cancellation = new Disconnect(call, CALL_END);
  }

  /** Only a stream from the client shows: grpc-js makes a unary call writable too. */
  get isStream(): boolean {
    return typeof this.call.read === 'function';
  }

  /** Nest 11 subscribes even after a cancel, and then waits for ever for the one that it has missed. */
  onLeave(listener: () => void): () => void {
    if (this.call.cancelled) queueMicrotask(listener);
    return this.cancellation.onAbort(listener);
  }

  /** Nest buffers without limit what arrives before the handler runs. Paused, the client has to keep it. */
  onWait(): void {
    if (this.call.readableFlowing !== true) return;
    paused.add(this.call);
    this.call.pause();
  }

  onStart(): void {
    if (paused.delete(this.call)) this.call.resume();
  }

  /** `@GrpcStreamMethod` lets the buffered messages go once its method has returned, but knows of no fallback. */
  onFallback(_error: BulkheadError, answer: unknown): void {
    const messages = this.execution.getArgByIndex<{ drainBuffer?(): void } | undefined>(0);
    const drain = (): void => {
      if (typeof messages?.drainBuffer === 'function') messages.drainBuffer();
      this.onStart();
    };
    void Promise.resolve(answer).then(drain, drain);
  }

  /** A `@GrpcStreamCall` only sets up listeners, and its work lasts as long as the call. */
  continuesIn(_value: unknown, done: () => void): boolean {
    const { call } = this;
    if (!this.answersItself || call.cancelled) return false;
    // Listeners that abort the permit's signal go first, since the release removes them.
    call.once('cancelled', () => queueMicrotask(done));
    return true;
  }

  onTimeout(returned: boolean, error: BulkheadError): void {
    if (returned) this.endWith(error);
  }

  /** A `@GrpcStreamCall` is given the call itself, and answers through it. */
  get answersItself(): boolean {
    return this.execution.getArgByIndex(0) === this.call;
  }

  /** Early versions of Nest 11 leave the error of a `@GrpcStreamCall` unhandled, which ends the process. */
  get takesNoError(): boolean {
    return this.answersItself && this.call.cancelled;
  }

  endWith(error: BulkheadError): void {
    if (this.call.cancelled) return;
    const callback: unknown = this.execution.getArgByIndex(1);
    if (typeof callback === 'function') callback(this.fail(error));
    else this.call.emit('error', this.fail(error));
  }

  fail(error: BulkheadError): object {
    this.onStart();
    const metadata = new (this.call.metadata.constructor as new () => Metadata)();
    for (const [name, value] of Object.entries(detailsOf(error))) {
      // gRPC allows only printable ASCII here.
      const text = String(value).replaceAll(/[^ -$&-~]+/g, encodeURIComponent);
      metadata.set(`bulkhead-${name === 'retryAfterMs' ? 'retry-after-ms' : name}`, text);
    }
    if (error.code === 'BULKHEAD_FULL') {
      // gRPC's retry policies read only this one, where a negative value means never.
      const pushbackMs = canRetry(error) ? Math.ceil(error.retryAfterMs) : -1;
      metadata.set('grpc-retry-pushback-ms', String(pushbackMs));
    }
    const code = codeOf(error);
    const details = `${code}${error.code === 'BULKHEAD_FULL' ? ` (${error.reason})` : ''}: ${error.message}`;
    return {
      code: isPastDeadline(error) ? DEADLINE_EXCEEDED : STATUSES[code],
      message: details,
      details,
      metadata,
    };
  }
}
