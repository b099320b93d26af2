import { randomUUID } from 'node:crypto';
import { Controller, Inject, Injectable, Scope, UseGuards, UseInterceptors } from '@nestjs/common';
import { EventPattern, MessagePattern, Payload, Server, Transport } from '@nestjs/microservices';
import { Test } from '@nestjs/testing';
import { Bulkhead, BulkheadModule } from 'nestjs-bulkhead';
import { defer, lastValueFrom } from 'rxjs';
import { beforeAll, describe, expect, test } from 'vitest';
import { eventually } from '../../support/nest.js';
import { complaints, ONE } from './behaviour.js';
import { mosquitto } from './servers.js';
import {
  deskWith,
  GUARDS,
  kafkaSource,
  manualAcks,
  range,
  Runs,
  sorted,
  SOURCES,
  startOn,
  type Source,
} from './sources.js';
import { connect, startHybrid, tcp } from './wires.js';

function onEverySource(source: Source) {
  const isKafka = source === kafkaSource;
  const isDurable = isKafka || source.name.startsWith('RabbitMQ');

  describe.skipIf(source.server?.isMissing)(`events over ${source.name}`, () => {
    beforeAll(async () => {
      await source.server?.ready();
    });

    test.each(GUARDS)('3,000 all run once and within the limit, with the bulkhead on: %s', async (guard) => {
      // Kafka hands over one event at a time for each of its four partitions.
      const [limit, atOnce] = isKafka ? [2, 4] : [25, 250];
      const { Desk, pattern, runs, setup } = deskWith(source, guard, limit);
      const { emit, arrived, logs } = await startOn(source, Desk, setup);
      for (const batch of range(6)) await emit(pattern, range(500, batch * 500));
      await arrived(atOnce);
      runs.finishAll();
      await eventually(() => expect(runs.ids.length).toBeGreaterThanOrEqual(3000));
      expect(sorted(runs.ids)).toEqual(range(3000));
      expect([runs.peak, complaints(logs)]).toEqual([limit, []]);
    });

    test.each(['handler', 'provider'] as const)(
      'those past their deadline are dropped for good, with the bulkhead on: %s',
      async (guard) => {
        const { Desk, pattern, runs, setup } = deskWith(source, guard, 1);
        const isLate = (context: any) => context.getArgByIndex(0).id % 2 === 1;
        setup.options!.classify = (context) => ({ deadline: Date.now() + (isLate(context) ? -1 : 60_000) });
        const { app, address, emit, names, status, logs } = await startOn(source, Desk, setup);
        runs.finishAll();
        await emit(pattern, range(16));
        const dropped = () =>
          names().reduce((sum, name) => sum + (status(name).rejectedBy['deadline-exceeded'] ?? 0), 0);
        await eventually(() =>
          expect([sorted(runs.ids), dropped()]).toEqual([range(8).map((id) => id * 2), 8]),
        );
        expect(complaints(logs)).toEqual([]);
        if (source !== manualAcks) return;
        await app.close();
        const again = await startOn(source, Desk, setup, address);
        await again.emit(pattern, [16]);
        await eventually(() => expect(runs.ids).toHaveLength(9));
        expect(again.names().map((name) => again.status(name).totals.rejected)).not.toContain(8);
      },
    );

    test('an event for a @MessagePattern waits too, in its guard and in its Observable', async () => {
      const [checks, runs] = [new Runs(), new Runs()];
      const pattern = randomUUID();
      @Injectable()
      class Backend {
        @Bulkhead({ name: 'guard', maxConcurrentCalls: 1 })
        async canActivate() {
          return Boolean(await checks.run());
        }

        @Bulkhead(ONE)
        async store(id: number) {
          await runs.of(id);
        }
      }
      @Controller()
      class Desk {
        constructor(@Inject(Backend) private readonly backend: Backend) {}

        @MessagePattern(pattern)
        @UseGuards(Backend)
        onOrder(@Payload() { id }: { id: number }) {
          return defer(() => this.backend.store(id));
        }
      }
      const { emit, until } = await startOn(source, Desk, { providers: [Backend] });
      await emit(pattern, range(4));
      await until('guard', { queued: 3 });
      checks.finishAll();
      await until('desk', { queued: 3 });
      runs.finishAll();
      await eventually(() => expect(sorted(runs.ids)).toEqual(range(4)));
    });

    test.each(['handler', 'provider'] as const)(
      'a shutdown neither loses nor repeats one, with the bulkhead on the %s',
      async (guard) => {
        const { Desk, pattern, runs, heads, setup } = deskWith(source, guard, 2);
        const { app, address, emit, arrived, until } = await startOn(source, Desk, setup);
        await emit(pattern, range(500));
        await arrived(isKafka ? 4 : 500);
        const closed = app.close();
        const staysInBroker = isDurable && guard === 'handler';
        if (staysInBroker) await until('desk', { queued: 0 });
        runs.finishAll();
        await closed;
        expect(runs.ids).toHaveLength(staysInBroker ? 2 : isKafka ? 4 : 500);
        if (isDurable) await startHybrid(Desk, address, setup);
        await eventually(() => expect(runs.ids.length).toBeGreaterThanOrEqual(500));
        expect([sorted(runs.ids), sorted(heads)]).toEqual([range(500), range(500)]);
      },
    );

    if (isKafka) return;

    test('running requests are answered before the connection closes', async () => {
      const runs = new Runs();
      const pattern = randomUUID();
      @Controller()
      class Desk {
        @MessagePattern(pattern)
        @Bulkhead({ name: 'desk', maxConcurrentCalls: 80, maxWaitDuration: '20s' })
        quote(@Payload() id: number) {
          return runs.run(id);
        }
      }
      const { app, client, until } = await startOn(source, Desk, { options: { shutdownTimeout: '20s' } });
      const answers = range(80, 1).map((id) => lastValueFrom(client.send(pattern, id)));
      await runs.reaches(80);
      const waiting = lastValueFrom(client.send(pattern, 81));
      await until('desk', { queued: 1 });
      const closed = app.close();
      await expect(waiting).rejects.toMatchObject({ reason: 'closed' });
      runs.finishAll();
      await closed;
      expect(await Promise.all(answers)).toEqual(range(80, 1));
    });
  });
}

