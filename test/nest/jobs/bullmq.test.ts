import { setTimeout as sleep } from 'node:timers/promises';
import { BullModule, Processor, WorkerHost } from '@nestjs/bullmq';
import { Injectable, type Provider } from '@nestjs/common';
import { Queue, type Job } from 'bullmq';
import { Bulkhead } from 'nestjs-bulkhead';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { eventually, startApp, Work } from '../../support/nest.js';
import { available, startRedis } from '../../support/servers/index.mjs';
import { range, Tally } from './support.js';

describe.skipIf(!available('redis'))('a BullMQ processor', () => {
  let redis: Awaited<ReturnType<typeof startRedis>>;
  beforeAll(async () => void (redis = await startRedis()));
  afterAll(() => redis?.stop());

  async function start(name: string, providers: Provider[], maxConcurrentCalls: number, jobs: number) {
    const connection = { host: '127.0.0.1', port: redis.port };
    const queue = new Queue(name, { connection });
    onTestFinished(() => queue.close());
    const app = await startApp({
      options: { shutdownTimeout: '20s', compartments: { desk: { maxConcurrentCalls } } },
      imports: [BullModule.forRoot({ connection }), BullModule.registerQueue({ name })],
      providers,
    });
    await queue.addBulk(range(jobs).map((data) => ({ name: 'work', data })));
    return { ...app, queue };
  }

  test.each(['process', 'provider'])(
    'runs 200 jobs in one attempt each, with the bulkhead on the %s',
    async (where) => {
      const tally = new Tally();
      const on = (place: string): MethodDecorator => (place === where ? Bulkhead('desk') : () => {});
      @Injectable()
      class Desk {
        @on('provider')
        async work(id: number) {
          await tally.run(id, 3);
        }
      }
      @Processor(where, { concurrency: 10 })
      class Mailer extends WorkerHost {
        constructor(private readonly desk: Desk) {
          super();
        }
        @on('process')
        async process(job: Job) {
          await this.desk.work(job.data);
        }
      }
      const { queue } = await start(where, [Desk, Mailer], 2, 200);
      await eventually(async () => expect(await queue.getCompletedCount()).toBe(200));
      expect([tally.ids.length, new Set(tally.ids).size, tally.peak]).toEqual([200, 200, 2]);
    },
  );

  test('keeps the locks of jobs that wait', async () => {
    const work = new Work();
    @Processor('locks', { concurrency: 3, lockDuration: 1000, stalledInterval: 200 })
    class Mailer extends WorkerHost {
      @Bulkhead('desk')
      async process() {
        await work.run();
      }
    }
    const { queue, until } = await start('locks', [Mailer], 1, 3);
    await until('desk', { active: 1, queued: 2 });
    await sleep(1800);
    work.finishAll();
    await eventually(async () => expect(await queue.getCompletedCount()).toBe(3));
    const jobs = await queue.getCompleted();
    expect([work.started, ...jobs.map((job) => job.stalledCounter)]).toEqual([3, 0, 0, 0]);
  });

  test('on shutdown, finishes the jobs that run and gives the others back with no attempt used', async () => {
    const work = new Work();
    @Processor('closing', { concurrency: 6 })
    class Mailer extends WorkerHost {
      @Bulkhead('desk')
      async process() {
        await work.run();
      }
    }
    const { app, queue, until } = await start('closing', [Mailer], 2, 20);
    await until('desk', { active: 2, queued: 4 });
    const closed = app.close();
    await eventually(async () => expect(await queue.getWaitingCount()).toBe(18));
    work.finishAll();
    await closed;
    expect(await queue.getJobCounts()).toMatchObject({ completed: 2, waiting: 18, active: 0, failed: 0 });
    expect([work.started, new Set((await queue.getWaiting()).map((job) => job.attemptsMade))]).toEqual([
      2,
      new Set([0]),
    ]);
  });
});
