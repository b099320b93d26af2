import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { credentials, loadPackageDefinition } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { Controller, Injectable, type ExecutionContext, type Type } from '@nestjs/common';
import { Args, Mutation, Query, ResolveField, Resolver } from '@nestjs/graphql';
import {
  ClientProxyFactory,
  GrpcMethod,
  MessagePattern,
  Payload,
  RpcException,
  Transport,
} from '@nestjs/microservices';
import { IoAdapter } from '@nestjs/platform-socket.io';
import { WsAdapter } from '@nestjs/platform-ws';
import { MessageBody, SubscribeMessage, WebSocketGateway, WsException } from '@nestjs/websockets';
import { lastValueFrom } from 'rxjs';
import { io } from 'socket.io-client';
import { onTestFinished } from 'vitest';
import { WebSocket } from 'ws';
import { APOLLO, DRIVERS } from '../../support/graphql.js';
import { send, startApp, type Setup } from '../../support/nest.js';
import { freePort } from '../../support/ports.mjs';
import { mosquitto, nats, rabbitmq, redis } from './servers.js';

export interface Note {
  text: string;
}

/** The answer's text, or what the error said. `leave()` hangs up. */
export type Outcome = Promise<{ text?: string; error?: any }> & { leave: () => void };
export type Name = 'work' | 'other';
type App = Awaited<ReturnType<typeof startApp>>;

/** One transport, as both a server and a real client see it. */
export interface Wire {
  name: string;
  server?: { isMissing: boolean; ready(): Promise<unknown> };
  seesCallerLeave: boolean;
  host(): ClassDecorator;
  handler(name: Name): MethodDecorator;
  payload(): ParameterDecorator;
  /** Where the payload is among Nest's own arguments. */
  payloadIndex: number;
  /** What the user's filters get. */
  exception?: Type;
  start(type: Type, setup?: Setup): Promise<App & { call: (name: Name, text: string) => Outcome }>;
}

export const noteIn = (wire: Wire, context: ExecutionContext) =>
  context.getArgByIndex<Note>(wire.payloadIndex);

const outcome = (answer: Promise<Note>, leave: () => unknown): Outcome =>
  Object.assign(
    answer.then(
      ({ text }) => ({ text }),
      (error) => ({ error }),
    ),
    { leave },
  );

/** A hybrid application whose microservice inherits nothing. `configure` is given the microservice. */
export function startHybrid(type: Type, microservice: object, { configure, ...setup }: Setup = {}) {
  return startApp({
    ...setup,
    controllers: [type],
    async configure(app) {
      const connected = app.connectMicroservice(microservice, { deferInitialization: Boolean(configure) });
      // A test may close the application early, and Nest 11's Redis server cannot be closed twice.
      const close = connected.close.bind(connected);
      let closing: Promise<void> | undefined;
      connected.close = () => (closing ??= close());
      if (configure) {
        await configure(connected as never);
        await (connected as any).registerListeners();
        (connected as any).setIsInitialized(true);
        (connected as any).setIsInitHookCalled(true);
      }
      await app.startAllMicroservices();
    },
  });
}

export function connect(options: object) {
  const client = ClientProxyFactory.create(options as never);
  onTestFinished(() => {
    // Nest 11's Redis client unsubscribes after a reply, and does not catch the error if it has quit meanwhile.
    const { subClient } = client as any;
    if (subClient) subClient.unsubscribe = () => {};
    return client.close();
  });
  return client;
}

const messages = {
  host: () => Controller(),
  payload: () => Payload(),
  payloadIndex: 0,
  exception: RpcException,
};

