import type { Type } from '@nestjs/common';
import type { ModuleRef, ModulesContainer } from '@nestjs/core';
import type { BulkheadRuntime } from '../runtime/bulkhead-runtime.js';
import { methodsOf } from '../reflection.js';
import { EventLog } from './event-log.js';
import { filterEveryHandler } from './last-filter.js';
import { rpc } from './rpc.js';
import { TRANSPORTS } from './transports.js';

/** Readies the transports on which these classes have handlers. An application with only HTTP needs nothing. */
export async function connectTransports(
  classes: Type[],
  runtime: BulkheadRuntime,
  modules: ModulesContainer,
  moduleRef: ModuleRef,
): Promise<void> {
  const methods = [...new Set(classes)].flatMap((type) => [...methodsOf(type).values()]);
  const used = TRANSPORTS.filter(
    (transport) => transport.load && methods.some((method) => transport.handles(method)),
  );
  if (used.length > 0) filterEveryHandler(modules, moduleRef);
  if (used.includes(rpc)) runtime.events = new EventLog();
  for (const transport of used) await transport.load!();
}
