import { once } from 'node:events';
import {
  Catch,
  Controller,
  Get,
  Inject,
  Injectable,
  ParseIntPipe,
  UseGuards,
  UsePipes,
} from '@nestjs/common';
import { Args, ResolveField, Resolver } from '@nestjs/graphql';
import { MessagePattern, RpcException } from '@nestjs/microservices';
import { Cron, Interval, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { Test } from '@nestjs/testing';
import { SubscribeMessage, WebSocketGateway } from '@nestjs/websockets';
import { Bulkhead, BulkheadFullException, BulkheadModule } from 'nestjs-bulkhead';
import { lastValueFrom, of } from 'rxjs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { eventually, startApp, Work } from '../../support/nest.js';
import { complaints, FULL, ONE } from './behaviour.js';
import { connect, graphqlWire, openWebSocket, plainWs, startHybrid, tcp, type Note } from './wires.js';

const NONE = { ...ONE, maxConcurrentCalls: 0 };

export function applications() {
  describe('a hybrid application', () => {
    test('shares one slot between a method that is both a route and a message handler', async () => {
      const work = new Work();
      const given: unknown[][] = [];
      @Controller()
      class Desk {
        @Get('work')
        @MessagePattern('work')
        @UsePipes(ParseIntPipe)
        @Bulkhead(ONE)
        work(...args: unknown[]) {
          given.push(args);
          return work.run();
        }
      }
      const address = await tcp.address();
      const { send } = await startHybrid(Desk, address);
      const client = connect(address);
      const ask = () => lastValueFrom(client.send('work', '7'));

      const message = ask();
      await work.reaches(1);
      expect(await send('GET /work')).toMatchObject({
        status: 503,
        body: FULL,
        headers: { 'retry-after': '1' },
      });
      work.finishOne();
      expect(await message).toBe('done');

      const request = send('GET /work');
      await work.reaches(1);
      await expect(ask()).rejects.toMatchObject(FULL);
      work.finishOne();
      expect(await request).toMatchObject({ status: 200, body: 'done' });
      expect(given).toEqual([[7], []]);
    });

    test("asks the microservice's global filters first", async () => {
      @Catch(RpcException, BulkheadFullException)
      class Filter {
        catch(error: Error) {
          return of({ text: error.constructor.name });
        }
      }
      @Injectable()
      class Backend {
        @Bulkhead(NONE)
        async ask() {}
      }
      @Controller()
      class Desk {
        constructor(@Inject(Backend) private readonly backend: Backend) {}

        @MessagePattern('work')
        @Bulkhead(NONE)
        work() {}

        @MessagePattern('other')
        other() {
          return this.backend.ask();
        }
      }
      const { call } = await tcp.start(Desk, {
        providers: [Backend],
        configure: (microservice) => microservice.useGlobalFilters(new Filter()),
      });
      expect(await call('work', '')).toEqual({ text: 'RpcException' });
      expect(await call('other', '')).toEqual({ text: 'BulkheadFullException' });
    });
  });

  test('a microservice with no HTTP refuses a request, and a direct call gets the plain exception', async () => {
    @Controller()
    class Desk {
      @MessagePattern('work')
      @Bulkhead(NONE)
      async work() {}
    }
    const module = await Test.createTestingModule({
      imports: [BulkheadModule.forRoot()],
      controllers: [Desk],
    }).compile();
    const address = await tcp.address();
    const app = module.createNestMicroservice({ ...address, logger: false });
    onTestFinished(() => app.close());
    await app.listen();
    await expect(lastValueFrom(connect(address).send('work', 1))).rejects.toEqual({
      status: 'error',
      message: "Compartment 'desk' is full.",
      ...FULL,
    });
    await expect(async () => app.get(Desk).work()).rejects.toBeInstanceOf(BulkheadFullException);
  });

  test("a gateway runs a client's last message if there is room, and does not queue it", async () => {
    const work = new Work();
    const afterClose = {
      canActivate: async (context: any) => (await once(context.getArgByIndex(0), 'close'), true),
    };
    @WebSocketGateway()
    class Desk {
      @SubscribeMessage('work')
      @UseGuards(afterClose)
      @Bulkhead({ ...ONE, maxWaitDuration: '20s' })
      work() {
        return work.run();
      }
    }
    const { port, status } = await plainWs.start(Desk);
    for (const data of 'ab') {
      const socket = await openWebSocket(port);
      socket.send(JSON.stringify({ event: 'work', data }));
      socket.close();
    }
    await eventually(() => expect(status('desk')).toMatchObject({ queued: 0, totals: { cancelled: 1 } }));
    expect(work.started).toBe(1);
    work.finishAll();
  });

  test('a guarded field resolver needs no fieldResolverEnhancers', async () => {
    @Resolver('Desk')
    class Desk {
      @ResolveField('work')
      @Bulkhead(NONE)
      work(@Args() note: Note) {
        return note;
      }

      @ResolveField('other')
      @Bulkhead()
      other(_desk: object, note: Note) {
        return note;
      }
    }
    const { call } = await graphqlWire('field').start(Desk);
    expect([await call('work', 'a'), await call('other', 'b')]).toMatchObject([
      { error: FULL },
      { text: 'b' },
    ]);
  });

  test('a scheduled job skips its turns while it still runs', async () => {
    const work = new Work();
    const skipped: string[] = [];
    @Injectable()
    class Jobs {
      @Interval(5)
      @Bulkhead({ ...ONE, fallback: () => skipped.push('interval') })
      async poll() {
        await work.run();
      }

      @Bulkhead({ ...ONE, fallback: () => skipped.push('cron') })
      @Cron('0 0 1 1 *', { name: 'yearly' })
      async report() {
        await work.run();
      }
    }
    const { app, logs } = await startApp({ imports: [ScheduleModule.forRoot()], providers: [Jobs] });
    await work.reaches(1);
    await app.get(SchedulerRegistry).getCronJob('yearly').fireOnTick();
    await eventually(() => expect(new Set(skipped)).toEqual(new Set(['interval', 'cron'])));
    work.finishOne();
    await eventually(() => expect(work.started).toBe(2));
    expect([work.peak, complaints(logs)]).toEqual([1, []]);
    work.finishAll();
  });
}