function messageWire(name: string, address: () => Promise<object>, server?: Wire['server']) {
  const isTcp = server === undefined;
  return {
    ...messages,
    name,
    server,
    address,
    seesCallerLeave: isTcp,
    handler: (pattern: Name) => MessagePattern(pattern),
    async start(type: Type, setup?: Setup) {
      const options = await address();
      // Time for the last reply: Nest 11 throws if RabbitMQ has not confirmed it when the channel closes.
      const patient = { ...setup, options: { shutdownTimeout: 2000, ...setup?.options } };
      const app = await startHybrid(type, options, patient);
      const shared = connect(options);
      // NATS and Redis confirm a subscription later than Nest says that it listens.
      if (!isTcp) await shared.connect();
      const call = (pattern: Name, text: string) => {
        const client = isTcp ? connect(options) : shared;
        return outcome(lastValueFrom(client.send(pattern, { text })), () => client.close());
      };
      return { ...app, call };
    },
  };
}

export const tcp = messageWire('TCP', async () => ({
  transport: Transport.TCP,
  options: { host: '127.0.0.1', port: await freePort() },
}));

export const rabbitAddress = async (extra = {}) => ({
  transport: Transport.RMQ,
  options: { urls: [(await rabbitmq.ready()).url], queue: randomUUID(), ...extra },
});

export const MESSAGE_WIRES = [
  tcp,
  messageWire(
    'Redis',
    async () => ({
      transport: Transport.REDIS,
      options: { host: '127.0.0.1', port: (await redis.ready()).port },
    }),
    redis,
  ),
  messageWire(
    'NATS',
    async () => ({ transport: Transport.NATS, options: { servers: [(await nats.ready()).url] } }),
    nats,
  ),
  messageWire(
    'MQTT',
    async () => ({ transport: Transport.MQTT, options: { url: (await mosquitto.ready()).url } }),
    mosquitto,
  ),
  messageWire('RabbitMQ', rabbitAddress, rabbitmq),
];

const protoPath = fileURLToPath(new URL('desk.proto', import.meta.url));
const { desk } = loadPackageDefinition(loadSync(protoPath)) as any;

export async function startGrpc(type: Type, service: string, setup?: Setup) {
  const url = `127.0.0.1:${await freePort()}`;
  const options = { url, package: 'desk', protoPath };
  const app = await startHybrid(type, { transport: Transport.GRPC, options }, setup);
  const client = new desk[service](url, credentials.createInsecure(), { 'grpc.enable_http_proxy': 0 });
  onTestFinished(() => client.close());
  return { ...app, client };
}

/** Our trailers in the shape of the other transports' errors, if the status is the one that goes with them. */
function fromStatus({ code, details, metadata }: any) {
  const trailer = (name: string) => metadata.get(`bulkhead-${name}`)[0];
  if (code === 4 && trailer('code') === 'BULKHEAD_TIMEOUT')
    return { code: trailer('code'), compartment: trailer('compartment') };
  if (code === 3) return { code: trailer('code') };
  if (code !== (trailer('reason') === 'deadline-exceeded' ? 4 : 8)) return { message: details };
  return {
    code: trailer('code'),
    compartment: trailer('compartment'),
    reason: trailer('reason'),
    retryAfterMs: Number(trailer('retry-after-ms')),
    everything: [details, metadata.getMap()],
  };
}

function grpcWire(name: string, service: 'Desk' | 'Feed'): Wire {
  return {
    ...messages,
    name,
    seesCallerLeave: true,
    handler: (method) => GrpcMethod(service, method === 'work' ? 'Work' : 'Other'),
    async start(type, setup) {
      const app = await startGrpc(type, service, setup);
      const call = (method: Name, text: string) => {
        let pending: any;
        const answer = new Promise<Note>((resolve, reject) => {
          const end = (error: unknown, note?: Note) => (error ? reject(fromStatus(error)) : resolve(note!));
          if (service === 'Desk') pending = app.client[method]({ text }, end);
          else pending = app.client[method]({ text }).on('data', resolve).on('error', end);
        });
        return outcome(answer, () => pending.cancel());
      };
      return { ...app, call };
    },
  };
}

