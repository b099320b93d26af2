import type { Channel, Message } from '../internals/rabbitmq-server.js';
import { MAX_HELD_EVENTS } from './broker.js';
import type { Delivery, Receiver } from './delivery.js';
import { Intake } from './intake.js';
import { RabbitDelivery, type Acks, type Settlement } from './rabbitmq-delivery.js';

/** In place of `consumer_timeout`, which counts an event's wait. RabbitMQ wants a 64-bit number here. */
const ACK_TIMEOUT = { 'x-consumer-timeout': { '!': 'long', value: 2 ** 31 - 1 } };

interface Unsettled {
  message: Message;
  /** Undefined until a handler has it. */
  delivery?: RabbitDelivery;
  /** Set from when it reaches the intake until it has ceased to wait. */
  pattern?: string;
  /** The application acked all up to a later message before a handler had this one. */
  isCovered?: boolean;
}

/** Nest's consumer on one channel. RabbitMQ closes a channel that settles a message twice, so all acks pass here. */
export class RabbitConsumer implements Acks {
  areAutomatic = false;
  readonly settledWaiters = new Set<Delivery>();
  /** By delivery tag, in ascending order. */
  private readonly unsettled = new Map<number, Unsettled>();
  private readonly intake = new Intake();
  private readonly received = new WeakSet<Message>();
  private readonly original: Pick<Channel, 'ack' | 'nack' | 'prefetch' | 'consume'>;
  private consumer: Promise<{ consumerTag?: string }> | undefined;
  private isStopped = false;
  private isClosed = false;

  constructor(
    readonly channel: Channel,
    readonly queueOutlivesUs: boolean,
  ) {
    const { ack, nack, prefetch, consume } = channel;
    this.original = { ack, nack, prefetch, consume };
    const rejection = (requeue = true): Settlement => (requeue ? 'requeue' : 'discard');
    channel.ack = (message, allUpTo) => this.request(message, 'ack', allUpTo);
    channel.nack = (message, allUpTo, requeue) => this.request(message, rejection(requeue), allUpTo);
    channel.reject = (message, requeue) => this.request(message, rejection(requeue));
    channel.ackAll = () => this.requestUpTo(Infinity, 'ack');
    channel.nackAll = (requeue) => this.requestUpTo(Infinity, rejection(requeue));
    channel.once('close', () => this.onClose());
  }

  /** Takes over the channel's next prefetch and consumer, which are Nest's. */
  interceptSetup(): void {
    const { channel, original } = this;
    channel.prefetch = (count, isGlobal) => {
      channel.prefetch = original.prefetch;
      return channel.prefetch(count || MAX_HELD_EVENTS, isGlobal);
    };
    channel.consume = async (queue, onMessage, options) => {
      channel.consume = original.consume;
      if (this.isStopped) return {};
      this.areAutomatic = options.noAck === true;
      // A queue that goes with its consumer keeps nothing for later, so its events are better off in memory.
      const noAck = this.areAutomatic && !this.queueOutlivesUs;
      return (this.consumer = channel.consume(
        queue,
        noAck ? onMessage : (message) => this.receive(message, onMessage),
        { ...options, noAck, arguments: { ...ACK_TIMEOUT, ...options.arguments } },
      ));
    };
  }

  deliveryOf(message: Message, receiver: Receiver): Delivery | undefined {
    const tag = message.fields.deliveryTag;
    if (!this.received.has(message)) return undefined;
    const delivery = new RabbitDelivery(receiver, this, tag);
    const entry = this.unsettled.get(tag);
    if (entry !== undefined) entry.delivery = delivery;
    if (entry?.isCovered) delivery.ackAtEnd();
    if (this.isClosed && this.queueOutlivesUs) delivery.leave();
    return delivery;
  }

  /** Gives a promise if the event is to stay outside Nest for now. */
  takeIn(message: Message, pattern: string): Promise<void> | undefined {
    const entry = this.unsettled.get(message.fields.deliveryTag);
    if (entry === undefined || !this.queueOutlivesUs) return undefined;
    entry.pattern = pattern;
    return this.intake.enter(pattern);
  }

  onPastWaiting(tag: number): void {
    const entry = this.unsettled.get(tag);
    if (entry?.pattern === undefined) return;
    this.intake.leave(entry.pattern);
    entry.pattern = undefined;
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    this.intake.close();
    // Nest 11 does not wait for its consumer, so it may still be starting.
    const { consumerTag } = (await this.consumer) ?? {};
    if (consumerTag !== undefined) await this.channel.cancel(consumerTag);
  }

  isUnsettled(tag: number): boolean {
    return this.unsettled.has(tag);
  }

  settle(tag: number, how: Settlement): void {
    const entry = this.unsettled.get(tag);
    if (entry === undefined) return;
    this.onPastWaiting(tag);
    try {
      this.send(entry.message, how, false);
      this.unsettled.delete(tag);
    } catch {
      // The channel is closing, which requeues the message.
    }
  }

  private async receive(
    message: Message | null,
    onMessage: (message: Message | null) => unknown,
  ): Promise<void> {
    if (message === null) return void onMessage(message);
    // It returns to the queue when the channel closes.
    if (this.isStopped && this.queueOutlivesUs) return;
    const tag = message.fields.deliveryTag;
    const entry: Unsettled = { message };
    this.received.add(message);
    this.unsettled.set(tag, entry);
    await onMessage(message);
    // No handler took it.
    if (this.areAutomatic && entry.delivery === undefined) this.settle(tag, 'ack');
  }

  private request(message: Message, how: Settlement, allUpTo = false): void {
    const tag = message.fields.deliveryTag;
    const entry = this.unsettled.get(tag);
    // It comes from a consumer of the application's own.
    if (entry === undefined && !this.received.has(message)) return this.send(message, how, allUpTo);
    if (allUpTo) this.requestUpTo(tag - 1, how);
    if (entry?.delivery === undefined) this.settle(tag, how);
    else entry.delivery.request(how);
  }

  private requestUpTo(last: number, how: Settlement): void {
    for (const [tag, entry] of this.unsettled) {
      if (tag > last) return;
      if (entry.delivery !== undefined) entry.delivery.requestWithOthers(how);
      else if (entry.pattern === undefined) this.settle(tag, how);
      else entry.isCovered ||= how === 'ack';
    }
  }

  private send(message: Message, how: Settlement, allUpTo: boolean): void {
    if (how === 'ack') this.original.ack.call(this.channel, message, allUpTo);
    else this.original.nack.call(this.channel, message, allUpTo, how === 'requeue');
  }

  /** The broker delivers these again, so a waiter that went on to run would run twice. */
  private onClose(): void {
    this.isClosed = true;
    this.intake.close();
    if (this.queueOutlivesUs) for (const { delivery } of this.unsettled.values()) delivery?.leave();
  }
}
