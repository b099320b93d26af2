import type { ExecutionContext } from '@nestjs/common';
import type { Cancellation } from '../../core/util/cancellation.js';
import { translation } from './errors.js';
import type { BulkheadError, Caller } from './transport.js';

export type RpcExceptionType = new (reply: object) => Error;

/** A caller that understands an `RpcException`. */
export abstract class RpcCaller implements Caller {
  abstract readonly cancellation: Cancellation | undefined;

  constructor(
    protected readonly execution: ExecutionContext,
    private readonly RpcException: RpcExceptionType,
  ) {}

  /** Winds the call up and gives the reply. Doing it twice for one error changes nothing. */
  abstract fail(error: BulkheadError): object;

  context(): ExecutionContext {
    return this.execution;
  }

  translate(error: BulkheadError): unknown {
    const reply = this.fail(error);
    return translation(error, () => new this.RpcException(reply));
  }
}
