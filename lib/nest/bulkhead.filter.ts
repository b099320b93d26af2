import { Catch, type ArgumentsHost, type ExceptionFilter, type Type } from '@nestjs/common';
import type { ModuleRef } from '@nestjs/core';
import { HandlerContext } from './handler-context.js';
import type { Method } from './reflection.js';
import { bulkheadErrorIn } from './transports/errors.js';
import { TRANSPORTS } from './transports/transports.js';

export class AnyBulkheadError {
  static [Symbol.hasInstance](error: unknown): boolean {
    return bulkheadErrorIn(error) !== undefined;
  }
}

/** Answers for an error of ours, also one from a provider in an unguarded handler. The user's filters come first. */
@Catch(AnyBulkheadError)
export class BulkheadFilter implements ExceptionFilter {
  constructor(
    private readonly moduleRef: ModuleRef,
    private readonly type?: Type,
    private readonly handler?: Method,
  ) {}

  catch(error: unknown, host: ArgumentsHost): unknown {
    const transport = TRANSPORTS.find(({ contextType }) => contextType === host.getType());
    if (transport === undefined) throw error;
    const context = new HandlerContext(transport.contextType, host.getArgs(), this.type, this.handler);
    return transport.answer(bulkheadErrorIn(error)!, context, this.moduleRef);
  }
}
