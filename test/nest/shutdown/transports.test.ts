import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { credentials, loadPackageDefinition, status } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { Controller, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { GrpcMethod, Server, Transport, type CustomTransportStrategy } from '@nestjs/microservices';
import { WsAdapter } from '@nestjs/platform-ws';
import { SubscribeMessage, WebSocketGateway } from '@nestjs/websockets';
import { Bulkhead, BulkheadModule, BulkheadRegistry, type Duration } from 'nestjs-bulkhead';
import { NEVER, startWith } from 'rxjs';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { WebSocket } from 'ws';
import { eventually, startApp, Work } from '../../support/nest.js';
import { freePort } from '../../support/ports.mjs';

const ONE = { name: 'desk', maxConcurrentCalls: 1, maxQueuedCalls: 10, maxWaitDuration: '1m' } as const;
const protoPath = fileURLToPath(new URL('../transports/desk.proto', import.meta.url));
const { desk } = loadPackageDefinition(loadSync(protoPath)) as any;

describe.each([false, true])('a gRPC microservice with gracefulShutdown: %s', (gracefulShutdown) => {
  async function start(shutdownTimeout: Duration) {
    const work = new Work();
    @Controller()
    class Desk {
      @GrpcMethod('Desk', 'Work')
      @Bulkhead(ONE)
      work() {
        return work.run({ text: 'done' });
      }
      @GrpcMethod('Feed', 'Work')
      @Bulkhead({ name: 'feed', maxConcurrentCalls: 1 })
      guardedFeed() {
        return NEVER.pipe(startWith({ text: 'first' }));
      }
      @GrpcMethod('Feed', 'Other')
      feed() {
        return NEVER.pipe(startWith({ text: 'first' }));
      }
    }
    @Module({ imports: [BulkheadModule.forRoot({ shutdownTimeout })], controllers: [Desk] })
    class App {}
    const url = `127.0.0.1:${await freePort()}`;
    const options = { url, package: 'desk', protoPath, gracefulShutdown };
    const app = await NestFactory.createMicroservice(App, {
      transport: Transport.GRPC,
      options,
      logger: false,
    });
    await app.listen();
    const [unary, feed] = [desk.Desk, desk.Feed].map(
      (Client) => new Client(url, credentials.createInsecure(), { 'grpc.enable_http_proxy': 0 }),
    );
    onTestFinished(() => [unary, feed].forEach((client) => client.close()));
    const ask = () => new Promise<any>((resolve) => unary.Work({}, (error, note) => resolve(error ?? note)));
    return { app, work, ask, feed };
  }

  it('refuses the waiter and answers the running call', async () => {
    const { app, work, ask } = await start('1h');
    const running = ask();
    await work.reaches(1);
    const waiter = ask();
    await eventually(() => expect(app.get(BulkheadRegistry).get('desk').status().queued).toBe(1));
    const closed = app.close();
    expect((await waiter).metadata.get('bulkhead-reason')).toEqual(['closed']);
    work.finishAll();
    expect(await running).toEqual({ text: 'done' });
    await closed;
  });

  it.each(['Work', 'Other'])('cuts the endless stream Feed.%s with an error', async (method) => {
    const { app, feed } = await start(30);
    const stream = feed[method]({});
    await once(stream, 'data');
    const [[error]] = await Promise.all([once(stream, 'error'), app.close()]);
    expect([status.CANCELLED, status.UNAVAILABLE]).toContain(error.code);
  });
});

it('answers a running WebSocket message, and does not wait for the socket', async () => {
  const work = new Work();
  @WebSocketGateway()
  class Gateway {
    @SubscribeMessage('work')
    @Bulkhead(ONE)
    work() {
      return work.run();
    }
  }
  const { app, port } = await startApp({
    options: { shutdownTimeout: '1h' },
    providers: [Gateway],
    configure: (app) => app.useWebSocketAdapter(new WsAdapter(app)),
  });
  const socket = new WebSocket(`ws://127.0.0.1:${port}`);
  await once(socket, 'open');
  socket.send(JSON.stringify({ event: 'work' }));
  await work.reaches(1);
  const closed = app.close();
  setTimeout(() => work.finishAll(), 20);
  expect(String((await once(socket, 'message'))[0])).toBe('"done"');
  await closed;
});

it('runs the hooks of a microservice whose server never closes', async () => {
  class Stuck extends Server implements CustomTransportStrategy {
    listen = (done: () => void) => done();
    close = () => new Promise(() => {});
    on() {}
    unwrap = <T>() => undefined as T;
  }
  const hooks = { onApplicationShutdown: vi.fn() };
  @Module({
    imports: [BulkheadModule.forRoot({ shutdownTimeout: 0 })],
    providers: [{ provide: 'hooks', useValue: hooks }],
  })
  class App {}
  const app = await NestFactory.createMicroservice(App, { strategy: new Stuck(), logger: false });
  await app.listen();
  await app.close();
  expect(hooks.onApplicationShutdown).toHaveBeenCalledOnce();
});
