import { exec } from 'node:child_process';
import { once } from 'node:events';
import { createServer, get, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { promisify } from 'node:util';
import * as grpc from '@grpc/grpc-js';
import { InternalServerErrorException, NotFoundException } from '@nestjs/common';
import { RpcException } from '@nestjs/microservices';
import { WsException } from '@nestjs/websockets';
import axios from 'axios';
import got from 'got';
import { GraphQLError } from 'graphql';
import * as undici from 'undici';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { httpStatusOf, isCausedByAbort, statusOfResponse } from '../../lib/core/model/outcome.js';
import { attempt, compartmentWith } from './support.js';

/** Answers with the status in the path, and never on `/hang`. */
const server = createServer((request, response) => {
  if (request.url !== '/hang')
    response.writeHead(Number(request.url!.slice(1)), { 'Retry-After': '7' }).end();
});
const urlOf = (path: number | string) => `http://127.0.0.1:${(server.address() as AddressInfo).port}/${path}`;

const grpcServer = new grpc.Server();
const same = (bytes: Buffer) => bytes;
let grpcClient: grpc.Client;

beforeAll(async () => {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const fail = (call: any, answer: any) => answer({ code: call.request[0], details: 'no' });
  grpcServer.register('/t/fail', fail, same, same, 'unary');
  const bind = promisify(grpcServer.bindAsync.bind(grpcServer));
  const port = await bind('127.0.0.1:0', grpc.ServerCredentials.createInsecure());
  grpcClient = new grpc.Client(`127.0.0.1:${port}`, grpc.credentials.createInsecure());
});
afterAll(() => {
  server.close().closeAllConnections();
  grpcClient.close();
  grpcServer.forceShutdown();
});

const grpcCall = (code: grpc.status) =>
  new Promise((_, reject) => grpcClient.makeUnaryRequest('/t/fail', same, same, Buffer.of(code), reject));

const returning: Record<string, (url: string, signal?: AbortSignal) => Promise<unknown>> = {
  fetch: (url, signal) => fetch(url, { signal }),
  "undici's fetch": (url, signal) => undici.fetch(url, { signal }),
  "undici's request": (url, signal) => undici.request(url, { signal }),
  axios: (url, signal) => axios.get(url, { signal, proxy: false, validateStatus: null }),
  got: (url, signal) => got(url, { signal, throwHttpErrors: false, retry: { limit: 0 } }),
  'node:http': (url, signal) =>
    new Promise<IncomingMessage>((resolve, reject) => get(url, { signal }, resolve).on('error', reject)),
};
const throwing: Record<string, (url: string) => Promise<unknown>> = {
  axios: (url) => axios.get(url, { proxy: false }),
  got: (url) => got(url, { retry: { limit: 0 } }),
  undici: (url) =>
    undici.request(url, { dispatcher: new undici.Agent().compose(undici.interceptors.responseError()) }),
};

async function opensCircuit(work: () => unknown) {
  const compartment = compartmentWith({ circuitBreaker: { slidingWindowSize: 1 } });
  await expect(compartment.execute(work)).rejects.toBeDefined();
  return (await attempt(compartment)) === 'circuit-open';
}

describe.each(Object.entries(throwing))('an error of %s', (_, request) => {
  test('is a failure for a 5xx, and not for a 4xx', async () => {
    expect(await opensCircuit(() => request(urlOf(404)))).toBe(false);
    expect(await opensCircuit(() => request(urlOf(503)))).toBe(true);
  });

  test('gives its status and headers', async () => {
    const { status, header } = httpStatusOf(await request(urlOf(429)).catch((error) => error))!;
    expect([status, header('retry-after'), header('absent')]).toEqual([429, '7', undefined]);
  });
});

describe.each(Object.entries(returning))('with %s', (_, request) => {
  test('a returned response has failed only with a 5xx', async () => {
    const responses = await Promise.all([200, 404, 500].map((status) => request(urlOf(status))));
    expect(responses.map((value) => statusOfResponse(value) >= 500)).toEqual([false, false, true]);
    const { status, header } = httpStatusOf(responses[2])!;
    expect([status, header('retry-after')]).toEqual([500, '7']);
  });

  test("the work's own timeout or abort is a failure", async () => {
    expect(await opensCircuit(() => request(urlOf('hang'), AbortSignal.timeout(5)))).toBe(true);
    const controller = new AbortController();
    setTimeout(() => controller.abort(), 5);
    expect(await opensCircuit(() => request(urlOf('hang'), controller.signal))).toBe(true);
  });

  test.each([undefined, new Error('gone')])("the caller's cancel is no failure: %s", async (reason) => {
    const compartment = compartmentWith({ circuitBreaker: { slidingWindowSize: 1 } });
    const controller = new AbortController();
    let work!: Promise<unknown>;
    const call = compartment.execute(({ signal }) => (work = request(urlOf('hang'), signal)), {
      signal: controller.signal,
    });
    await once(server, 'request');
    controller.abort(reason);
    await call.catch(() => {});
    expect(isCausedByAbort(await work.catch((error) => error), controller.signal.reason)).toBe(true);
    expect(await attempt(compartment)).toBe('admitted');
  });
});

test("a gRPC client's error is a failure unless its code blames the request", async () => {
  const opening: string[] = [];
  for (let code = 1; code <= 16; code++)
    if (await opensCircuit(() => grpcCall(code))) opening.push(grpc.status[code]!);
  expect(opening.join(' ')).toBe(
    'CANCELLED UNKNOWN DEADLINE_EXCEEDED UNIMPLEMENTED INTERNAL UNAVAILABLE DATA_LOSS',
  );
});

const graphqlError = (extensions: any) => new GraphQLError('no', { extensions });
const cycle: any = new Error('again');
cycle.cause = cycle;
const hostile = new Proxy({}, { get: () => expect.unreachable() });

test.each([
  new RpcException({ statusCode: 404 }),
  new RpcException({ status: 400 }),
  new RpcException({ code: 409 }),
  new RpcException({ code: grpc.status.NOT_FOUND }),
  new RpcException(new NotFoundException()),
  new WsException({ status: 'error', statusCode: 403 }),
  { error: { statusCode: 404 }, message: 'as a ClientProxy rethrows it' },
  graphqlError({ code: 'BAD_USER_INPUT' }),
  graphqlError({ code: 'OURS', http: { status: 404 } }),
  new GraphQLError('no', { originalError: new NotFoundException() }),
  { response: { status: 200, errors: [graphqlError({ code: 'FORBIDDEN' })] } },
  { $metadata: { httpStatusCode: 404 } },
  { isBoom: true, output: { statusCode: 404 } },
  { code: 404, body: 'as the client of Kubernetes throws it', headers: {} },
  new RpcException({ statusCode: '404' }),
  new Error('wrapped', { cause: new NotFoundException() }),
])("a client's mistake is no failure: %#", async (error) => {
  expect(await opensCircuit(() => Promise.reject(error))).toBe(false);
});

test.each([
  new RpcException('broken'),
  new RpcException({ statusCode: 500 }),
  new RpcException({ code: grpc.status.UNAVAILABLE }),
  new WsException('broken'),
  graphqlError({ code: 'INTERNAL_SERVER_ERROR' }),
  new InternalServerErrorException('ours', { cause: new NotFoundException() }),
  Object.assign(new Error("MongoDB's HostUnreachable"), { code: 6 }),
  cycle,
])('any other error is one: %#', async (error) => {
  expect(await opensCircuit(() => Promise.reject(error))).toBe(true);
});

test('an exit code is no gRPC code', async () => {
  expect(await opensCircuit(() => promisify(exec)('exit 5'))).toBe(true);
});

test('an ordinary result is no failed response', () => {
  const results = [
    undefined,
    null,
    500,
    hostile,
    { status: 500 },
    { status: 503, ok: false, headers: {}, url: '/logged' },
    { statusCode: 500, headers: {}, body: '' },
    { response: new Response(null, { status: 500 }) },
  ];
  expect(results.map((value) => statusOfResponse(value) >= 500)).not.toContain(true);
  expect(httpStatusOf(hostile)).toBeUndefined();
});
