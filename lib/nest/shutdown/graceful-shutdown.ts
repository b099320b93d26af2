import { Server } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ModuleRef, ModulesContainer } from '@nestjs/core';
import { logOf } from '../../core/extension.js';
import type { BulkheadRegistry } from '../../core/registry.js';
import { destroyServerConnections, type MicroserviceServer } from '../internals/server-connections.js';
import { addShutdownSteps, type ShutdownSteps } from '../internals/shutdown-steps.js';
import { runTerminusHooks } from '../internals/terminus-delay.js';
import { HttpConnections } from './http-connections.js';

/** A call ends before its answer is written, and most servers drop their connections as soon as they close. */
const ANSWER_GRACE_MS = 100;
/** What a microservice's server gets, past the timeout, to disconnect. Some would wait for a hung handler for ever. */
const DISCONNECT_GRACE_MS = 500;

type Listener = () => Promise<void> | void;

/** One application's shutdown. */
export class GracefulShutdown implements ShutdownSteps {
  private readonly beginListeners: Listener[] = [];
  private readonly endListeners: Listener[] = [];
  private readonly httpServers: HttpConnections[] = [];
  private readonly microserviceServers: MicroserviceServer[] = [];
  private beginning: Promise<void> | undefined;
  private ending: Promise<void> | undefined;

  constructor(
    readonly registry: BulkheadRegistry,
    readonly modules: ModulesContainer,
    readonly moduleRef: ModuleRef,
  ) {
    addShutdownSteps(modules, this);
  }

  /** The listener is called when shutdown begins, before any server closes, and is awaited up to `shutdownTimeout`. */
  onBegin(listener: Listener): void {
    this.beginListeners.push(listener);
  }

  /** The listener is called last, once the registry has closed. It is awaited in full, so it must not wait for work. */
  onEnd(listener: Listener): void {
    this.endListeners.push(listener);
  }

  onHttpServer(server: unknown): void {
    if (server instanceof Server) this.httpServers.push(new HttpConnections(server));
  }

  onMicroserviceServer(server: MicroserviceServer): void {
    this.microserviceServers.push(server);
  }

  begin(signal?: string): Promise<void> {
    return (this.beginning ??= runTerminusHooks(this.modules, signal).then(() => this.drain()));
  }

  end(): Promise<void> {
    return (this.ending ??= this.closeRegistry());
  }

  close(): Promise<void> {
    return this.end();
  }

  private async drain(): Promise<void> {
    const { shutdown } = this.registry;
    const { hasCalls } = shutdown;
    void shutdown.timedOut.then(() => this.destroyConnections());
    shutdown.refuseRequests();
    for (const server of this.httpServers) server.startClosing();
    for (const server of this.microserviceServers) this.limitClose(server);
    await shutdown.within(this.notify(this.beginListeners));
    await shutdown.drain();
    const hasServer = this.httpServers.length + this.microserviceServers.length > 0;
    if (hasCalls && hasServer) await shutdown.within(sleep(ANSWER_GRACE_MS));
  }

  private limitClose(server: MicroserviceServer): void {
    const close = server.close.bind(server);
    server.close = () =>
      new Promise((resolve, reject) => {
        const closed = Promise.resolve(close());
        const timer = setTimeout(
          resolve,
          Math.min(this.registry.shutdown.remainingMs + DISCONNECT_GRACE_MS, 2 ** 31 - 1),
        );
        void closed.then(resolve, reject).finally(() => clearTimeout(timer));
      });
  }

  private destroyConnections(): void {
    for (const server of this.httpServers) server.destroy();
    for (const server of this.microserviceServers) destroyServerConnections(server);
  }

  private async closeRegistry(): Promise<void> {
    for (const server of this.httpServers) server.stop();
    // Hooks may have left calls waiting, which closing would refuse.
    await this.registry.shutdown.drain();
    await this.registry.close();
    await this.notify(this.endListeners);
  }

  private async notify(listeners: Listener[]): Promise<void> {
    await Promise.all(
      listeners.map(async (listener) => {
        try {
          await listener();
        } catch (error) {
          logOf(this.registry).write('error', 'A step of shutdown failed. The others go on.', error);
        }
      }),
    );
  }
}
