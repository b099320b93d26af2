import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, Get, Injectable, Param, Sse } from '@nestjs/common';
// On Nest 11, gateways are silently off if @nestjs/websockets is what first loads core.
import '@nestjs/core';
import { ClientProxyFactory, EventPattern, MessagePattern, Transport } from '@nestjs/microservices';
import { WsAdapter } from '@nestjs/platform-ws';
import { SubscribeMessage, WebSocketGateway } from '@nestjs/websockets';
import { Bulkhead, BulkheadRegistry, type Classifier } from 'nestjs-bulkhead';
import { lastValueFrom, mergeMap, timer } from 'rxjs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { WebSocket } from 'ws';
import { eventually, PLATFORMS, startApp, type Setup } from '../../support/nest.js';
import { freePort } from '../../support/ports.mjs';
import { about, range, tenantsIn } from './support.js';

const byHeader: Classifier = (context) => ({
  partition: context.switchToHttp().getRequest().headers.tenant,
  priority: 'low',
});
const ACME = { headers: { tenant: 'acme' } };

@Injectable()
class Desk {
  @Bulkhead('desk')
  async work() {
    return sleep(1, 'done');
  }
  @Bulkhead({ name: 'desk', inherit: false })
  async apart() {}
  @Bulkhead({ name: 'desk', classify: () => ({ partition: 'own' }) })
  async own() {}
  @Bulkhead({ name: 'closed', classify: () => ({ partition: 'own' }), fallback: 'work' })
  async refused() {}
  @Bulkhead({ name: 'route', classify: () => ({ partition: 'own' }) })
  @Bulkhead('desk')
  async stacked() {}
}

@Controller()
class Shop {
  constructor(private readonly desk: Desk) {}
  @Get('call/:method')
  async call(@Param('method') method: keyof Desk) {
    await sleep(1);
    await this.desk[method]();
    await this.desk[method]();
  }
  @Get('nothing')
  nothing() {}
  @Get('guarded')
  @Bulkhead('route')
  guarded() {
    return this.desk.work();
  }
  @Get('observable')
  async observable() {
    return this.later();
  }
  @Sse('sse')
  @Bulkhead('route')
  sse() {
    return this.later();
  }
  @Get('fallback')
  @Bulkhead({ name: 'closed', fallback: 'later' })
  refused() {}
  later() {
    return timer(1).pipe(mergeMap(() => this.desk.work()));
  }
}

const compartments = { desk: { maxConcurrentCalls: 2 }, route: {}, closed: { maxConcurrentCalls: 0 } };

async function start(classify: Classifier | undefined, setup: Setup = {}) {
  const app = await startApp({
    options: { classify, compartments },
    controllers: [Shop],
    providers: [Desk],
    ...setup,
  });
  return { ...app, tenants: tenantsIn(app.app, 'desk') };
}

describe.each(PLATFORMS)('inheritance on %s', (platform) => {
  test.each([
    ['call/work', ['acme', 'acme']],
    ['call/apart', [undefined, undefined]],
    ['call/own', ['own', 'own']],
    ['call/refused', ['own', 'own']],
    ['call/stacked', ['own', 'own']],
    ['guarded', ['acme']],
    ['observable', ['acme']],
    ['sse', ['acme']],
    ['fallback', ['acme']],
  ])('the calls inside /%s have the tenants %j', async (path, expected) => {
    const classify = vi.fn(byHeader);
    const { send, tenants } = await start(classify, { platform });
    expect((await send(`GET /${path}`, ACME)).status).toBe(200);
    expect(tenants).toEqual(expected);
    expect(classify.mock.calls.length).toBeLessThanOrEqual(1);
  });

  test.each([byHeader, undefined])(
    'a server that began to listen inside a call takes nothing from it',
    async (classify) => {
      const { send, tenants } = await start(classify, {
        platform,
        options: {
          classify,
          compartments: { ...compartments, desk: { partitions: { maxConcurrentCalls: 2 } } },
        },
        configure(app) {
          const listen = app.listen.bind(app) as any;
          const route = app.get(BulkheadRegistry).get('route');
          app.listen = (...args: unknown[]) => route.execute(() => listen(...args), { partition: 'stale' });
        },
      });
      for (const path of ['call/work', 'guarded', 'observable', 'sse', 'fallback'])
        await send(`GET /${path}`);
      expect(tenants).toEqual(range(6).map(() => undefined));
    },
  );
});

test('an application with no tenants and no events enters no async context', async () => {
  const { send } = await start(undefined);
  const run = vi.spyOn(AsyncLocalStorage.prototype, 'run');
  onTestFinished(() => run.mockRestore());
  for (const path of ['call/work', 'guarded', 'observable', 'fallback'])
    expect((await send(`GET /${path}`)).status).toBe(200);
  expect(run).not.toHaveBeenCalled();
});

