import { Controller, Get, Injectable, Module, type ModuleMetadata } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { BulkheadModule, type BulkheadModuleOptions } from 'nestjs-bulkhead';
import {
  getWorkersToken,
  InjectWorkers,
  WorkerBulkhead,
  WorkerBulkheadModule,
} from 'nestjs-bulkhead/workers';
import { describe, expect, it, onTestFinished } from 'vitest';
import { fixture, until, watchThreads, witness } from '../support.js';

const filename = fixture('tasks.mjs');

@Controller('reports')
class ReportsController {
  constructor(@InjectWorkers('reports') readonly workers: WorkerBulkhead) {}

  @Get()
  create() {
    return this.workers.run({ task: 'echo', value: { total: 3 } });
  }
}

@Module({
  imports: [WorkerBulkheadModule.register('reports', { filename })],
  controllers: [ReportsController],
})
class ReportsModule {}

const root = (options: BulkheadModuleOptions = {}) =>
  BulkheadModule.forRoot({
    compartments: { reports: { maxConcurrentCalls: 1 }, thumbnails: {} },
    ...options,
  });

async function start(metadata: ModuleMetadata) {
  const module = await Test.createTestingModule(metadata).compile();
  const app = await module.createNestApplication({ logger: false }).init();
  return { app, workers: app.get<WorkerBulkhead>(getWorkersToken('reports')) };
}

describe('WorkerBulkheadModule', () => {
  it('serves a route from a thread, and answers 503 while the pool is full', async () => {
    const { app, workers } = await start({ imports: [root(), ReportsModule] });
    onTestFinished(() => app.close());
    await app.listen(0, '127.0.0.1');
    const url = `${await app.getUrl()}/reports`;

    const seen = witness();
    const held = workers.run({ task: 'hold', cells: seen.cells });
    const refusal = await fetch(url);
    seen.open();
    await held;
    expect([refusal.status, refusal.headers.get('retry-after')]).toEqual([503, '1']);
    expect(await (await fetch(url)).json()).toEqual({ total: 3 });
  });

  it('gives each compartment its own pool, with options from a provider if need be', async () => {
    @Module({ providers: [{ provide: 'EXPORT', useValue: 'double' }], exports: ['EXPORT'] })
    class SettingsModule {}
    const thumbnails = WorkerBulkheadModule.registerAsync('thumbnails', {
      imports: [SettingsModule],
      inject: ['EXPORT'],
      useFactory: async (exportName: string) => ({ filename, exportName }),
    });
    const { app, workers } = await start({ imports: [root(), ReportsModule, thumbnails] });
    onTestFinished(() => app.close());
    expect(await app.get<WorkerBulkhead>(getWorkersToken('thumbnails')).run(4)).toBe(8);
    expect(await workers.run({ task: 'echo', value: 4 })).toBe(4);
  });

  it("lets a running task finish at shutdown, and another module's hook use the pool", async () => {
    const threads = watchThreads();
    let farewell: unknown;
    @Injectable()
    class Flusher {
      constructor(@InjectWorkers('thumbnails') private readonly workers: WorkerBulkhead) {}

      async onApplicationShutdown() {
        farewell = await this.workers.run({ task: 'echo', value: 'flushed' });
      }
    }
    @Module({ providers: [Flusher] })
    class FlushModule {}
    const thumbnails = WorkerBulkheadModule.register('thumbnails', { filename });
    const { app, workers } = await start({ imports: [root(), FlushModule, ReportsModule, thumbnails] });
    const seen = witness();
    const running = workers.run({ task: 'hold', cells: seen.cells });

    const closed = app.close();
    await until(() => seen.started() === 1);
    seen.open();
    await expect(running).resolves.toBeTypeOf('number');
    await closed;
    expect([farewell, threads.alive()]).toEqual(['flushed', 0]);
  });

  it.each(['first', 'last'])(
    'stops a runaway after shutdownTimeout, with BulkheadModule %s',
    async (place) => {
      const threads = watchThreads();
      const imports = [
        root({ shutdownTimeout: 20 }),
        WorkerBulkheadModule.register('reports', { filename, shutdownTimeout: '1h' }),
      ];
      const { app, workers } = await start({ imports: place === 'first' ? imports : imports.toReversed() });
      const seen = witness();
      const failure = workers.run({ task: 'loop', cells: seen.cells }).catch((error: unknown) => error);
      await until(() => seen.started() === 1);

      await app.close();
      expect([threads.started(), threads.alive()]).toEqual([1, 0]);
      expect(await failure).toMatchObject({ code: 'BULKHEAD_WORKER_STOPPED' });
    },
  );

  it('takes a stand-in in a test that has no BulkheadModule', async () => {
    const module = await Test.createTestingModule({ imports: [ReportsModule] })
      .overrideProvider(getWorkersToken('reports'))
      .useValue({ run: async () => 'inline' })
      .compile();
    expect(await module.get(ReportsController).create()).toBe('inline');
    await module.close();
  });

  it.each([
    [() => [ReportsModule], 'Import BulkheadModule.forRoot()'],
    [
      () => [root(), WorkerBulkheadModule.register('report', { filename })],
      /no compartment 'report'.*Did you mean/,
    ],
    [
      () => [root(), WorkerBulkheadModule.register('reports', { filename: fixture('gone.js') })],
      'file that exists',
    ],
    [
      () => [root(), WorkerBulkheadModule.register({ filename } as any, { filename })],
      "a compartment's name",
    ],
  ])('stops start-up with the fix (%#)', async (imports, message) => {
    await expect((async () => start({ imports: imports() }))()).rejects.toThrow(message);
  });
});
