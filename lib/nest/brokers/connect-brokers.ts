import type { ModulesContainer } from '@nestjs/core';
import type { BulkheadRegistry } from '../../core/registry.js';
import { onRpcServer } from '../internals/rpc-server.js';
import type { Broker } from './broker.js';
import { kafka } from './kafka.js';
import { hasCompartments, MessageServer } from './message-server.js';
import { mqtt, nats, redis } from './pub-sub.js';
import { rabbitmq } from './rabbitmq.js';
import { tcp } from './tcp.js';

/** What the servers need of the application's shutdown. */
export interface ShutdownSource {
  readonly registry: BulkheadRegistry;
  onBegin(listener: () => Promise<void>): void;
}

type ServerClass = abstract new (...args: never[]) => object;

/** Takes charge of the events of each microservice that the application has or gets. */
export async function connectBrokers(
  modules: ModulesContainer,
  shutdown: ShutdownSource,
  hasTenants: boolean,
): Promise<void> {
  const nest = await import('@nestjs/microservices');
  const { registry } = shutdown;
  const brokers: [ServerClass, (server: never) => Broker][] = [
    [nest.ServerTCP, tcp],
    [nest.ServerRedis, redis],
    [nest.ServerNats, nats],
    [nest.ServerMqtt, mqtt],
    [nest.ServerKafka, kafka],
    [nest.ServerRMQ, (server) => rabbitmq(server, () => hasCompartments(registry), hasTenants)],
  ];
  onRpcServer(modules, (server) => {
    if (server instanceof nest.ServerGrpc) return;
    const broker = brokers.find(([type]) => server instanceof type)?.[1](server as never) ?? {};
    const messages = new MessageServer(server, broker, registry);
    shutdown.onBegin(() => messages.stop());
  });
}