describe('a handler with no bulkhead', () => {
  test('passes down its priority, and is classified only if it makes a guarded call', async () => {
    const classify = vi.fn(byHeader);
    const { app, send } = await start(classify);
    const events: unknown[] = [];
    app.get(BulkheadRegistry).events.subscribe((event) => events.push(event));
    await send('GET /nothing', ACME);
    expect(classify).not.toHaveBeenCalled();
    await send('GET /call/work', ACME);
    expect(events[0]).toMatchObject({ type: 'admitted', priority: 'low' });
  });

  test.each<Classifier>([() => JSON.parse('{'), () => ({ partition: 'x'.repeat(300) })])(
    'is in the shared partition if classify finds no tenant',
    async (classify) => {
      const { send, tenants } = await start(classify);
      expect([(await send('GET /call/work')).status, tenants]).toEqual([200, [undefined, undefined]]);
    },
  );

  test.each(['call/work', 'guarded'])(
    'like any, fails /%s by name if classify returns an unknown key',
    async (path) => {
      const { send, logs } = await start(() => ({ tenant: 'acme' }) as never);
      expect((await send(`GET /${path}`)).status).toBe(500);
      expect(about(logs, 'classify for Shop.')[0]).toMatch(/tenant is not an option.*partition/);
    },
  );

  test('passes down its tenant on WebSockets', async () => {
    @WebSocketGateway()
    class Gateway {
      constructor(private readonly desk: Desk) {}
      @SubscribeMessage('work')
      work() {
        return this.desk.work();
      }
    }
    const { port, tenants } = await start((context) => ({ partition: context.switchToWs().getData() }), {
      providers: [Desk, Gateway],
      configure: (app) => app.useWebSocketAdapter(new WsAdapter(app.getHttpServer())),
    });
    const socket = new WebSocket(`ws://127.0.0.1:${port}`);
    onTestFinished(() => socket.terminate());
    await once(socket, 'open');
    for (const data of 'ab') socket.send(JSON.stringify({ event: 'work', data }));
    await eventually(() => expect(tenants).toEqual(['a', 'b']));
  });

  test('passes down its tenant on a microservice, where the providers of an event wait', async () => {
    @Controller()
    class Messages {
      constructor(private readonly desk: Desk) {}
      @MessagePattern('ask')
      ask() {
        return this.desk.work();
      }
      @EventPattern('tell')
      async tell() {
        await this.desk.work();
      }
    }
    let server: any;
    const { tenants, logs } = await start(
      (context) => ({ partition: context.switchToRpc().getData().tenant.id }),
      {
        controllers: [Messages],
        async configure(app) {
          server = app.connectMicroservice({
            transport: Transport.TCP,
            options: { host: '127.0.0.1', port: await freePort() },
          });
          await app.startAllMicroservices();
        },
      },
    );
    const client = ClientProxyFactory.create({
      transport: Transport.TCP,
      options: { host: '127.0.0.1', port: server.unwrap().address().port },
    });
    onTestFinished(() => client.close());
    await lastValueFrom(client.send('ask', { tenant: { id: 'acme' } }));
    for (const id of range(20)) client.emit('tell', id % 2 ? { tenant: { id: 'odd' } } : {});
    await eventually(() => expect(tenants).toHaveLength(21));
    expect([tenants[0], tenants.filter((tenant) => tenant === 'odd').length]).toEqual(['acme', 10]);
    expect(about(logs, 'shared partition')).toHaveLength(1);
  });
});

describe("a call that needs its own caller's slot", () => {
  class Base {
    @Bulkhead('one')
    async save() {}
  }
  @Injectable()
  class Orders extends Base {
    @Bulkhead('one')
    override async save() {
      return super.save();
    }
    @Bulkhead('one')
    async later() {
      await sleep(1);
      await this.slow();
    }
    @Bulkhead('one')
    async slow() {
      await sleep(20);
    }
    @Bulkhead('other')
    async viaOther() {
      await this.slow();
    }
  }
  const start = async (one = {}, more = {}) => {
    const options = {
      compartments: { one: { maxConcurrentCalls: 1, ...one }, other: { maxConcurrentCalls: 1 }, ...more },
    };
    return (await startApp({ options, providers: [Orders] })).app.get(Orders);
  };

  test.each([{}, { maxWaitDuration: 5 }])('is told of reentrant, with %j', async (options) => {
    const orders = await start(options);
    await expect(orders.save()).rejects.toThrow("reentrant: true on 'one'");
    await expect(orders.later()).rejects.toThrow("reentrant: true on 'one'");
  });

  test('is told which parent to make reentrant', async () => {
    const orders = await start(
      { parent: 'top' },
      { top: { maxConcurrentCalls: 1 }, other: { parent: 'top', maxConcurrentCalls: 1 } },
    );
    await expect(orders.viaOther()).rejects.toThrow("reentrant: true on 'top'");
  });

  test('is the only one that is told', async () => {
    const orders = await start();
    const [, ...refused] = await Promise.allSettled([orders.slow(), orders.slow(), orders.viaOther()]);
    expect(refused.map((result: any) => result.reason.message)).toEqual(
      range(2).map(() => "Compartment 'one' is full."),
    );
    const roomy = await start({ maxConcurrentCalls: 2 });
    const [, second] = await Promise.allSettled([roomy.slow(), roomy.save()]);
    expect(second).toMatchObject({ reason: { message: "Compartment 'one' is full." } });
  });
});
