import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { Controller, Inject, Injectable } from '@nestjs/common';
import { Ctx, EventPattern, MessagePattern, Payload, RmqContext } from '@nestjs/microservices';
import { connect as connectAmqp } from 'amqplib';
import { Bulkhead, BulkheadRegistry } from 'nestjs-bulkhead';
import { lastValueFrom } from 'rxjs';
import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { eventually, type Setup } from '../../support/nest.js';
import { FULL, ONE } from './behaviour.js';
import { rabbitmq } from './servers.js';
import { automaticAcks, deskWith, manualAcks, range, Runs, sorted, startOn, type Source } from './sources.js';
import { rabbitAddress } from './wires.js';

type Order = { id: number };

/** The queue as the broker has it. */
async function inspect({ options: { queue } }: any) {
  const connection = await connectAmqp((await rabbitmq.ready()).url);
  onTestFinished(() => connection.close());
  const channel = await connection.createConfirmChannel();
  await channel.assertQueue(queue);
  return {
    /** Those that no consumer holds. */
    hasReady: (count: number) =>
      eventually(async () => expect((await channel.checkQueue(queue)).messageCount).toBe(count)),
    publish: async (pattern: string, ids: number[]) => {
      for (const id of ids)
        channel.sendToQueue(queue, Buffer.from(JSON.stringify({ pattern, data: { id } })));
      await channel.waitForConfirms();
    },
    /** Takes what is left, once the application's consumer has gone. */
    takeRest: async () => {
      await eventually(async () => expect((await channel.checkQueue(queue)).consumerCount).toBe(0));
      const ids: number[] = [];
      const { messageCount } = await channel.checkQueue(queue);
      await channel.consume(queue, (message) => ids.push(JSON.parse(String(message!.content)).data.id), {
        noAck: true,
      });
      await eventually(() => expect(ids.length).toBeGreaterThanOrEqual(messageCount));
      return sorted(ids);
    },
  };
}

async function start(source: Source, type: any, setup?: Setup, extra = {}) {
  const address = await source.address();
  Object.assign(address.options, extra);
  const app = await startOn(source, type, setup, address);
  const queue = await inspect(address);
  const closeAndTakeRest = async () => (await app.app.close(), queue.takeRest());
  const resize = (maxConcurrentCalls: number) =>
    app.app.get(BulkheadRegistry).get('desk').resize({ maxConcurrentCalls });
  return { ...app, ...queue, closeAndTakeRest, resize };
}

const PATIENT = { options: { shutdownTimeout: '20s' } } as const;

