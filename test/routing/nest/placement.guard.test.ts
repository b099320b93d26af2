import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Controller, Get, Injectable, Scope, UseGuards, type ExecutionContext } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { ClientProxyFactory, MessagePattern, Transport } from '@nestjs/microservices';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { IoAdapter } from '@nestjs/platform-socket.io';
import { Test } from '@nestjs/testing';
import { SubscribeMessage, WebSocketGateway } from '@nestjs/websockets';
import { CellRouter, FileCellStore, PlacementGuard, ShardRouter } from 'nestjs-bulkhead/routing';
import { firstValueFrom } from 'rxjs';
import { io } from 'socket.io-client';
import { describe, expect, it, onTestFinished } from 'vitest';
import { freePort } from '../../support/ports.mjs';

const header = (name: string) => (context: ExecutionContext) =>
  context.switchToHttp().getRequest().headers[name];
const tenantOf = header('x-tenant-id');

/** Authenticates after a pause, as a guard that asks a database does. */
const signIn = (holder: (context: ExecutionContext) => any) => ({
  async canActivate(context: ExecutionContext) {
    await Promise.resolve();
    const target = holder(context);
    target.user = { tenantId: target.headers?.authorization ?? target.token };
    return true;
  },
});
const requestOf = (context: ExecutionContext) => context.switchToHttp().getRequest();

const shards = new ShardRouter({
  nodes: ['node-1', 'node-2', 'node-3', 'node-4'],
  shardSize: 2,
  seed: 'test',
  pools: { reports: { nodes: ['reports-1'], trafficClasses: ['reports'] } },
});

