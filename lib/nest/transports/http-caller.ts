import type { EventEmitter } from 'node:events';
import type { ServerResponse } from 'node:http';
import { HttpException, type ExecutionContext, type Type } from '@nestjs/common';
import { isObservable } from 'rxjs';
import { sharedListener, type Cancellation } from '../../core/util/cancellation.js';
import { discardResult } from '../../core/util/discard-result.js';
import { isThenable } from '../../core/util/promises.js';
import { HandlerContext } from '../handler-context.js';
import type { Method } from '../reflection.js';
import { afterOthersLeft, onceAbandoned } from '../runtime/abandoned.js';
import { watchCalls } from '../../core/util/watch-calls.js';
import { markRefused, prepareForFallback, sendError, unmarkRefused } from './http-refusal.js';
import {
  closeWhenReset,
  cut,
  hasBegun,
  hasEnded,
  http2StreamOf,
  ignoreLateWrites,
  isDisconnected,
  rawOf,
  requestOf,
  type Response,
} from './http-response.js';
import { readAhead, removeUploads, uploadsOf } from './http-uploads.js';
import type { BulkheadError, Caller } from './transport.js';

/** What a route's decorators say. */
export interface Route {
  /** It takes `@Res()` or `@Next()`, with no `passthrough`. */
  answersItself: boolean;
  isEventStream: boolean;
}

/** The responses of refused uploads whose handler has not run since. */
const unusedUploads = new WeakSet<ServerResponse>();

const onSocketClose = sharedListener<EventEmitter>((socket, notify) => {
  socket.on('close', notify);
  return () => socket.off('close', notify);
});

/** One HTTP request. It listens to nothing until a call waits, streams or reads its signal. */
export class HttpCaller implements Caller, Cancellation {
  readonly raw: ServerResponse;
  /** Once the work itself writes the response, the response's end no longer means that somebody else has answered. */
  private writtenByWork = false;
  /** A handler that answers by itself has not yet tried to. */
  private isSilent = false;
  private onSilenceEnd: (() => void) | undefined = undefined;
  private leftWith: HttpException | undefined = undefined;

  constructor(
    private readonly response: Response,
    private readonly route: Route,
  ) {
    this.raw = rawOf(response);
  }

  get cancellation(): Cancellation {
    return this;
  }

  get isStream(): boolean {
    return this.route.isEventStream;
  }

  get aborted(): boolean {
    return hasEnded(this.raw) ? !this.writtenByWork : isDisconnected(this.raw);
  }

  get hasLeft(): boolean {
    return !hasEnded(this.raw) && isDisconnected(this.raw);
  }

  /** An HttpException, so that Nest does not log it; 499 is nginx's code for a client that left. */
  get reason(): unknown {
    return (this.leftWith ??= new HttpException('The client left, or was answered by something else.', 499));
  }

  onAbort(listener: () => void): () => void {
    return this.onOver(() => this.aborted && listener());
  }

  onLeave(listener: () => void): () => void {
    const notify = (): unknown => this.hasLeft && listener();
    queueMicrotask(notify);
    return this.onOver(notify);
  }

  context(type: Type, handler: Method): ExecutionContext {
    const request: { next?: unknown } = requestOf(this.response);
    return new HandlerContext('http', [request, this.response, request.next], type, handler);
  }

  onWait(): void {
    readAhead(this.raw);
  }

  onStart(): void {
    unmarkRefused(this.raw);
    unusedUploads.delete(this.raw);
    closeWhenReset(this.raw);
    if (!this.route.answersItself) return;
    this.writtenByWork = this.isSilent = true;
    // A response whose client has left emits nothing when it is written.
    const endSilence = (): void => this.endSilence();
    watchCalls(this.raw, ['writeHead', 'write', 'end'], endSilence);
    watchCalls(this.response, ['send'], endSilence);
    this.raw.once('pipe', endSilence);
  }