function withAcks(source: Source) {
  describe(`over ${source.name}`, () => {
    test.each([
      ['SIGTERM', 'handler'],
      ['SIGTERM', 'provider'],
      ['SIGKILL', 'handler'],
      ['SIGKILL', 'provider'],
    ] as const)(
      'survives %s in the middle of 3,000 events, with the bulkhead on the %s',
      async (signal, guard) => {
        const address = await source.address();
        const { publish, takeRest } = await inspect(address);
        await publish('order', range(3000));
        const script = fileURLToPath(new URL('consumer-process.mjs', import.meta.url));
        const child = spawn(
          process.execPath,
          [script, JSON.stringify(address), guard, signal === 'SIGKILL' ? '200' : '3000'],
          {
            stdio: ['ignore', 'pipe', 'inherit'],
          },
        );
        onTestFinished(() => void child.kill('SIGKILL'));
        const ran: number[] = [];
        // A crash repeats whatever has its ack still on the way, so it comes once the work hangs and those have arrived.
        const kill = () => setTimeout(() => child.kill(signal), signal === 'SIGKILL' ? 1000 : 0);
        createInterface(child.stdout).on('line', (id) => ran.push(Number(id)) === 200 && kill());
        await once(child, 'close');

        const all = [...ran, ...(await takeRest())];
        expect(ran.length).toBeGreaterThanOrEqual(200);
        expect(ran.length).toBeLessThan(3000);
        const { size } = new Set(all);
        // A crash concerns only the 25 that were running.
        const running = signal === 'SIGKILL' ? 25 : 0;
        expect(3000 - size, 'lost').toBeLessThanOrEqual(source.ack ? 0 : running);
        expect(all.length - size, 'run and still in the queue').toBe(0);
      },
      // Nest takes long to load on a busy machine.
      90_000,
    );

    test.each(['handler', 'provider'] as const)(
      'keeps the backlog beyond the prefetch, with the bulkhead on the %s',
      async (guard) => {
        const { Desk, pattern, runs, setup } = deskWith(source, guard, 2);
        const { publish, until, hasReady } = await start(source, Desk, setup, { prefetchCount: 10 });
        await publish(pattern, range(100));
        // With automatic acks, the two that run no longer count.
        await until('desk', { queued: source.ack ? 8 : 10 });
        await hasReady(source.ack ? 90 : 88);
        runs.finishAll();
        await eventually(() => expect(sorted(runs.ids)).toEqual(range(100)));
      },
    );

    test('runs no waiter twice when the broker closes the channel, and consumes again', async () => {
      const { Desk, pattern, runs, setup } = deskWith(source, 'provider', 0);
      const extra = { socketOptions: { reconnectTimeInSeconds: 0.05 } };
      const { app, publish, arrived, status, resize, closeAndTakeRest } = await start(
        source,
        Desk,
        setup,
        extra,
      );
      await publish(pattern, range(20));
      await arrived(20);
      // An error of the channel, as `consumer_timeout` causes.
      const { channel } = (app.getMicroservices()[0] as any).serverInstance;
      channel.checkQueue('missing').catch(() => {});
      await eventually(() => expect(status('desk')).toMatchObject({ queued: 20, totals: { cancelled: 20 } }));
      runs.finishAll();
      resize(5);
      await eventually(() => expect(runs.ids).toHaveLength(20));
      expect([await closeAndTakeRest(), sorted(runs.ids)]).toEqual([[], range(20)]);
    });

    test('keeps an event whose provider gets no slot before shutdown, whatever its handler then does', async () => {
      @Injectable()
      class Backend {
        @Bulkhead({ name: 'desk', maxConcurrentCalls: 0 })
        async store() {}
      }
      @Controller()
      class Desk {
        constructor(@Inject(Backend) private readonly backend: Backend) {}

        @EventPattern<string>('order')
        async onOrder(@Ctx() context: RmqContext) {
          await this.backend.store().catch(() => {});
          source.ack?.(context);
        }
      }
      const setup = { providers: [Backend], options: { shutdownTimeout: 300 } };
      const { publish, arrived, closeAndTakeRest } = await start(source, Desk, setup);
      await publish('order', range(5));
      await arrived(5);
      expect(await closeAndTakeRest()).toEqual(range(5));
    });

    test('keeps an event for its second handler, though the first has ended', async () => {
      const runs = new Runs();
      @Controller()
      class Desk {
        @EventPattern<string>('order')
        audit(@Ctx() context: RmqContext) {
          source.ack?.(context);
        }

        @EventPattern<string>('order')
        @Bulkhead(ONE)
        ship(@Payload() { id }: Order) {
          return runs.of(id);
        }
      }
      const { publish, until, hasReady, closeAndTakeRest } = await start(source, Desk, PATIENT, {
        prefetchCount: 10,
      });
      await publish('order', range(100));
      await until('desk', { queued: 10 });
      await hasReady(89);
      runs.finishAll();
      await eventually(() => expect(runs.ids).toHaveLength(100));
      expect([await closeAndTakeRest(), sorted(runs.ids)]).toEqual([[], range(100)]);
    });

    test('acks what a fallback returned from, whether or not the fallback has', async () => {
      const shed: number[] = [];
      const fallback = async ({ id }: Order, context: RmqContext) => {
        if (id % 2 === 0) source.ack?.(context);
        shed.push(id);
      };
      @Controller()
      class Desk {
        @EventPattern<string>('order')
        @Bulkhead({ ...ONE, maxConcurrentCalls: 0, fallback })
        onOrder(@Payload() _order: Order, @Ctx() _context: RmqContext) {}
      }
      const { publish, closeAndTakeRest } = await start(source, Desk, PATIENT, { prefetchCount: 1 });
      await publish('order', range(6));
      await eventually(() => expect(shed).toEqual(range(6)));
      expect(await closeAndTakeRest()).toEqual([]);
    });

    test('answers and acks a refused request, and drops what has no handler', async () => {
      @Controller()
      class Desk {
        @MessagePattern('quote')
        @Bulkhead({ ...ONE, maxConcurrentCalls: 0 })
        quote() {}
      }
      const { client, publish, closeAndTakeRest } = await start(source, Desk, PATIENT, { prefetchCount: 1 });
      await publish('unknown', [0]);
      await expect(lastValueFrom(client.send('quote', { id: 1 }))).rejects.toMatchObject(FULL);
      expect(await closeAndTakeRest()).toEqual([]);
    });
  });
}

