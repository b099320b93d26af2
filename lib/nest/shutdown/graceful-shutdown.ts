import type { ModuleRef, ModulesContainer } from '@nestjs/core';
import type { BulkheadRegistry } from '../../core/registry.js';

/** One application's shutdown. */
export class GracefulShutdown {
  private readonly listeners: (() => Promise<void>)[] = [];

  constructor(
    readonly registry: BulkheadRegistry,
    readonly modules: ModulesContainer,
    readonly moduleRef: ModuleRef,
  ) {}

  /** The listener is called when shutdown begins, before any server closes, and is awaited up to `shutdownTimeout`. */
  onBegin(listener: () => Promise<void>): void {
    this.listeners.push(listener);
  }

  /** The last step, after the application's own hooks. */
  close(): Promise<void> {
    return this.registry.close();
  }
}
