import { setTimeout as sleep } from 'node:timers/promises';
import {
  holdEvents,
  onChannel,
  type Channel,
  type Message,
  type RabbitServer,
} from '../internals/rabbitmq-server.js';
import type { Broker } from './broker.js';
import { RabbitConsumer } from './rabbitmq-consumer.js';

interface RmqContext {
  getChannelRef(): Channel;
  getMessage(): Message;
}

/** `isInUse` is asked for each new channel. */
export function rabbitmq(server: RabbitServer, isInUse: () => boolean, hasTenants: boolean): Broker {
  const consumers = new WeakMap<Channel, RabbitConsumer>();
  let current: RabbitConsumer | undefined;
  let isStopped = false;

  onChannel(server, (channel) => {
    if (!isInUse()) return;
    const { exclusive, autoDelete } = server.queueOptions;
    current =
      consumers.get(channel) ?? new RabbitConsumer(channel, server.queue !== '' && !exclusive && !autoDelete);
    consumers.set(channel, current);
    current.interceptSetup();
    if (isStopped) current.stop().catch(() => {});
  });

  // A tenant is known only after the guards, so with tenants every event must get that far.
  if (!hasTenants) {
    holdEvents(server, (pattern, context) => {
      const source = context as RmqContext;
      return consumers.get(source.getChannelRef())?.takeIn(source.getMessage(), pattern);
    });
  }

  return {
    deliveryOf(context, receiver) {
      const source = context as RmqContext;
      return consumers.get(source.getChannelRef())?.deliveryOf(source.getMessage(), receiver);
    },

    async stop() {
      isStopped = true;
      await current?.stop();
    },

    // Nest 11 does not wait for its replies, and closing the channel drops those that are not confirmed.
    async flush() {
      while (server.channel?.queueLength()) await sleep(5, undefined, { ref: false });
      await current?.channel.waitForConfirms();
    },
  };
}
