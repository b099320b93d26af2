import type { ContextType, ExecutionContext, Type } from '@nestjs/common';
import type { Method } from './reflection.js';

type Host<Name extends 'switchToHttp' | 'switchToRpc' | 'switchToWs'> = ReturnType<ExecutionContext[Name]>;

/** The `ExecutionContext` of one call. Nest's own class for it is not public. */
export class HandlerContext implements ExecutionContext {
  constructor(
    private readonly contextType: string,
    private readonly args: unknown[],
    private readonly type?: Type,
    private readonly handler?: Method,
  ) {}

  getType<T extends string = ContextType>(): T {
    return this.contextType as T;
  }

  getClass<T>(): Type<T> {
    return this.type!;
  }

  getHandler(): Method {
    return this.handler!;
  }

  getArgs<T extends unknown[]>(): T {
    return this.args as T;
  }

  getArgByIndex<T>(index: number): T {
    return this.args[index] as T;
  }

  switchToHttp(): Host<'switchToHttp'> {
    return { getRequest: this.argAt(0), getResponse: this.argAt(1), getNext: this.argAt(2) };
  }

  switchToRpc(): Host<'switchToRpc'> {
    return { getData: this.argAt(0), getContext: this.argAt(1) };
  }

  switchToWs(): Host<'switchToWs'> {
    return { getClient: this.argAt(0), getData: this.argAt(1), getPattern: this.argAt(-1) };
  }

  private argAt(index: number): <T>() => T {
    return <T>() => this.args.at(index) as T;
  }
}
