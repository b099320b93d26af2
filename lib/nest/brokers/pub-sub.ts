// Redis, NATS and MQTT push each message once, so their backlog waits in memory.
import type { EventEmitter } from 'node:events';
import { natsSubscriptions, type NatsServer } from '../internals/message-servers.js';
import type { Broker } from './broker.js';

interface RedisClient {
  unsubscribe(): Promise<unknown>;
  punsubscribe(): Promise<unknown>;
}

export function redis(server: { unwrap(): [unknown, RedisClient] }): Broker {
  return {
    async stop() {
      const [, subscriber] = server.unwrap();
      await Promise.all([subscriber.unsubscribe(), subscriber.punsubscribe()]);
    },
  };
}

export function nats(server: NatsServer): Broker {
  const subscriptions = natsSubscriptions(server);
  return {
    // Unlike `unsubscribe`, it still hands over the messages that are on their way.
    stop: async () => Promise.all(subscriptions().map((subscription) => subscription.drain())),
    flush: async () => server.unwrap().flush(),
  };
}

interface MqttPacket {
  qos: number;
}

interface MqttClient extends EventEmitter {
  connected: boolean;
  options: { clean?: boolean; resubscribe?: boolean };
  unsubscribeAsync(topics: string[]): Promise<unknown>;
  handleMessage: (packet: MqttPacket, acknowledge: (error?: Error) => void) => void;
}

export function mqtt(server: { unwrap(): MqttClient; getHandlers(): Map<string, unknown> }): Broker {
  return {
    async stop() {
      const client = server.unwrap();
      // Unsubscribed, a persistent session would miss what is published until the next start.
      if (client.options.clean === false) return leaveInSession(client);
      client.options.resubscribe = false;
      const topics = [...server.getHandlers().keys()];
      if (client.connected && topics.length > 0) await client.unsubscribeAsync(topics);
    },
  };
}

/** The broker sends a message of QoS 1 again if it gets no acknowledgement. */
function leaveInSession(client: MqttClient): void {
  const listeners = client.listeners('message');
  client.removeAllListeners('message').on('message', (topic: string, payload: Buffer, packet: MqttPacket) => {
    if (packet.qos !== 1) for (const listener of listeners) listener.call(client, topic, payload, packet);
  });
  client.handleMessage = ({ qos }, acknowledge) =>
    acknowledge(qos === 1 ? new Error('The message is left to the broker.') : undefined);
}
