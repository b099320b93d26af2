import type { ServerResponse } from 'node:http';
import type { ExecutionContext, HttpException, Type } from '@nestjs/common';
import type { ModuleRef } from '@nestjs/core';
import type { CallGroup } from '../../core/extension.js';
import type { Cancellation } from '../../core/util/cancellation.js';
import type { BulkheadFullException, BulkheadTimeoutException } from '../../core/model/exceptions.js';
import type { Method } from '../reflection.js';

/** A tenant key that is too long or not a string. Its code is only in its body. */
export type InvalidPartition = HttpException & { code?: undefined };

export type BulkheadError = BulkheadFullException | BulkheadTimeoutException | InvalidPartition;

/** Whoever is at the other end of one call to a handler. */
export interface Caller {
  /** Aborts when nobody is left to take the answer. */
  readonly cancellation: Cancellation | undefined;
  /** It has left, and the call must end without an error. */
  readonly takesNoError?: boolean;
  /** Nobody waits for an answer. */
  readonly isEvent?: boolean;
  /** The event, job or query that the call belongs to. */
  readonly group?: CallGroup;
  /** It takes every value of the handler's Observable, which therefore is of no use once it has left. */
  readonly isStream?: boolean;
  /** The connection has ended, whatever `cancellation` makes of that. */
  readonly hasLeft?: boolean;
  /** Node's response, if it is an HTTP client. */
  readonly raw?: ServerResponse;
  context(type: Type, handler: Method): ExecutionContext;
  /** The call has to wait for a slot. */
  onWait?(): void;
  /** The handler is about to run. */
  onStart?(): void;
  /** The handler will not run. A fallback may still stand in for it. */
  onRefusal?(): void;
  /** It is an event past its deadline, and ends as if it had been handled. */
  onDrop?(): void;
  /** For a transport on which Nest may not unsubscribe when the caller leaves. Returns the function that stops. */
  onLeave?(listener: () => void): () => void;
  /** A fallback is about to stand in for the handler. `status` is the decorator's `fallbackStatus`. */
  beforeFallback?(error: BulkheadError, status: number | undefined): void;
  /** A fallback stands in for the handler, and has just returned `answer`. */
  onFallback?(error: BulkheadError, answer: unknown): void;
  /** The handler has produced `value`. If the work goes on in the answer, returns true and calls `done` at its end. */
  continuesIn?(value: unknown, done: () => void, hasTimeout: boolean): boolean;
  /** `maxCallDuration` has passed. `returned` says that an error can no longer be thrown at the caller. */
  onTimeout?(returned: boolean, error: BulkheadError): void;
  /** What to throw so that this caller understands. */
  translate(error: BulkheadError): unknown;
}

/** How a handler's wrapper learns of its caller: through one more parameter, which the method never sees. */
export interface CallerParameter {
  /** Has Nest pass the hidden argument to the handler on this class. Doing it twice changes nothing. */
  applyTo(type: Type): void;
  /** Removes the hidden argument. Gives undefined when code called the method directly. */
  takeCaller(args: unknown[]): Caller | undefined;
}

/** What Nest passes to a handler that has no parameter decorators. */
export interface DefaultArgument {
  value: unknown;
  /** Nest's number for this kind of parameter. Undefined if the value skips the pipes. */
  kind?: number;
}

export interface Transport {
  /** As `ArgumentsHost.getType()` gives it. */
  readonly contextType: string;
  handles(method: Method): boolean;
  /** Loads the transport's optional package. Called at start-up, if the application has such a handler. */
  load?(): Promise<void>;
  defaultArguments(args: unknown[]): DefaultArgument[];
  callerOf(context: ExecutionContext, key: string): Caller;
  /** Does an exception filter's job, for an error of ours that none of the user's filters took. */
  answer(error: BulkheadError, context: ExecutionContext, moduleRef: ModuleRef): unknown;
}