export function rabbitmqEvents() {
  describe.skipIf(rabbitmq.isMissing)('a durable queue', () => {
    beforeAll(async () => {
      await rabbitmq.ready();
    });

    withAcks(automaticAcks);
    withAcks(manualAcks);

    test("RabbitMQ sends 10,000 ahead, so one tenant's backlog holds up no other", async () => {
      const runs = new Runs();
      const classify = (context: any) => ({ partition: context.getArgByIndex(0).id < 0 ? 'b' : 'a' });
      @Controller()
      class Desk {
        @EventPattern<string>('order')
        @Bulkhead({ name: 'desk', maxConcurrentCalls: 20, partitions: { maxConcurrentCalls: 5 }, classify })
        onOrder() {
          return runs.run();
        }
      }
      const { publish, until, hasReady } = await start(manualAcks, Desk);
      await publish('order', [...range(100), ...range(10, -10), ...range(10_000)]);
      await until('desk', { active: 10, queued: 9990 });
      await hasReady(110);
      expect(runs.started).toBe(10);
    });

    test('RabbitMQ keeps the backlog of a second provider, behind one that has room', async () => {
      @Injectable()
      class Backend {
        @Bulkhead({ name: 'lookup', maxConcurrentCalls: 2 })
        async lookUp() {
          await new Promise((resolve) => setTimeout(resolve, 2));
        }

        @Bulkhead({ name: 'desk', maxConcurrentCalls: 0 })
        async store() {}
      }
      @Controller()
      class Desk {
        constructor(@Inject(Backend) private readonly backend: Backend) {}

        @EventPattern<string>('order')
        async onOrder() {
          await this.backend.lookUp();
          await this.backend.store();
        }
      }
      const { publish, until, closeAndTakeRest } = await start(automaticAcks, Desk, { providers: [Backend] });
      await publish('order', range(100));
      await until('desk', { queued: 100 });
      expect((await closeAndTakeRest()).length).toBeGreaterThanOrEqual(96);
    });

    test.each(['ack', 'nack'] as const)(
      'RabbitMQ keeps the waiters that %s(message, true) covers',
      async (verb) => {
        const ran: number[] = [];
        @Controller()
        class Desk {
          @EventPattern<string>('slow')
          @Bulkhead({ ...ONE, maxConcurrentCalls: 0 })
          slow() {}

          @EventPattern<string>('quick')
          quick(@Payload() { id }: Order, @Ctx() context: RmqContext) {
            context.getChannelRef()[verb](context.getMessage(), true, false);
            ran.push(id);
          }
        }
        const { publish, arrived, closeAndTakeRest } = await start(manualAcks, Desk, PATIENT);
        await publish('slow', range(5));
        await arrived(5);
        await publish('quick', [9]);
        await eventually(() => expect(ran).toEqual([9]));
        expect(await closeAndTakeRest()).toEqual(range(5));
      },
    );

    test('RabbitMQ keeps a long backlog outside Nest, lets other patterns past it, and loses none of it', async () => {
      const ran: number[] = [];
      @Controller()
      class Desk {
        @EventPattern<string>('slow')
        @Bulkhead({ ...ONE, maxConcurrentCalls: 0 })
        slow(@Payload() { id }: Order) {
          ran.push(id);
        }

        @EventPattern<string>('quick')
        quick(@Payload() { id }: Order, @Ctx() context: RmqContext) {
          context.getChannelRef().ack(context.getMessage(), true);
          ran.push(id);
        }
      }
      const backlog = async () => {
        const app = await start(manualAcks, Desk, PATIENT);
        ran.length = 0;
        await app.publish('slow', range(2500));
        await app.publish('quick', [-1]);
        await eventually(() => expect(ran).toEqual([-1]));
        await app.until('desk', { queued: 2000 });
        return app;
      };
      expect(await (await backlog()).closeAndTakeRest()).toEqual(range(2500));

      const { resize, closeAndTakeRest } = await backlog();
      resize(50);
      await eventually(() => expect(ran).toEqual([-1, ...range(2500)]));
      expect(await closeAndTakeRest()).toEqual([]);
    });

    test("RabbitMQ follows the application's nack, and keeps an event whose fallback throws", async () => {
      const seen: number[] = [];
      @Controller()
      class Desk {
        @EventPattern<string>('order')
        @Bulkhead(ONE)
        onOrder(@Payload() { id }: Order, @Ctx() context: RmqContext) {
          context.getChannelRef().nack(context.getMessage(), false, !seen.includes(id));
          seen.push(id);
        }

        @EventPattern<string>('refund')
        @Bulkhead({
          maxConcurrentCalls: 0,
          fallback: async () => Promise.reject(new Error(`${seen.push(2)}`)),
        })
        onRefund() {}
      }
      const { publish, closeAndTakeRest } = await start(manualAcks, Desk, PATIENT);
      await publish('order', [1]);
      await publish('refund', [2]);
      await eventually(() => expect(sorted(seen)).toEqual([1, 1, 2]));
      expect(await closeAndTakeRest()).toEqual([2]);
    });

    test('RabbitMQ gets an ack after a minute from a handler that asks for no slot', async () => {
      const runs = new Runs();
      @Controller()
      class Desk {
        @EventPattern<string>('order')
        onOrder() {
          return runs.run();
        }
      }
      const { publish, closeAndTakeRest } = await start(automaticAcks, Desk, {
        options: { compartments: { desk: {} } },
      });
      const timers = vi.spyOn(globalThis, 'setTimeout');
      onTestFinished(() => timers.mockRestore());
      await publish('order', [0, 1]);
      await runs.reaches(2);
      const [endFirstMinute] = timers.mock.calls.find(([, ms]) => ms === 60_000)!;
      endFirstMinute();
      expect(await closeAndTakeRest()).toEqual([1]);
    });

    test('RabbitMQ is consumed as Nest does it, in an application with no compartment', async () => {
      const runs = new Runs();
      @Controller()
      class Desk {
        @EventPattern<string>('order')
        onOrder() {
          return runs.run();
        }
      }
      const { publish, closeAndTakeRest } = await start(automaticAcks, Desk, PATIENT, { prefetchCount: 1 });
      await publish('order', range(5));
      await runs.reaches(5);
      expect(await closeAndTakeRest()).toEqual([]);
    });
  });

  test.skipIf(rabbitmq.isMissing)(
    'the events of a queue that goes with its consumer run at shutdown',
    async () => {
      const { Desk, pattern, runs, setup } = deskWith(automaticAcks, 'handler', 1);
      const address = await rabbitAddress({ queueOptions: { autoDelete: true } });
      const { app, emit, arrived } = await startOn(automaticAcks, Desk, setup, address);
      await emit(pattern, range(20));
      await arrived(20);
      const closed = app.close();
      runs.finishAll();
      await closed;
      expect(sorted(runs.ids)).toEqual(range(20));
    },
  );
}
