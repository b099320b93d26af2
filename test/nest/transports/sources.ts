import { randomUUID } from 'node:crypto';
import { Controller, Inject, Injectable } from '@nestjs/common';
import { Ctx, EventPattern, Payload, Transport } from '@nestjs/microservices';
import { Kafka, logLevel, Partitioners } from 'kafkajs';
import { Bulkhead } from 'nestjs-bulkhead';
import { lastValueFrom } from 'rxjs';
import { onTestFinished } from 'vitest';
import { eventually, Work, type Setup } from '../../support/nest.js';
import { kafka, rabbitmq } from './servers.js';
import { connect, MESSAGE_WIRES, rabbitAddress, startHybrid } from './wires.js';

/** Where events come from. */
export interface Source {
  name: string;
  server?: { isMissing: boolean; ready(): Promise<unknown> };
  address(): Promise<any>;
  /** Acknowledges a message, where the application has to. */
  ack?(context: any): unknown;
}

export const range = (count: number, from = 0) => Array.from({ length: count }, (_, index) => from + index);
export const sorted = (ids: number[]) => ids.toSorted((a, b) => a - b);

/** Records which events ran, and how many at once. */
export class Runs extends Work {
  readonly ids: number[] = [];

  async of(id: number) {
    await this.run();
    this.ids.push(id);
  }
}

export const kafkaSource: Source = {
  name: 'Kafka',
  server: kafka,
  address: async (groupId = randomUUID()) => ({
    transport: Transport.KAFKA,
    options: {
      client: { brokers: [(await kafka.ready()).url], logLevel: logLevel.NOTHING },
      // Nest 11 writes its suffix into this object, which would put a second start in another group.
      get consumer() {
        return { groupId, maxWaitTimeInMs: 20, heartbeatInterval: 100, sessionTimeout: 4000 };
      },
      producer: { createPartitioner: Partitioners.DefaultPartitioner },
      subscribe: { fromBeginning: true },
      run: { partitionsConsumedConcurrently: 4 },
    },
  }),
};

export const automaticAcks: Source = { name: 'RabbitMQ', server: rabbitmq, address: rabbitAddress };

export const manualAcks: Source = {
  name: 'RabbitMQ with manual acks',
  server: rabbitmq,
  address: () => rabbitAddress({ noAck: false }),
  ack: (context) => context.getChannelRef().ack(context.getMessage()),
};

export const SOURCES: Source[] = [...MESSAGE_WIRES, manualAcks, kafkaSource];

export const GUARDS = ['handler', 'provider', 'both, under one parent'] as const;

/** A handler of `pattern` whose work is limited in the compartment `desk`. */
export function deskWith(source: Source, guard: (typeof GUARDS)[number], limit: number) {
  const pattern = randomUUID();
  const runs = new Runs();
  const heads: number[] = [];
  const unguarded: MethodDecorator = () => {};
  const onHandler = { handler: Bulkhead('desk'), provider: unguarded }[guard as string] ?? Bulkhead('front');
  @Injectable()
  class Backend {
    @(guard === 'handler' ? unguarded : Bulkhead('desk'))
    async store(id: number) {
      await runs.of(id);
    }
  }
  @Controller()
  class Desk {
    constructor(@Inject(Backend) private readonly backend: Backend) {}

    @EventPattern<string>(pattern)
    @onHandler
    async onOrder(@Payload() { id }: { id: number }, @Ctx() context: unknown) {
      heads.push(id);
      await this.backend.store(id);
      await source.ack?.(context);
    }
  }
  const compartments = guard.startsWith('both')
    ? { all: { maxConcurrentCalls: limit }, front: { parent: 'all' }, desk: { parent: 'all' } }
    : { desk: { maxConcurrentCalls: limit } };
  const setup: Setup = { providers: [Backend], options: { compartments, shutdownTimeout: '20s' } };
  onTestFinished(() => runs.finishAll());
  return { Desk, pattern, runs, heads, setup };
}

export async function startOn(source: Source, type: any, setup?: Setup, given?: any) {
  const address = given ?? (await source.address());
  const app = await startHybrid(type, address, setup);
  const arrived = (count: number) =>
    eventually(() => {
      const statuses = app.names().map((name) => app.status(name));
      const most = Math.max(...statuses.map(({ active, queued }) => active + queued));
      if (most < count) throw new Error(`${most} of ${count} events have arrived`);
    });
  if (source === kafkaSource)
    return { ...app, address, arrived, emit: await kafkaEmitter(), client: undefined! };
  // A client's own `noAck` is about its replies.
  const client = connect({ ...address, options: { ...address.options, noAck: true } });
  await client.connect();
  const emit = async (pattern: string, ids: number[]) => {
    const send = (id: number) => lastValueFrom(client.emit(pattern, { id }), { defaultValue: undefined });
    await Promise.all(ids.map(send));
  };
  return { ...app, address, arrived, emit, client };
}

/** Spreads the events over the partitions by their ids. */
async function kafkaEmitter() {
  const client = new Kafka({ brokers: [(await kafka.ready()).url], logLevel: logLevel.NOTHING });
  const producer = client.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  onTestFinished(() => producer.disconnect());
  return async (topic: string, ids: number[]) => {
    const messages = ids.map((id) => ({ partition: id % 4, value: JSON.stringify({ id }) }));
    await producer.send({ topic, messages });
  };
}
