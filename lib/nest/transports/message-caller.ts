import type { Socket } from 'node:net';
import type { ExecutionContext } from '@nestjs/common';
import type { Cancellation } from '../../core/util/cancellation.js';
import { DisconnectAfterSending, SOCKET_CLOSE } from './disconnect.js';
import { replyOf } from './errors.js';
import type { EventLog, Fate } from './event-log.js';
import { RabbitDelivery } from './rabbitmq.js';
import { RpcCaller, type RpcExceptionType } from './rpc-caller.js';
import type { BulkheadError } from './transport.js';

/** Nest's PatternHandler.EVENT. */
const EVENT_HANDLER = 2;

/** What we use of the context that Nest makes for each message. A custom transport may give none. */
interface Source {
  getSocketRef?(): { netSocket?: Socket };
  getConsumer?: unknown;
}

/** A request or an event, over TCP or a broker. */
export class MessageCaller extends RpcCaller {
  private readonly delivery: RabbitDelivery | undefined;

  constructor(
    context: ExecutionContext,
    RpcException: RpcExceptionType,
    private readonly key: string,
    private readonly events: EventLog | undefined,
  ) {
    super(context, RpcException);
    this.delivery = RabbitDelivery.of(context.getArgByIndex(1), context.getHandler());
  }

  /** An event outlives its sender. It ends only with a channel, whose messages RabbitMQ then delivers again. */
  get cancellation(): Cancellation | undefined {
    if (this.delivery !== undefined) return this.delivery.cancellation;
    const socket = this.source?.getSocketRef?.().netSocket;
    return socket && !this.isEvent ? new DisconnectAfterSending(socket, SOCKET_CLOSE) : undefined;
  }

  onStart(): void {
    this.delivery?.keep();
  }

  onFallback(error: BulkheadError): void {
    this.record(error, 'given to the fallback');
  }

  fail(error: BulkheadError): object {
    const fate = error.code === 'BULKHEAD_TIMEOUT' ? undefined : this.delivery?.refuse(error, this.isEvent);
    // Nest throws an event's error on to the Kafka consumer, which retries.
    this.record(error, fate ?? (this.source?.getConsumer ? 'left to Kafka' : 'dropped'));
    return replyOf(error);
  }

  private record(error: BulkheadError, fate: Fate): void {
    if (!this.isEvent) return;
    const event = typeof this.source === 'object' ? this.source : undefined;
    this.events?.record(event ?? error, `${this.execution.getClass()?.name}.${this.key}`, error, fate);
  }

  private get source(): Source | undefined {
    return this.execution.getArgByIndex(1);
  }

  get isEvent(): boolean {
    const handler = this.execution.getHandler();
    return (
      this.delivery?.awaitsReply === false ||
      (handler != null && Reflect.getMetadata('microservices:handler_type', handler) === EVENT_HANDLER)
    );
  }
}
