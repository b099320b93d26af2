import { randomUUID } from 'node:crypto';
import { Controller } from '@nestjs/common';
import { Ctx, EventPattern, Payload, type KafkaContext } from '@nestjs/microservices';
import { Bulkhead, BulkheadRegistry } from 'nestjs-bulkhead';
import { describe, expect, test } from 'vitest';
import { eventually } from '../../support/nest.js';
import { kafka } from './servers.js';
import { deskWith, kafkaSource, Runs, sorted, startOn } from './sources.js';
import { startHybrid } from './wires.js';

function countHeartbeats(consumer: any) {
  let count = 0;
  consumer.on(consumer.events.HEARTBEAT, () => count++);
  return (least: number) => eventually(() => expect(count).toBeGreaterThanOrEqual(least));
}

export function kafkaEvents() {
  describe.skipIf(kafka.isMissing)('Kafka', () => {
    test('gets heartbeats while an event waits', async () => {
      const { Desk, pattern, runs, setup } = deskWith(kafkaSource, 'provider', 0);
      const { app, emit, arrived } = await startOn(kafkaSource, Desk, setup);
      // With every partition held, kafkajs sends none by itself.
      await emit(pattern, [0, 1, 2, 3]);
      await arrived(4);
      await countHeartbeats(app.getMicroservices()[0]!.unwrap<any[]>()[1])(5);
      runs.finishAll();
      app.get(BulkheadRegistry).get('desk').resize({ maxConcurrentCalls: 1 });
      await eventually(() => expect(runs.ids).toHaveLength(4));
    });

    test('keeps the first events of a new group, if they wait at shutdown', async () => {
      const { Desk, pattern, runs, setup } = deskWith(kafkaSource, 'handler', 0);
      const { app, address, emit, arrived } = await startOn(kafkaSource, Desk, setup);
      await emit(pattern, [0, 1, 2, 3]);
      await arrived(4);
      await countHeartbeats(app.getMicroservices()[0]!.unwrap<any[]>()[1])(2);
      await app.close();
      runs.finishAll();
      address.options.subscribe.fromBeginning = false;
      await startHybrid(Desk, address, { ...setup, options: { compartments: { desk: {} } } });
      await eventually(() => expect(sorted(runs.ids)).toEqual([0, 1, 2, 3]));
    });

    test('delivers no second copy of an event past maxCallDuration, unless the first then fails', async () => {
      const runs = new Runs();
      const starts: number[] = [];
      const topic = randomUUID();
      let consumer: unknown;
      @Controller()
      class Desk {
        @EventPattern<string>(topic)
        @Bulkhead({ name: 'desk', maxCallDuration: 20 })
        async onOrder(@Payload() { id }: { id: number }, @Ctx() context: KafkaContext) {
          consumer = context.getConsumer();
          const isFirstTry = !starts.includes(id);
          starts.push(id);
          if (isFirstTry) await runs.run();
          if (isFirstTry && id === 4) throw new Error('late failure');
        }
      }
      const { emit } = await startOn(kafkaSource, Desk);
      await emit(topic, [0, 4, 8]);
      await runs.reaches(1);
      await countHeartbeats(consumer)(8);
      expect(starts).toEqual([0]);
      runs.finishOne();
      await eventually(() => expect(starts).toEqual([0, 4]));
      await countHeartbeats(consumer)(3);
      runs.finishAll();
      await eventually(() => expect(starts).toEqual([0, 4, 4, 8]));
    });
  });
}