describe.each([ExpressAdapter, FastifyAdapter])('on $name', (Adapter) => {
  async function start(router: ShardRouter | CellRouter, id: string) {
    const handled = { count: 0 };

    @Controller()
    class OrdersController {
      @Get()
      list() {
        return ++handled.count;
      }
    }

    const guard = new PlacementGuard({ router, id, tenantOf, trafficClassOf: header('x-class') });
    const module = await Test.createTestingModule({
      controllers: [OrdersController],
      providers: [{ provide: APP_GUARD, useValue: guard }],
    }).compile();
    const app = module.createNestApplication(new Adapter(), { logger: false, forceCloseConnections: true });
    await app.listen(0, '127.0.0.1');
    onTestFinished(() => app.close());
    const url = await app.getUrl();
    const get = (tenant: string, headers = {}) =>
      fetch(url, { headers: { 'x-tenant-id': tenant, ...headers } });
    return { url, get, handled };
  }

  it("serves its own shard's tenants, and refuses the others before the handler", async () => {
    const { url, get, handled } = await start(shards, 'node-1');
    const tenants = Array.from({ length: 12 }, (_, index) => `t${index}`);
    const expected = tenants.map((tenant) => (shards.shardFor(tenant).includes('node-1') ? 200 : 421));
    expect(new Set(expected).size).toBe(2);
    expect(await Promise.all(tenants.map(async (tenant) => (await get(tenant)).status))).toEqual(expected);
    expect(handled.count).toBe(expected.filter((status) => status === 200).length);
    expect((await fetch(url)).status).toBe(200);
  });

  it.each(['method', 'class', 'later global guard', 'request-scoped guard'])(
    'decides after authentication in a %s',
    async (place) => {
      const auth = signIn(requestOf);
      const at = (wanted: string) => (place === wanted ? [auth] : []);

      @Injectable({ scope: Scope.REQUEST })
      class ScopedAuth {
        canActivate = (context: ExecutionContext) => auth.canActivate(context);
      }

      @Controller()
      @UseGuards(...at('class'))
      class OrdersController {
        @Get()
        @UseGuards(...at('method'))
        list() {}
      }

      const guard = new PlacementGuard({
        router: shards,
        id: 'node-1',
        tenantOf: (context) => requestOf(context).user?.tenantId,
      });
      const module = await Test.createTestingModule({
        controllers: [OrdersController],
        providers: [
          { provide: APP_GUARD, useValue: guard },
          ...at('later global guard').map((useValue) => ({ provide: APP_GUARD, useValue })),
          ...at('request-scoped guard').map(() => ({ provide: APP_GUARD, useClass: ScopedAuth })),
        ],
      }).compile();
      const app = module.createNestApplication(new Adapter(), { logger: false, forceCloseConnections: true });
      await app.listen(0, '127.0.0.1');
      onTestFinished(() => app.close());
      for (let index = 0; index < 12; index++) {
        const { status } = await fetch(await app.getUrl(), { headers: { authorization: `t${index}` } });
        expect(status).toBe(shards.serves('node-1', `t${index}`) ? 200 : 421);
      }
    },
  );

  it('answers 503 in both cells from before the copy until the move ends', async () => {
    const folder = mkdtempSync(join(tmpdir(), 'bulkhead-guard-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const cells = ['a', 'b'].map((id) => ({ id, capacity: 5 }));
    const open = () => new CellRouter({ cells, store: new FileCellStore({ path: join(folder, 'cells') }) });
    await open().move('acme', 'a');
    const apps = [await start(open(), 'a'), await start(open(), 'b')];
    const statuses = () => Promise.all(apps.map(async ({ get }) => (await get('acme')).status));
    expect(await statuses()).toEqual([200, 421]);
    const copy = async () => expect(await statuses()).toEqual([503, 503]);
    await open().move('acme', 'b', { copy, waitBeforeCopy: 1050 });
    expect(await statuses()).toEqual([421, 200]);
  });

  it("serves only its pool's traffic class", async () => {
    const { get } = await start(shards, 'reports-1');
    expect((await get('acme', { 'x-class': 'reports' })).status).toBe(200);
    const refusal = await get('acme');
    expect(refusal.status).toBe(421);
    expect(await refusal.text()).not.toContain('acme');
  });

  it("serves its own cell's tenants, assigns nobody, and outlives the store", async () => {
    const folder = mkdtempSync(join(tmpdir(), 'bulkhead-guard-'));
    onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
    const cells = ['a', 'b'].map((id) => ({ id, capacity: 5 }));
    const open = () => new CellRouter({ cells, store: new FileCellStore({ path: join(folder, 'cells') }) });
    const gateway = open();
    await gateway.move('acme', 'a');
    await gateway.move('globex', 'b');

    const { get } = await start(open(), 'a');
    const statuses = (...tenants: string[]) =>
      Promise.all(tenants.map(async (each) => (await get(each)).status));
    expect(await statuses('acme', 'globex', 'stranger', 'x'.repeat(300))).toEqual([200, 421, 421, 400]);
    expect(await gateway.find('stranger')).toBeUndefined();

    rmSync(folder, { recursive: true });
    expect(await statuses('acme', 'globex', 'stranger')).toEqual([200, 421, 503]);
    expect(await (await get('stranger')).text()).not.toContain(folder);
  });
});

it('refuses a message of another shard before its handler', async () => {
  const handled: string[] = [];

  @Controller()
  class OrdersController {
    @MessagePattern('list')
    @UseGuards(signIn((context) => context.switchToRpc().getData()))
    list({ token }) {
      return handled.push(token);
    }
  }

  const guard = new PlacementGuard({
    router: shards,
    id: shards.shardFor('acme')[0]!,
    tenantOf: (context) => context.switchToRpc().getData().user?.tenantId,
    trafficClassOf: (context) => context.switchToRpc().getData().trafficClass,
  });
  const module = await Test.createTestingModule({
    controllers: [OrdersController],
    providers: [{ provide: APP_GUARD, useValue: guard }],
  }).compile();
  const wire = { transport: Transport.TCP, options: { host: '127.0.0.1', port: await freePort() } } as const;
  const app = module.createNestMicroservice({ ...wire, logger: false });
  await app.listen();
  const client = ClientProxyFactory.create(wire);
  onTestFinished(async () => {
    await client.close();
    await app.close();
  });

  const send = (data: object) => firstValueFrom(client.send('list', data));
  expect(await send({ token: 'acme' })).toBe(1);
  await expect(send({ token: 'globex', trafficClass: 'reports' })).rejects.toMatchObject({
    status: 'error',
    message: 'This instance does not serve this tenant.',
    statusCode: 421,
  });
  expect(handled).toEqual(['acme']);
});

it("tells a gateway's client why it is refused", async () => {
  const id = shards.nodes.find((node) => !shards.serves(node.id, 'acme'))!.id;

  @WebSocketGateway()
  @UseGuards(
    new PlacementGuard({
      router: shards,
      id,
      tenantOf: (context) => context.switchToWs().getData().user?.tenantId,
    }),
  )
  class OrdersGateway {
    @SubscribeMessage('list')
    @UseGuards(signIn((context) => context.switchToWs().getData()))
    list() {
      return { event: 'exception', data: 'served' };
    }
  }

  const module = await Test.createTestingModule({ providers: [OrdersGateway] }).compile();
  const app = module.createNestApplication({ logger: false });
  await app.useWebSocketAdapter(new IoAdapter(app.getHttpServer())).listen(0, '127.0.0.1');
  const client = io(await app.getUrl(), { transports: ['websocket'] });
  onTestFinished(async () => {
    client.close();
    await app.close();
  });

  const reply = await new Promise((resolve) =>
    client.on('exception', resolve).emit('list', { token: 'acme' }),
  );
  expect(reply).toMatchObject({ message: 'This instance does not serve this tenant.', statusCode: 421 });
});

it('refuses at start-up an id that the router does not list', () => {
  expect(() => new PlacementGuard({ router: shards, id: 'node1', tenantOf })).toThrow('Did you mean node-1?');
});
