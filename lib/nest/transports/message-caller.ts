import type { Socket } from 'node:net';
import type { ExecutionContext } from '@nestjs/common';
import type { Cancellation } from '../../core/util/cancellation.js';
import type { Delivery } from '../brokers/delivery.js';
import { EventJob } from '../brokers/event-job.js';
import { deliveryOf } from '../brokers/message-server.js';
import { isEventHandler } from '../internals/metadata.js';
import { DisconnectAfterSending, SOCKET_CLOSE } from './disconnect.js';
import { codeOf, replyOf } from './errors.js';
import { RpcCaller, type RpcExceptionType } from './rpc-caller.js';
import type { BulkheadError } from './transport.js';

/** What we use of the context that Nest makes for each message. A custom transport may give none. */
interface Source {
  getSocketRef?(): { netSocket?: Socket };
}

/** One error passes through a handler's wrapper and then its filter. */
const loggedJobs = new WeakSet<EventJob>();

/** A request or an event, over TCP or a broker. */
export class MessageCaller extends RpcCaller {
  private readonly source: Source | undefined;
  private readonly delivery: Delivery | undefined;
  private readonly job: EventJob | undefined;

  constructor(
    context: ExecutionContext,
    RpcException: RpcExceptionType,
    private readonly key: string,
  ) {
    super(context, RpcException);
    this.source = context.getArgByIndex(1);
    this.delivery = deliveryOf(this.source);
    this.job = EventJob.current();
  }

  get isEvent(): boolean {
    // A guard that calls back from a shared connection loses the job's context.
    const handler = this.execution.getHandler();
    return this.job !== undefined || (handler != null && isEventHandler(handler));
  }

  /** An event outlives its sender. Like a request from a broker, it ends only if the broker takes it back. */
  get cancellation(): Cancellation | undefined {
    const socket = this.source?.getSocketRef?.().netSocket;
    return socket && !this.isEvent ? new DisconnectAfterSending(socket, SOCKET_CLOSE) : this.delivery;
  }

  onWait(): void {
    if (this.isEvent) this.job?.onHandlerWait();
    else this.delivery?.onRequestWait();
  }

  onStart(): void {
    this.job?.onHandlerStart();
  }

  onFallback(): void {
    if (this.job !== undefined) this.job.needsAck = true;
    else if (!this.isEvent) this.delivery?.onRequestRefused();
  }

  onDrop(): void {
    if (this.job !== undefined) this.job.needsAck = true;
  }

  onTimeout(): void {
    if (this.job !== undefined) this.job.timedOut = true;
  }

  fail(error: BulkheadError): object {
    if (this.job !== undefined) this.log(this.job, error);
    // After a timeout the work goes on, and acks.
    else if (!this.isEvent && error.code !== 'BULKHEAD_TIMEOUT') this.delivery?.onRequestRefused();
    return replyOf(error);
  }

  /** Nest logs nothing for it. The line names the handler and not the pattern, which may hold a tenant's key. */
  private log(job: EventJob, error: BulkheadError): void {
    if (loggedJobs.has(job)) return;
    loggedJobs.add(job);
    const handler = `${this.execution.getClass()?.name}.${this.key}`;
    const place = error.code === undefined ? '' : ` in '${error.compartment}'`;
    job.log.write('error', `An event for ${handler} ended with ${codeOf(error)}${place}.`);
  }
}