  /** An upload's files are kept only if a fallback answers with success, since it may have queued them. */
  onRefusal(): void {
    const { raw } = this;
    const paths = uploadsOf(requestOf(this.response));
    if (paths.length === 0) return;
    unusedUploads.add(raw);
    if (this.aborted) return removeUploads(paths);
    this.onceOver(
      () => unusedUploads.has(raw) && (raw.statusCode >= 400 || this.hasLeft) && removeUploads(paths),
    );
  }

  beforeFallback(error: BulkheadError, status: number | undefined): void {
    const { raw } = this;
    markRefused(this.response, error);
    // A stand-in may do for a read, but the route's own status would tell the client that a change was made.
    const isRead = raw.req.method === 'GET' || raw.req.method === 'HEAD';
    raw.statusCode = status ?? (isRead ? raw.statusCode : error.getStatus());
  }

  onFallback(_error: BulkheadError, answer: unknown): void {
    if (this.route.answersItself) return;
    const prepare = (value: unknown): void => {
      const isBytes = ArrayBuffer.isView(value) || isStream(value);
      if (!isBytes && !isObservable(value)) prepareForFallback(this.response, value);
    };
    if (isThenable(answer)) Promise.resolve(answer).then(prepare, () => {});
    else prepare(answer);
  }

  continuesIn(value: unknown, done: () => void, hasTimeout: boolean): boolean {
    const { raw } = this;
    if (!(this.route.answersItself || isStream(value) || hasBegun(raw))) return false;
    if (this.aborted && !this.route.answersItself && value !== raw) discardResult(value);
    if (hasEnded(raw)) return false;
    this.writtenByWork = true;
    // Listeners that abort the permit's signal go first, since the release removes them.
    const release = (): unknown => (this.hasLeft ? afterOthersLeft(done) : queueMicrotask(done));
    this.onceOver(() => {
      if (!this.isSilent) return release();
      const timer = hasTimeout ? undefined : onceAbandoned(done);
      this.onSilenceEnd = () => (clearTimeout(timer), release());
    });
    return true;
  }

  onTimeout(returned: boolean, error: BulkheadError): void {
    const { raw } = this;
    // Nest sends an event stream's error as an event.
    if (hasEnded(raw) || (this.isStream && !returned)) return;
    this.endSilence();
    if (hasBegun(raw)) cut(raw);
    else if (returned && !isDisconnected(this.raw)) sendError(this.response, error);
    ignoreLateWrites(raw);
  }

  translate(error: BulkheadError): unknown {
    markRefused(this.response, error);
    return error;
  }

  private endSilence(): void {
    if (!this.isSilent) return;
    this.isSilent = false;
    this.onSilenceEnd?.();
  }

  private onceOver(listener: () => void): void {
    if (isDisconnected(this.raw)) return listener();
    const stop = this.onOver(() => (stop(), listener()));
  }

  private onOver(listener: () => void): () => void {
    const { raw } = this;
    const stream = http2StreamOf(raw);
    // A pipelined response that waits for the socket hears nothing when that closes. Serverless adapters have none.
    const socket = stream ? undefined : raw.req?.socket;
    const waitsForSocket = typeof socket?.on === 'function' && raw.socket !== socket;
    const stopWatchingSocket = waitsForSocket ? onSocketClose(socket, listener) : undefined;
    raw.on('finish', listener).on('close', listener);
    stream?.on('aborted', listener);
    return () => {
      stopWatchingSocket?.();
      raw.off('finish', listener).off('close', listener);
      stream?.off('aborted', listener);
    };
  }
}

/** A `StreamableFile`, a Node or web stream, an async generator or a web `Response`. */
function isStream(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return false;
  const { getStream, pipe, arrayBuffer } = value as Record<string, unknown>;
  return typeof (getStream ?? pipe ?? arrayBuffer) === 'function' || Symbol.asyncIterator in value;
}
