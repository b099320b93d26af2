import type { Server } from 'node:net';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { ModuleRef, ModulesContainer } from '@nestjs/core';
import { logOf } from '../../core/extension.js';
import type { BulkheadRegistry } from '../../core/registry.js';
import { hasCompartments } from '../brokers/message-server.js';
import { Container } from '../internals/container.js';
import { limitClose, type MicroserviceServer } from '../internals/microservice-server.js';
import { addShutdownSteps, type ShutdownSteps } from '../internals/shutdown-steps.js';
import { runTerminusHooks } from '../internals/terminus-delay.js';
import { mayEmit } from '../runtime/entry-points.js';
import { prepareHttpServer } from '../runtime/http-server.js';
import { HttpConnections } from './http-connections.js';

/** A call ends before its answer is written, and most servers drop their connections as soon as they close. */
const ANSWER_GRACE_MS = 100;

type Listener = () => Promise<void> | void;

/** One application's shutdown. */
export class GracefulShutdown implements ShutdownSteps {
  private readonly beginListeners: Listener[] = [];
  private readonly endListeners: Listener[] = [];
  private readonly httpServers: HttpConnections[] = [];
  private readonly microserviceServers: MicroserviceServer[] = [];
  private readonly lateListeners: Promise<void>[] = [];
  private readonly eventHandlers = new Set<PromiseLike<unknown>>();
  private hasBegun = false;
  private beginning: Promise<void> | undefined;
  private ending: Promise<void> | undefined;

  constructor(
    readonly registry: BulkheadRegistry,
    readonly modules: ModulesContainer,
    readonly moduleRef: ModuleRef,
  ) {
    addShutdownSteps(modules, this);
  }

  /**
   * The listener is called when shutdown begins, before any server closes, and is awaited up to `shutdownTimeout`.
   * One that comes later is called at once.
   */
  onBegin(listener: Listener): void {
    if (this.hasBegun) this.lateListeners.push(this.notify([listener]));
    else this.beginListeners.push(listener);
  }

  /** The listener is called last, once the registry has closed. It is awaited in full, so it must not wait for work. */
  onEnd(listener: Listener): void {
    this.endListeners.push(listener);
  }

  /** The registry stays open until this run of a listener ends, since it may have more calls to make. */
  keepOpenFor(run: PromiseLike<unknown>): Promise<unknown> {
    this.eventHandlers.add(run);
    return Promise.resolve(run).finally(() => this.eventHandlers.delete(run));
  }

  onHttpServer(server: Server): void {
    this.httpServers.push(new HttpConnections(server));
    prepareHttpServer(server, this.registry, new Container(this.modules), this.hasListeners);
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

  private get hasListeners(): boolean {
    return hasCompartments(this.registry) && new Container(this.modules).knownClasses.some(mayEmit);
  }

  private async drain(): Promise<void> {
    const { shutdown } = this.registry;
    const { hasCalls } = shutdown;
    void shutdown.timedOut.then(() => this.httpServers.forEach((server) => server.destroy()));
    this.hasBegun = true;
    shutdown.refuseRequests();
    for (const server of this.httpServers) server.startClosing();
    for (const server of this.microserviceServers) limitClose(server, shutdown);
    await shutdown.within(this.notify(this.beginListeners));
    await this.listenersStarted();
    await shutdown.drain();
    await shutdown.within(Promise.all(this.lateListeners));
    await shutdown.within(this.answersSent(hasCalls));
  }

  /** A listener with `async: true` starts a turn after its event. */
  private async listenersStarted(): Promise<void> {
    if (this.hasListeners) await nextTurn();
  }

  private async listenersEnded(): Promise<void> {
    await this.listenersStarted();
    while (this.eventHandlers.size > 0 && this.registry.shutdown.remainingMs > 0) {
      await Promise.allSettled(this.eventHandlers);
      await nextTurn();
    }
  }

  private async answersSent(hadCalls: boolean): Promise<void> {
    const { httpServers, microserviceServers } = this;
    if (hadCalls && httpServers.length + microserviceServers.length > 0) await sleep(ANSWER_GRACE_MS);
    while (httpServers.some(({ isSending }) => isSending)) await sleep(ANSWER_GRACE_MS);
  }

  private async closeRegistry(): Promise<void> {
    for (const server of this.httpServers) server.stop();
    // Not before the hooks, which may be what ends a listener with no bulkhead.
    if (hasCompartments(this.registry)) await this.registry.shutdown.within(this.listenersEnded());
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