/** It calls its handlers by itself, and gives them no context. */
class CustomServer extends Server {
  listen(ready: () => void) {
    ready();
  }
  close() {}
  on() {}
  unwrap<T>() {
    return undefined as T;
  }
  emit(pattern: string, data: unknown) {
    return this.getHandlerByPattern(pattern)!(data);
  }
}

export function events() {
  describe('events', () => {
    test('wait on a custom transport in a microservice with no HTTP, and run before it closes', async () => {
      const { Desk, pattern, runs, setup } = deskWith(tcp, 'provider', 2);
      const module = await Test.createTestingModule({
        imports: [BulkheadModule.forRoot(setup.options!)],
        controllers: [Desk],
        providers: setup.providers,
      }).compile();
      const strategy = new CustomServer();
      const app = module.createNestMicroservice({ strategy, logger: false });
      await app.listen();
      for (const id of range(200)) void strategy.emit(pattern, { id });
      await runs.reaches(2);
      const closed = app.close();
      runs.finishAll();
      await closed;
      expect([sorted(runs.ids), runs.peak]).toEqual([range(200), 2]);
    });

    test.each([Scope.DEFAULT, Scope.REQUEST])('reach each of three handlers, in scope %i', async (scope) => {
      const runs = new Runs();
      @Bulkhead(ONE)
      @Controller({ scope })
      class Desk {
        @EventPattern<string>('order')
        first(@Payload() { id }: { id: number }) {
          return runs.of(id);
        }

        @EventPattern<string>('order')
        second(@Payload() { id }: { id: number }) {
          return runs.of(id + 10);
        }

        @EventPattern<string>('order')
        third(@Payload() { id }: { id: number }) {
          return defer(() => runs.of(id + 20));
        }
      }
      const { emit, arrived } = await startOn(tcp, Desk);
      await emit('order', range(10));
      await arrived(30);
      runs.finishAll();
      await eventually(() => expect(sorted(runs.ids)).toEqual(range(30)));
    });

    test.each([false, true])('outlive their sender, with an interceptor: %s', async (isIntercepted) => {
      const runs = new Runs();
      @Controller()
      class Desk {
        @MessagePattern('order')
        @UseInterceptors(...(isIntercepted ? [{ intercept: (_: unknown, next: any) => next.handle() }] : []))
        @Bulkhead(ONE)
        onOrder(@Payload() { id }: { id: number }) {
          return id === 0 ? runs.of(id) : defer(() => runs.of(id));
        }
      }
      const { emit, client, arrived } = await startOn(tcp, Desk);
      await emit('order', range(5));
      await arrived(5);
      const socket = client.unwrap<any>();
      const hungUp = new Promise((resolve) => socket.once('close', resolve));
      client.close();
      await hungUp;
      runs.finishAll();
      await eventually(() => expect(sorted(runs.ids)).toEqual(range(5)));
    });

    test('hold up no request on their TCP connection', async () => {
      const runs = new Runs();
      @Controller()
      class Desk {
        @EventPattern<string>('order')
        @Bulkhead(ONE)
        onOrder() {
          return runs.run();
        }

        @MessagePattern('ping')
        ping() {
          return 'pong';
        }
      }
      const { emit, client, arrived } = await startOn(tcp, Desk);
      await emit('order', range(3000));
      let answer: unknown;
      client.send('ping', 1).subscribe((value: unknown) => (answer = value));
      await arrived(2);
      await eventually(() => {
        if (runs.running > 0 && runs.started < 100) runs.finishOne();
        expect(answer).toBe('pong');
      });
      runs.finishAll();
    });

    test('all run if they were sent over TCP before the shutdown, and later ones fail at the sender', async () => {
      const { Desk, pattern, runs, setup } = deskWith(tcp, 'handler', 2);
      const address: any = await tcp.address();
      address.options.retryAttempts = 5;
      const { app, emit, arrived } = await startOn(tcp, Desk, setup, address);
      await emit(pattern, range(3000));
      await arrived(100);
      const closed = app.close();
      await eventually(() => expect(connect(address).connect()).rejects.toThrow('ECONNREFUSED'));
      runs.finishAll();
      await closed;
      expect(sorted(runs.ids)).toEqual(range(3000));
      await expect(connect(address).connect()).rejects.toThrow('ECONNREFUSED');
    });

    test('go to a fallback when there is no room, and a timeout is logged', async () => {
      const runs = new Runs();
      const shed: unknown[] = [];
      @Controller()
      class Desk {
        @EventPattern<string>('order')
        @Bulkhead({ ...ONE, maxCallDuration: 20, fallback: ({ id }, error) => shed.push(id, error.code) })
        onOrder(@Payload() _order: object) {
          return runs.run();
        }
      }
      const { emit, logs } = await startOn(tcp, Desk);
      await emit('order', [1, 2]);
      const line = "error: An event for Desk.onOrder ended with BULKHEAD_TIMEOUT in 'desk'.";
      await eventually(() => expect([shed, complaints(logs)]).toEqual([[2, 'BULKHEAD_FULL'], [line]]));
      runs.finishAll();
    });

    test('run with an invalid tenant key, or when they are too large', async () => {
      const runs = new Runs();
      const options = [{ partition: 'x'.repeat(300) }, { weight: 5 }];
      @Controller()
      class Desk {
        @EventPattern<string>('order')
        @Bulkhead({ ...ONE, classify: (context) => options[context.getArgByIndex(0).id] })
        onOrder(@Payload() { id }: { id: number }) {
          return runs.of(id);
        }
      }
      const { emit, logs } = await startOn(tcp, Desk);
      runs.finishAll();
      await emit('order', [0, 1]);
      await eventually(() => expect(runs.ids).toEqual([0, 1]));
      expect(complaints(logs)).toHaveLength(2);
    });

    test.skipIf(mosquitto.isMissing)('stay in a persistent MQTT session once shutdown begins', async () => {
      const { url } = await mosquitto.ready();
      const options = { url, clean: false, clientId: randomUUID(), subscribeOptions: { qos: 1 } };
      const address = { transport: Transport.MQTT, options };
      const { Desk, pattern, runs, setup } = deskWith(tcp, 'handler', 1);
      const { app } = await startHybrid(Desk, address, setup);
      const client = connect({ transport: Transport.MQTT, options: { url } });
      await client.connect();
      const publish = (id: number) =>
        client.unwrap<any>().publishAsync(pattern, JSON.stringify({ pattern, data: { id } }), { qos: 1 });
      await publish(0);
      await runs.reaches(1);
      const closed = app.close();
      for (const id of range(5, 1)) await publish(id);
      runs.finishAll();
      await closed;
      expect(runs.ids).toEqual([0]);
      await startHybrid(Desk, address, setup);
      await eventually(() => expect(sorted(runs.ids)).toEqual(range(6)));
    });
  });
  SOURCES.forEach(onEverySource);
}
