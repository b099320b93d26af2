import type { EventEmitter } from 'node:events';
import type { ExecutionContext } from '@nestjs/common';
import type { Cancellation } from '../../core/util/cancellation.js';
import { Disconnect, endingOn } from './disconnect.js';
import { codeOf, detailsOf } from './errors.js';
import { RpcCaller, type RpcExceptionType } from './rpc-caller.js';
import type { BulkheadError } from './transport.js';

const STATUSES: Record<string, number> = {
  BULKHEAD_FULL: 8, // RESOURCE_EXHAUSTED
  BULKHEAD_TIMEOUT: 4, // DEADLINE_EXCEEDED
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
  write?: unknown;
  readableFlowing?: boolean | null;
  pause(): void;
  resume(): void;
}

/** grpc-js says `cancelled` at the end of every call: a cancel, a deadline, a lost connection or a sent status. */
const CALL_END = endingOn<Call>('cancelled', (call) => call.cancelled);

/** A handler gets `(data, metadata, call)`, but a `@GrpcStreamCall` gets `(call, callback)`. */
export function grpcCallIn(args: unknown[]): Call | undefined {
  const call = (args[2] ?? args[0]) as Call | undefined;
  return typeof call?.sendMetadata === 'function' ? call : undefined;
}

export class GrpcCaller extends RpcCaller {
  readonly cancellation: Cancellation;
  private isPaused = false;

  constructor(
    context: ExecutionContext,
    RpcException: RpcExceptionType,
    private readonly call: Call,
  ) {
    super(context, RpcException);
    this.cancellation = new Disconnect(call, CALL_END);
  }

  /** Nest 11 subscribes even then, and waits for ever for the cancel that it has missed. */
  get hasClosedStream(): boolean {
    return this.call.cancelled && typeof this.call.write === 'function';
  }

  /** Nest buffers without limit what arrives before the handler runs. Paused, the client has to keep it. */
  onWait(): void {
    this.isPaused = this.call.readableFlowing === true;
    if (this.isPaused) this.call.pause();
  }

  onStart(): void {
    if (this.isPaused) this.call.resume();
    this.isPaused = false;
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
    if (this.execution.getArgByIndex(0) !== call || call.cancelled) return false;
    // Listeners that abort the permit's signal go first, since the release removes them.
    call.once('cancelled', () => queueMicrotask(done));
    return true;
  }

  onTimeout(returned: boolean, error: BulkheadError): void {
    if (!returned || this.call.cancelled) return;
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
    const code = codeOf(error);
    const details = `${code}${error.code === 'BULKHEAD_FULL' ? ` (${error.reason})` : ''}: ${error.message}`;
    return { code: STATUSES[code], message: details, details, metadata };
  }
}