function gatewayWire(
  name: string,
  Adapter: Type,
  call: (port: number, event: Name, text: string) => Outcome,
): Wire {
  return {
    name,
    seesCallerLeave: true,
    host: () => WebSocketGateway(),
    handler: (event) => SubscribeMessage(event),
    payload: () => MessageBody(),
    payloadIndex: 1,
    exception: WsException,
    async start(type, { providers = [], ...setup } = {}) {
      const app = await startApp({
        ...setup,
        providers: [type, ...providers],
        configure: (created) => created.useWebSocketAdapter(new Adapter(created.getHttpServer())),
      });
      return { ...app, call: (event, text) => call(app.port, event, text) };
    },
  };
}

export const socketIo = gatewayWire('socket.io', IoAdapter, (port, event, text) => {
  const socket = io(`http://127.0.0.1:${port}`, {
    transports: ['websocket'],
    forceNew: true,
    reconnection: false,
  });
  onTestFinished(() => void socket.close());
  const answer = new Promise<Note>((resolve, reject) =>
    socket.on('exception', reject).emit(event, { text }, resolve),
  );
  return outcome(answer, () => socket.close());
});

export async function openWebSocket(port: number) {
  const socket = new WebSocket(`ws://127.0.0.1:${port}`);
  onTestFinished(() => socket.terminate());
  await once(socket, 'open');
  return socket;
}

export const plainWs = gatewayWire('ws', WsAdapter, (port, event, text) => {
  const opened = openWebSocket(port);
  const answer = opened.then(async (socket) => {
    socket.send(JSON.stringify({ event, data: { text } }));
    const reply = JSON.parse(String((await once(socket, 'message'))[0]));
    if (reply.event === 'exception') throw reply.data;
    return reply;
  });
  return outcome(answer, () => opened.then((socket) => socket.close()));
});

const FIELDS = '{ work(text: String): Note, other(text: String): Note }';
const typeDefs = `type Note { text: String } type Desk ${FIELDS} type Mutation ${FIELDS}
  type Query ${FIELDS} extend type Query { desk: Desk }`;

@Injectable()
class DeskResolver {
  @Query('desk')
  desk() {
    return {};
  }
}

export function graphqlWire(
  kind: 'query' | 'mutation' | 'field',
  fieldResolverEnhancers: 'filters'[] = [],
  driver = APOLLO,
): Wire {
  const decorators = { query: Query, mutation: Mutation, field: ResolveField };
  return {
    name: `a GraphQL ${kind} on ${driver.name}`,
    seesCallerLeave: true,
    host: () => Resolver('Desk'),
    handler: (field) => (decorators[kind] as (name: string) => MethodDecorator)(field),
    payload: () => Args(),
    payloadIndex: 1,
    async start(type, { providers = [], ...setup } = {}) {
      const app = await startApp({
        ...setup,
        ...driver.setup({ typeDefs, fieldResolverEnhancers }),
        providers: [type, DeskResolver, ...providers],
      });
      const call = (field: Name, text: string) => {
        const selection = `{ ${field}(text: ${JSON.stringify(text)}) { text } }`;
        const query = kind === 'field' ? `{ desk ${selection} }` : `${kind} ${selection}`;
        const request = send(app.port, 'POST /graphql', { body: { query } });
        const answer = request.then(({ body: { data, errors } }) => {
          if (errors) throw { message: errors[0].message, ...errors[0].extensions };
          return (data.desk ?? data)[field];
        });
        return outcome(answer, request.leave);
      };
      return { ...app, call };
    },
  };
}

export const WIRES: Wire[] = [
  grpcWire('unary gRPC', 'Desk'),
  grpcWire('server-streaming gRPC', 'Feed'),
  socketIo,
  plainWs,
  ...DRIVERS.flatMap((driver) => [
    graphqlWire('query', [], driver),
    graphqlWire('mutation', [], driver),
    graphqlWire('field', ['filters'], driver),
  ]),
  ...MESSAGE_WIRES,
];
