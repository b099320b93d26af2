import { afterAll } from 'vitest';
import {
  available,
  startKafka,
  startMosquitto,
  startNats,
  startRabbitMq,
  startRedis,
} from '../../support/servers/index.mjs';

type Server = { port: number; url: string; stop(): Promise<unknown> };

/** Starts at once, so that RabbitMQ boots while the other transports are tested. */
function inBackground(name: string, start: () => Promise<Server>) {
  const started = available(name) ? start() : undefined;
  started?.catch(() => {});
  afterAll(async () => (await started)?.stop());
  return { isMissing: started === undefined, ready: () => started! };
}

export const redis = inBackground('redis', startRedis);
export const nats = inBackground('nats', startNats);
export const mosquitto = inBackground('mosquitto', startMosquitto);
export const kafka = inBackground('kcat', startKafka);
export const rabbitmq = inBackground('rabbitmq', startRabbitMq);
