import type { Type } from '@nestjs/common';
import type { ModuleRef, ModulesContainer } from '@nestjs/core';
import { connectBrokers, type ShutdownSource } from '../brokers/connect-brokers.js';
import { methodsOf } from '../reflection.js';
import { filterEveryHandler } from './last-filter.js';
import { rpc } from './rpc.js';
import { TRANSPORTS } from './transports.js';

/** Readies the transports on which these classes have handlers. An application with only HTTP needs nothing. */
export async function connectTransports(
  classes: Type[],
  shutdown: ShutdownSource & { modules: ModulesContainer; moduleRef: ModuleRef },
  hasTenants: boolean,
): Promise<void> {
  const { modules, moduleRef } = shutdown;
  const methods = [...new Set(classes)].flatMap((type) => [...methodsOf(type).values()]);
  const used = TRANSPORTS.filter(
    (transport) => transport.load && methods.some((method) => transport.handles(method)),
  );
  if (used.length > 0) filterEveryHandler(modules, moduleRef);
  if (used.includes(rpc)) await connectBrokers(modules, shutdown, hasTenants);
  for (const transport of used) await transport.load!();
}
